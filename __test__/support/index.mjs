import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { AGENT_EVENT } from 'runspool'

export * from './model.mjs'
export * from './needs.mjs'
export * from './temp-dir.mjs'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** A tool that takes any object. */
export const anyTool = (name, execute = () => 'ok', more) => ({
  name,
  description: `The tool ${name}`,
  parameters: { type: 'object' },
  execute,
  ...more,
})

/** Collects the agent's events, all of them unless some are named. */
export function record(agent, ...names) {
  const events = []
  for (const name of names.length > 0 ? names : Object.values(AGENT_EVENT)) agent.on(name, (it) => events.push(it))
  return events
}

export const nextEvent = (agent, name) => new Promise((resolve) => agent.once(name, resolve))

/** Runs an ES module's source in another process, which can import 'runspool'. Never rejects. */
export function runScript(source, { flags = [], args = [], env } = {}) {
  const options = { cwd: ROOT, env: { ...process.env, ...env }, timeout: 300_000, maxBuffer: 1 << 26 }
  return new Promise((resolve) => {
    execFile(
      process.execPath,
      [...flags, '--input-type=module', '-e', source, ...args],
      options,
      (error, stdout, stderr) => resolve({ code: error ? error.code : 0, signal: error?.signal, stdout, stderr }),
    )
  })
}
