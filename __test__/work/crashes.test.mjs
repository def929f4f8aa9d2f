import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { Agent } from 'runspool'
import { tempDir } from '../support/index.mjs'
import { startProcess } from '../support/processes.mjs'
import { onEachStore, resultOf } from '../support/work.mjs'

const WORKER = new URL('../support/work-process.mjs', import.meta.url)

/** Replaces each worker that dies, until all the runs have ended. Gives their answers or their errors' codes. */
async function outcomesOf(t, agent, receipts, job) {
  const settled = Promise.allSettled(receipts.map((receipt) => resultOf(agent, receipt)))
  let results
  while (!Array.isArray(results)) {
    const { exited } = startProcess(t, WORKER, job)
    results = await Promise.race([settled, exited.then(() => undefined)])
  }
  return results.map(({ value, reason }) => value?.answer ?? reason.code)
}

onEachStore(
  (place) => {
    test("a tool that kills its process ends as 'too_many_attempts', and the runs that died with it finish", async (t) => {
      const { open, where } = place()
      const agent = new Agent({ store: open() })
      const journal = join(tempDir(), 'journal')
      const receipts = []
      for (const tool of ['slow', 'poison', 'slow', 'slow']) receipts.push(await agent.send(tool))

      const outcomes = await outcomesOf(t, agent, receipts, { where, journal, maxAttempts: 2 })
      assert.deepEqual(outcomes, ['done', 'too_many_attempts', 'done', 'done'])
      // The first try got further, since it stored the model's reply.
      assert.equal(readFileSync(journal, 'utf8'), 'poison\n'.repeat(3))
    })

    test('a tool that stores a step before each crash outlasts maxAttempts', async (t) => {
      const { open, where } = place()
      const agent = new Agent({ store: open() })
      const journal = join(tempDir(), 'journal')
      const outcomes = await outcomesOf(t, agent, [await agent.send('stepwise')], { where, journal, maxAttempts: 2 })
      assert.deepEqual([outcomes, readFileSync(journal, 'utf8')], [['done'], '0\n1\n2\n3\n'])
    })
  },
  { memory: false },
)
