import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { startFleet } from './fleet.mjs'
import { startFaultyModel } from './model.mjs'
import { sample } from './resources.mjs'
import { Session } from './session.mjs'
import { newTally } from './tally.mjs'

const SAMPLES = 200
/** Sessions that pile up would fill the session cache over many minutes, which looks like a leak. */
const PRUNE_EVERY_MS = 20_000
const KEPT_MS = 60_000

/**
 * Keeps `runs` sessions going for `seconds`, then lets them finish. The seed fixes each session's script and the
 * rolls of the dice, but not how processes interleave. After a violation the database is kept, in `dir`.
 */
export async function soak({ seconds, seed, runs, onSample }) {
  const { report, tally } = newTally()
  report.samples = []

  const sessions = new Map()
  function hear(message) {
    if (message.type === 'fault') tally.fault(message.fault)
    else if (sessions.has(message.sessionId)) sessions.get(message.sessionId).heard.push(message)
    else tally.violation(`After its session had ended: ${JSON.stringify(message)}`)
  }

  const dir = mkdtempSync(join(tmpdir(), 'runspool-soak-'))
  const model = await startFaultyModel(seed, tally)
  const fleet = startFleet({ seed, path: join(dir, 'sessions.db'), settings: model.settings }, hear, tally)
  const began = performance.now()
  const elapsed = () => (performance.now() - began) / 1000

  function takeSample() {
    if (elapsed() > seconds) return
    report.samples.push({ second: Math.round(elapsed()), runs: report.counts.runs ?? 0, ...sample(fleet.steady.pid) })
    onSample?.(report.samples.at(-1), report.samples.length)
  }
  const sampler = setInterval(takeSample, (seconds * 1000) / SAMPLES)

  async function prune() {
    const { error } = await fleet.steady.call('prune', { keptMs: KEPT_MS })
    if (error) tally.violation(`prune gave ${error.code}: ${error.message}`)
  }
  const pruner = setInterval(prune, PRUNE_EVERY_MS)

  let lastId = 0
  async function keepOneGoing() {
    do {
      const id = `session-${++lastId}`
      sessions.set(id, new Session(id, seed, fleet, tally))
      try {
        await sessions.get(id).finish()
        tally.count('runs')
      } catch ({ message }) {
        tally.violation(`${id}: ${message}`)
      }
      sessions.delete(id)
    } while (elapsed() < seconds)
  }
  await Promise.all(Array.from({ length: runs }, keepOneGoing))

  clearInterval(sampler)
  clearInterval(pruner)
  await fleet.stop()
  model.close()
  if (report.violations.length === 0) rmSync(dir, { recursive: true })
  return { ...report, dir }
}
