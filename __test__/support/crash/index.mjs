// Kills or shuts down real processes at every record of a run, has another finish each run, and checks what happened.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { says, startModel, tempDir } from '../index.mjs'
import { Journal } from './journal.mjs'
import { SCENARIOS } from './scenarios.mjs'

export { SCENARIOS }

const WORKER = fileURLToPath(new URL('worker.mjs', import.meta.url))

/**
 * `store` says how another process opens it: `{ module: 'runspool', name: 'SqliteStore', args: [path] }`.
 * `scenario` is a key of SCENARIOS.
 *
 * Records are stored in atomic groups, so each group is a place to die twice: just before it is stored and just after.
 * Each death has a process of its own. With `together`, one process takes a session to each place, stops it there,
 * and is killed once, which is far quicker. Gives the counts of what it did.
 *
 * With `gracefully`, each place has a `close` with 'in_doubt' instead of a death, and the same must hold.
 */
export async function crashAtEveryRecord(t, { store, scenario, together = false, gracefully = false }) {
  const { turns, effects, reconciles = false } = SCENARIOS[scenario]
  const { settings, requests } = await startModel(t, [({ body }) => reply(turns, body.messages)])
  const dir = tempDir()
  const work = (role, sessions) => runWorker({ role, sessions, store, scenario, settings, dir })

  const [clean] = await work('rescuer', [{ id: `${scenario}-clean` }])
  const lanes = await Promise.all(['before', 'after'].map((when) => killAll(when)))
  const killed = lanes.flat()
  const reports = await work('rescuer', killed)

  for (const report of [clean, ...reports]) {
    const journal = new Journal(dir, report.id)
    const asked = requests.filter(({ headers }) => headers['x-caller'] === `rescuer ${report.id}`)
    try {
      checkEffects(journal, effects)
      checkDoubts(journal, report)
      checkLog(report, clean, asked.length)
    } catch (error) {
      t.diagnostic(`${report.id} left this journal: ${JSON.stringify(journal.read())}`)
      throw error
    }
  }
  const doubts = reports.flatMap((report) => report.doubts).length
  assert.ok(doubts > 0, 'no tool was ever cut off')
  const reconciled = reports.filter(({ id }) => new Journal(dir, id).find('reconciled')).length
  assert.equal(reconciled > 0, reconciles, 'whether any call was reconciled')
  return { records: clean.records, deaths: killed.length, doubts, reconciled }

  async function killAll(when) {
    const place = (record) => ({ id: `${scenario}-${when}-${record}`, when, record })
    const diedAt = ({ id }) => new Journal(dir, id).find('stopped')
    const places = []
    for (let record = 1; record <= clean.records; ) {
      const group = Array.from({ length: together ? clean.records : 1 }, (_, at) => place(record + at))
      await work(gracefully ? 'leaver' : 'victim', group)
      places.push(...group)
      record = Math.max(group.at(-1).record, diedAt(group.at(-1))?.lastRecord ?? 0) + 1
    }
    // How work interleaves can make a run a few records shorter than the clean one.
    const reached = places.filter(diedAt)
    assert.ok(reached.length >= places.length * 0.8, `only ${reached.length} of ${places.length} places were reached`)
    return reached
  }
}

/** A pure function of the conversation, so that every process meets the same model. */
export function reply(turns, messages) {
  const task = messages.find(({ role }) => role === 'user').content.split('\n')[0]
  const results = messages.filter(({ role }) => role === 'tool').map(({ content }) => content)
  return turns[task][messages.filter(({ role }) => role === 'assistant').length] ?? says(results.join('; '))
}

function runWorker(job) {
  return new Promise((resolve, reject) => {
    const options = { timeout: 300_000, maxBuffer: 1 << 28 }
    execFile(process.execPath, [WORKER, JSON.stringify(job)], options, (error, stdout, stderr) => {
      if (job.role === 'victim' && wasKilled(error, stderr)) resolve()
      else if (job.role === 'leaver' && !error) resolve()
      else if (job.role === 'rescuer' && !error) resolve(JSON.parse(stdout))
      else reject(new Error(`The ${job.role} of ${job.sessions[0].id} ended with ${error?.signal}:\n${stderr}`))
    })
  })
}

/** Windows has no signals: a process that kills itself ends with status 1, as after an error, but prints none. */
function wasKilled(error, stderr) {
  return process.platform === 'win32' ? error?.code === 1 && stderr === '' : error?.signal === 'SIGKILL'
}

function checkEffects(journal, expected) {
  const lines = journal.read()
  const done = lines.filter(({ what }) => what === 'effect').map(({ name }) => name)
  assert.deepEqual(done.sort(), [...expected].sort(), 'each side effect happens once')

  const keys = new Map()
  for (const [at, { what, name, key, needsApproval }] of lines.entries()) {
    if (what !== 'working') continue
    assert.equal(keys.get(name) ?? key, key, `${name} keeps its idempotency key`)
    keys.set(name, key)
    const isApproved = lines.slice(0, at).some((line) => line.what === 'approved' && line.name === name)
    assert.ok(isApproved || !needsApproval, `${name} started without its approval`)
  }
}

function checkDoubts(journal, { found, doubts }) {
  const lines = journal.read()
  const untilDeath = lines.slice(0, lines.indexOf(lines.find(({ what }) => what === 'rescuing')))
  const idsOf = (type) => found.filter((event) => event.type === type).map((event) => event.call_id)
  const open = idsOf('tool_started').filter((id) => !idsOf('tool_completed').includes(id))

  const latest = new Map(untilDeath.filter((line) => line.callId).map((line) => [line.callId, line]))
  for (const [callId, { what, name, idempotent, reconciles }] of latest) {
    if (idsOf('tool_completed').includes(callId)) continue
    assert.ok(open.includes(callId), `${name} worked before its start was stored`)
    if (idempotent || reconciles) assert.ok(!doubts.includes(callId), `${name} needs nobody, and is in doubt`)
    else if (what === 'working') assert.ok(doubts.includes(callId), `${name} was cut off, and is not in doubt`)
  }
  for (const callId of doubts) assert.ok(open.includes(callId), `${callId} is in doubt, and was not at work`)
}

function checkLog({ found, trajectory, answer, stats }, clean, modelCalls) {
  const count = (events, type) => events.filter((event) => event.type === type).length
  assert.deepEqual(trajectory.slice(0, found.length), found, 'what was stored stays')
  assert.equal(answer, clean.answer)
  for (const type of ['user_message', 'assistant_message', 'tool_completed', 'handoff', 'succeeded']) {
    assert.equal(count(trajectory, type), count(clean.trajectory, type), `the number of ${type} events`)
  }
  const replies = count(trajectory, 'assistant_message')
  assert.equal(modelCalls, replies - count(found, 'assistant_message'), 'no stored reply is asked for again')
  assert.deepEqual({ ...stats, durationMs: 0 }, { ...clean.stats, durationMs: 0 })
}
