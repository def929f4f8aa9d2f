import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { ROOT } from './index.mjs'

const PRELUDE = `
  import { Agent, OpenAIProvider, SqliteStore } from 'runspool'
  const given = JSON.parse(process.argv[1])
  const tool = (name, execute, more) => ({ name, description: name, parameters: { type: 'object' }, execute, ...more })
  const serve = (methods) =>
    process.on('message', async ({ id, method, args }) => {
      try {
        process.send({ id, value: await methods[method](...args) })
      } catch ({ code, message }) {
        process.send({ id, error: { code, message } })
      }
    })
`

/**
 * Starts a process whose `source` calls `serve({ ...methods })`, and has `given`, `tool` and runspool's main classes.
 * `call(method, ...args)` settles as that method does. `wrapper` is a command to start it under.
 */
export function startRemote(t, source, given, { wrapper = [], flags = [] } = {}) {
  const node = [process.execPath, ...flags, '--input-type=module', '-e', PRELUDE + source, JSON.stringify(given)]
  const [command, ...args] = [...wrapper, ...node]
  const child = spawn(command, args, { cwd: ROOT, stdio: ['ignore', 'inherit', 'inherit', 'ipc'] })
  const exited = once(child, 'exit')
  const calls = []
  child.on('message', ({ id, value, error }) =>
    error ? calls[id].reject(Object.assign(new Error(error.message), error)) : calls[id].resolve(value),
  )
  child.on('exit', () => {
    for (const { reject } of calls) reject(new Error('The process has ended.'))
  })
  function kill() {
    child.kill('SIGKILL')
    return exited
  }
  t.after(kill)
  return {
    pid: child.pid,
    kill,
    signal: (name) => child.kill(name),
    call: (method, ...args) =>
      new Promise((resolve, reject) => child.send({ id: calls.push({ resolve, reject }) - 1, method, args })),
  }
}
