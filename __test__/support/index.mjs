import { execFile } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { AGENT_EVENT } from 'runspool'

export * from './model.mjs'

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

export function tempDir(t) {
  const dir = mkdtempSync(join(tmpdir(), 'runspool-'))
  t.after(() => rmSync(dir, { recursive: true, force: true }))
  return dir
}

/** Runs an ES module's source in another process, which can import 'runspool'. Never rejects. */
export function runScript(source, { flags = [], args = [], env } = {}) {
  const options = { cwd: ROOT, env: { ...process.env, ...env }, timeout: 120_000, maxBuffer: 1 << 26 }
  return new Promise((resolve) => {
    execFile(
      process.execPath,
      [...flags, '--input-type=module', '-e', source, ...args],
      options,
      (error, stdout, stderr) => resolve({ code: error ? error.code : 0, signal: error?.signal, stdout, stderr }),
    )
  })
}
export * from './needs.mjs'
