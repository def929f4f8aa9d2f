// The soak's processes: one that is never killed, so that a leak has time to show, and two that are.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { dice } from './dice.mjs'

const WORKER = fileURLToPath(new URL('worker.mjs', import.meta.url))
const HANG_MS = 120_000
const REPLIES_BEFORE_A_KILL = 40

/** `call` gives `{ value }` or `{ error }`, and the code 'killed' only once all that the process said is heard. */
function startWorker(job, hear, tally) {
  const child = spawn(process.execPath, [WORKER, JSON.stringify(job)], { stdio: ['pipe', 'ignore', 'pipe', 'pipe'] })
  const open = new Map()
  let lastId = 0
  // A request to a process that has just been killed is answered below.
  child.stdin.on('error', () => {})
  child.stderr.on('data', (text) => tally.violation(`A worker wrote to stderr: ${text}`))
  createInterface({ input: child.stdio[3] }).on('line', (line) => {
    const message = JSON.parse(line)
    if (message.type) return hear(message)
    worker.replies++
    open.get(message.id)?.(message)
  })
  const ended = once(child, 'close').then(([code, signal]) => {
    if (code !== 0 && !child.killed) tally.violation(`A worker died by itself, with ${signal ?? code}.`)
    for (const settle of open.values()) settle({ error: { code: 'killed' } })
  })

  const worker = {
    pid: child.pid,
    replies: 0,
    call: (method, args) =>
      new Promise((resolve) => {
        const id = ++lastId
        const timer = setTimeout(() => open.get(id)({ error: { code: 'hung', message: method } }), HANG_MS)
        open.set(id, (outcome) => {
          open.delete(id)
          clearTimeout(timer)
          resolve(outcome)
        })
        child.stdin.write(`${JSON.stringify({ id, method, args })}\n`)
      }),
    kill: () => child.kill('SIGKILL'),
    async stop() {
      child.stdin.end()
      const timer = setTimeout(() => {
        tally.violation('A worker with no work did not exit.')
        worker.kill()
      }, HANG_MS)
      await ended
      clearTimeout(timer)
    },
  }
  return worker
}

export function startFleet({ seed, ...job }, hear, tally) {
  const { below, chance, pick } = dice(seed, 'fleet')
  let started = 0
  const start = () => startWorker({ ...job, seed: [seed, started++] }, hear, tally)
  const steady = start()
  const mortals = [start(), start()]

  const killer = setInterval(() => {
    const at = below(mortals.length)
    const isDue = mortals[at].replies >= REPLIES_BEFORE_A_KILL && (started === 3 || chance(0.025))
    if (!isDue) return
    mortals[at].kill()
    mortals[at] = start()
    tally.fault('kill')
  }, 100)

  return {
    steady,
    any: () => (chance(0.5) ? steady : pick(mortals)),
    stop() {
      clearInterval(killer)
      return Promise.all([steady, ...mortals].map((worker) => worker.stop()))
    },
  }
}
