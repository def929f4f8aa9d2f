// Long-lived child processes that a test talks to, and waiting for what only a store can tell.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

/**
 * Starts the module at `url` with `job` as its argument, and kills it when the test `t` ends. `next(type)` gives the
 * next unread message of that type, and rejects if the process ends first.
 */
export function startProcess(t, url, job) {
  const args = [fileURLToPath(url), JSON.stringify(job)]
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'pipe', 'ipc'] })
  const exited = once(child, 'close')
  const unread = []
  let stderr = ''
  child.stderr.on('data', (text) => {
    stderr = stderr.slice(-8000) + text
  })
  child.on('message', (message) => unread.push(message))

  async function next(type) {
    for (let isAlive = true; ; ) {
      const at = unread.findIndex((message) => message.type === type)
      if (at >= 0) return unread.splice(at, 1)[0]
      if (!isAlive) throw new Error(`The process ended before it sent '${type}':\n${stderr}`)
      isAlive = await Promise.race([once(child, 'message').then(() => true), exited.then(() => false)])
    }
  }

  const kill = (signal = 'SIGKILL') => child.kill(signal) && exited
  t.after(() => kill())
  return { child, next, kill, exited, stderr: () => stderr }
}

/** Gives the first truthy result of `look`. The test's timeout bounds it. */
export async function until(look, everyMs = 25) {
  for (; ; await sleep(everyMs)) {
    const found = await look()
    if (found) return found
  }
}
