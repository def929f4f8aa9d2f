import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'
import { AgentError, MemoryStore } from 'runspool'
import { scripted } from 'runspool/testing'
import { approving } from '../support/cast.mjs'
import { anyTool, deferred, tempDir } from '../support/index.mjs'
import { startProcess } from '../support/processes.mjs'
import { gated } from '../support/steering.mjs'
import { agentOn, answerOf, onEachStore } from '../support/work.mjs'

const WORKER = new URL('../support/work-process.mjs', import.meta.url)
const statusOf = async (agent, id = 's') => (await agent.sessions.get(id)).status

onEachStore((place) => {
  test("it runs one session's queue in order, and leaves every other session alone", async (t) => {
    const agent = agentOn(t, place().open())
    await agent.send('other', { sessionId: 'other' })
    const receipts = [await agent.send('a'), await agent.send('b')]
    await agent.send('next year', { at: new Date(Date.now() + 3e10) })
    const streams = []
    const read = async (run) => {
      const tokens = []
      for await (const event of run) if (event.type === 'agent.token') tokens.push(event.data)
      return [run.runId, tokens.join('')]
    }
    await agent.workOff('s', { onRun: (run) => streams.push(read(run)) })
    assert.deepEqual(await Promise.all(streams), [
      [receipts[0].runId, 'a'],
      [receipts[1].runId, 'a|b'],
    ])
    assert.deepEqual([await statusOf(agent, 'other'), (await agent.sessions.queued('s')).length], ['idle', 1])
    await agent.workOff('none')
    assert.equal(await agent.sessions.get('none'), undefined)
  })

  test('it ends at a wait, and goes on with a stored decision and its own run options', async (t) => {
    const agent = agentOn(t, place().open())
    const paid = []
    const tools = [anyTool('pay', (_, { deps }) => paid.push(deps), { requireApproval: true })]
    await agent.send('use pay')
    await agent.workOff('s', { runOptions: () => ({ tools, deps: 'first' }) })
    const { pending } = await agent.sessions.get('s')
    await agent.sessions.decide('s', approving(...pending).decisions)
    await agent.workOff('s', { runOptions: () => ({ tools, deps: 'second' }) })
    assert.deepEqual([paid, await statusOf(agent)], [['second'], 'succeeded'])
  })

  test('it waits for a run that works elsewhere, and many calls run each input once', async (t) => {
    const { open } = place()
    const [entered, release] = [deferred(), deferred()]
    const tools = [anyTool('hold', () => entered.resolve() ?? release.promise)]
    const running = agentOn(t, open(), { tools }).run('use hold')
    await entered.promise
    const agents = ['a', 'b', 'c'].map(() => agentOn(t, open()))
    const calls = []
    for (const [at, agent] of agents.entries()) calls.push(await agent.send(`${at}`).then(() => [agent.workOff('s')]))
    release.resolve()
    await Promise.all([running, ...calls.flat()])
    assert.equal(await statusOf(agents[0]), 'succeeded')
    assert.equal((await agents[0].sessions.result('s')).answer, 'use hold|0|1|2')
  })

  test('it stays for a timer within lingerMs, and not for a later one', async (t) => {
    const agent = agentOn(t, place().open(), { tools: [anyTool('nap', (_, ctx) => ctx.sleep(ctx.metadata.ms))] })
    for (const [sessionId, ms, status] of [
      ['short', 100, 'succeeded'],
      ['long', 3_600_000, 'waiting_for_user'],
    ]) {
      await agent.send('use nap', { sessionId, context: { metadata: { ms } } })
      await agent.workOff(sessionId)
      assert.equal(await statusOf(agent, sessionId), status)
    }
  })

  test("it counts tries in the store, and leaves another agent's session alone", async (t) => {
    const store = place().open()
    const llm = scripted(() => new AgentError('server_error', 'Overloaded'))
    const agent = agentOn(t, store, { llm })
    await agent.send('a')
    await agentOn(t, store, { name: 'stranger' }).workOff('s')
    assert.equal(await statusOf(agent), 'idle')
    const errors = []
    await agent.workOff('s', { maxAttempts: 2, onError: ({ code }) => errors.push(code) })
    assert.deepEqual([errors, await statusOf(agent)], [['too_many_attempts'], 'failed'])
  })
})

onEachStore(
  (place) => {
    test('it carries on the run of a process that was killed, once its lease has lapsed', async (t) => {
      const { open, where } = place()
      const agent = agentOn(t, open(), { tools: [anyTool('poison', undefined, { idempotent: true })] })
      const receipt = await agent.send('poison')
      await startProcess(t, WORKER, { where, journal: join(tempDir(), 'journal') }).exited
      await agent.workOff('s', { runOptions: () => ({ tools: [anyTool('slow')] }) })
      assert.equal(await statusOf(agent), 'succeeded')
      assert.equal(await answerOf(agent, receipt), 'poison')
    })
  },
  { memory: false },
)

test('its signal sets the run down, for the next call', async (t) => {
  const stop = new AbortController()
  const hang = (_, { signal }) =>
    stop.signal.aborted
      ? 'ok'
      : new Promise((_, reject) => {
          signal.onabort = reject
          stop.abort()
        })
  const agent = agentOn(t, new MemoryStore(), { tools: [anyTool('hang', hang, { idempotent: true })] })
  await agent.send('use hang')
  await agent.workOff('s', { signal: stop.signal })
  assert.equal((await agent.sessions.get('s')).stoppedBy, 'shutdown')
  await agent.workOff('s')
  assert.equal(await statusOf(agent), 'succeeded')
})

test('it rejects once the store has been down for lingerMs', async (t) => {
  class Down extends MemoryStore {
    async claimDue() {
      throw new Error('The database is down')
    }
  }
  const done = agentOn(t, new Down()).workOff('s', { lingerMs: 50, onError() {} })
  await assert.rejects(done, { code: 'storage', message: /database is down/ })
})

test("close puts its own cut-off call in doubt, and ends the agent's other runs as if it had no worker", async (t) => {
  const store = new MemoryStore()
  const [sent, direct] = [gated('sent'), gated('direct')]
  const tools = [sent.tool, direct.tool]
  const agent = agentOn(t, store, { tools })
  await agent.send('use sent', { sessionId: 'sent' })
  const work = [agent.workOff('sent'), agent.run('use direct', { sessionId: 'direct' })]
  await Promise.all([sent.entered, direct.entered])
  await Promise.all([agent.close(), ...work])
  const next = agentOn(t, store, { tools })
  assert.equal((await next.resume('sent')).pending[0].kind, 'tool_in_doubt')
  assert.equal((await next.resume('direct')).status, 'succeeded')
})
