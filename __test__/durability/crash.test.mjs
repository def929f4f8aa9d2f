import { join } from 'node:path'
import { test } from 'node:test'
import { crashAtEveryRecord, SCENARIOS } from '../support/crash/index.mjs'
import { tempDir } from '../support/index.mjs'

const newStore = () => ({ module: 'runspool', name: 'SqliteStore', args: [join(tempDir(), 'sessions.db')] })

for (const scenario of process.env.RUNSPOOL_CRASH_SCENARIOS?.split(',') ?? Object.keys(SCENARIOS)) {
  test(`${scenario}: killed at every record, a run ends as it would have, with each side effect once`, async (t) => {
    const counts = await crashAtEveryRecord(t, { store: newStore(), scenario, together: scenario !== 'react' })
    t.diagnostic(JSON.stringify(counts))
  })

  test(`${scenario}: shut down at every record, a run ends as it would have, with each side effect once`, async (t) => {
    const counts = await crashAtEveryRecord(t, { store: newStore(), scenario, together: true, gracefully: true })
    t.diagnostic(JSON.stringify(counts))
  })
}
