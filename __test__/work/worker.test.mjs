import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent, AgentError, MemoryStore } from 'runspool'
import { scripted } from 'runspool/testing'
import { anyTool, deferred, fails, runScript, startModel } from '../support/index.mjs'
import { until } from '../support/processes.mjs'
import { gated, spy } from '../support/steering.mjs'
import { agentOn, answerOf, obeying, onEachStore, resultOf, said, working } from '../support/work.mjs'

/** Fails while `isDown()` says so, with no retry of its own. */
function flaky(isDown) {
  const llm = scripted((request) => (isDown(request) ? new AgentError('server_error', 'Overloaded') : obeying(request)))
  return Object.assign(llm, { retry: { maxRetries: 0 } })
}

onEachStore((place) => {
  test("agents with different names never take each other's sessions, whatever the context says", async (t) => {
    const { open } = place()
    const [billing, support] = ['billing', 'support'].map((name) =>
      agentOn(t, open(), { name, llm: scripted(() => name) }),
    )
    working(support)
    const bill = await billing.send('hi', { sessionId: 'b', context: { agentName: 'support' } })
    assert.equal(await answerOf(support, support.send('hi', { sessionId: 'a' })), 'support')
    assert.equal((await support.sessions.queued('b')).length, 1)
    working(billing)
    assert.equal(await answerOf(support, bill), 'billing')
    assert.equal(await answerOf(support, support.send('to a session of another', { sessionId: 'b' })), 'billing')
    const ids = async (options) => (await support.sessions.list(options)).sessions.map(({ id }) => id)
    assert.deepEqual([await ids({ agentName: 'billing' }), await ids({ order: 'recent' })], [['b'], ['b', 'a']])
    assert.deepEqual(await ids({ updatedBefore: new Date(-1) }), [])
  })

  test('concurrency bounds the runs at work, a waiting run takes no place, and a long queue starves nobody', async (t) => {
    const order = []
    let [atWork, most] = [0, 0]
    const llm = scripted(async (request) => {
      most = Math.max(most, ++atWork)
      order.push(said(request).at(-1))
      await new Promise(setImmediate)
      atWork--
      return obeying(request)
    })
    const agent = agentOn(t, place().open(), { llm, tools: [spy('pay', { requireApproval: true }).tool] })
    await agent.send('use pay', { sessionId: 'waits' })
    for (let at = 0; at < 6; at++) await agent.send(`long ${at}`)
    await agent.send('short', { sessionId: 'other' })
    working(agent, { concurrency: 1 })
    await agent.sessions.result('s')
    assert.equal(most, 1)
    assert.ok(order.includes('short') && order.indexOf('short') < order.indexOf('long 4'), order.join())
  })

  test('stop and close set runs down for another worker, at no cost in tries, and a cancelled run stays so', async (t) => {
    const { open } = place()
    const [fetch, pay, dropped] = [gated('fetch', { idempotent: true }), gated('pay'), gated('dropped')]
    const agent = agentOn(t, open(), { tools: [fetch.tool, pay.tool, dropped.tool] })
    const { worker } = working(agent, { maxAttempts: 1 })
    for (const name of ['fetch', 'dropped']) await agent.send(`use ${name}`, { sessionId: name })
    const direct = agent.run('use pay', { sessionId: 'pay' })
    await Promise.all([fetch.entered, pay.entered, dropped.entered])
    const results = ['fetch', 'pay', 'dropped'].map((id) => agent.sessions.result(id))
    await agent.sessions.cancel('dropped')
    await worker.stop()
    assert.equal((await agent.run('still usable')).status, 'succeeded')
    await agent.close()
    await direct
    assert.throws(() => agent.work(), { code: 'cancelled' })
    const { sessions } = await agent.sessions.list({ status: 'interrupted' })
    assert.deepEqual(
      sessions.map(({ stoppedBy }) => stoppedBy),
      ['cancel', 'shutdown', 'shutdown'],
    )

    const tools = ['fetch', 'pay', 'dropped'].map((name) => spy(name, { idempotent: name === 'fetch' }))
    working(agentOn(t, open(), { tools: tools.map(({ tool }) => tool) }), { maxAttempts: 1 })
    const [fetched, paid, cancelled] = await Promise.all(results)
    assert.deepEqual(
      [fetched.status, paid.pending[0].kind, cancelled.status],
      ['succeeded', 'tool_in_doubt', 'interrupted'],
    )
    assert.deepEqual(
      tools.map(({ calls }) => calls.length),
      [1, 0, 0],
    )
  })

  test("a failure that may pass is retried, until 'too_many_attempts' holds the queue for a person", async (t) => {
    let failures = 1
    const llm = flaky(() => failures-- > 0)
    const agent = agentOn(t, place().open(), { llm })
    const { errors } = working(agent, { maxAttempts: 2 })
    assert.deepEqual([await answerOf(agent, agent.send('a')), errors], ['a', []])

    failures = 2
    const [doomed, next] = [await agent.send('b'), await agent.send('c')]
    await assert.rejects(resultOf(agent, doomed), { code: 'too_many_attempts', message: /2 tries.*Overloaded/ })
    assert.equal(await answerOf(agent, agent.send('elsewhere', { sessionId: 'other' })), 'elsewhere')
    assert.deepEqual(
      [(await agent.sessions.queued('s')).length, errors.map(({ code }) => code)],
      [1, ['too_many_attempts']],
    )
    assert.equal((await agent.resume('s')).answer, 'a|b')
    assert.equal(await answerOf(agent, next), 'a|b|c')
  })

  test('a worker ends a wait that has timed out, on time', async (t) => {
    const confirm = anyTool('confirm', (_, ctx) =>
      ctx.interrupt('Sure?', {}, { timeoutMs: 200 }).catch(({ code }) => code),
    )
    const agent = agentOn(t, place().open(), { tools: [confirm] })
    working(agent)
    const [{ expiresAt }] = (await agent.run('use confirm', { onInterrupt: 'return' })).pending
    await until(async () => (await agent.sessions.get('s')).status === 'succeeded')
    const closed = (await agent.sessions.trajectory('s')).find(({ type }) => type === 'wait_closed')
    assert.deepEqual([closed.outcome, closed.at >= expiresAt], ['timed_out', true])
  })
})

test('runOptions gives the deps, the model, the tools and the output', async (t) => {
  const agent = new Agent({ sessionId: 's' })
  t.after(() => agent.close())
  const llm = scripted([
    { toolCalls: [{ name: 'who' }] },
    ({ messages }) => JSON.stringify({ name: messages.at(-1).content[0].content[0].text }),
  ])
  const tools = [anyTool('who', (_, { deps }) => deps)]
  working(agent, {
    runOptions: async ({ metadata }) => ({ deps: metadata.user, llm, tools, output: { type: 'object' } }),
  })
  await agent.send('go', { context: { metadata: { user: 'Ada' } } })
  assert.deepEqual((await agent.sessions.result('s')).output, { name: 'Ada' })
})

test('an input whose run cannot begin is kept, until a person resumes or withdraws it', async (t) => {
  const agent = agentOn(t, new MemoryStore())
  const broken = new Error('No such user')
  let tries = 0
  const runOptions = ({ metadata }) => {
    if (metadata && ++tries) throw broken
  }
  const { errors } = working(agent, { maxAttempts: 2, runOptions })
  for (const mend of [() => agent.resume('s'), ({ runId }) => agent.sessions.withdraw('s', runId)]) {
    const [stalled, next] = [await agent.send('bad', { context: { metadata: {} } }), await agent.send('next')]
    await assert.rejects(resultOf(agent, stalled), { code: 'too_many_attempts', message: /No such user/ })
    assert.deepEqual([(await agent.sessions.get('s')).status, (await agent.sessions.queued('s')).length], ['failed', 2])
    await until(() => errors.length)
    assert.equal(errors.pop().cause, broken)
    assert.ok(await mend(stalled))
    await resultOf(agent, next)
  }
  assert.deepEqual([(await agent.sessions.result('s')).answer, tries], ['bad|next|next', 4])
})

test('a stored result resets the tries, the pause grows, and a cancel ends the retries', async (t) => {
  const times = []
  const llm = flaky((request) => times.push(Date.now()) !== 2 || request.messages.length > 1)
  const agent = agentOn(t, new MemoryStore(), { llm, tools: [spy('look').tool] })
  const { errors } = working(agent, { maxAttempts: 4 })
  const receipt = await agent.send('use look')
  // The second call gets further. The three that fail after it are at once, and the next after a second.
  await until(() => times.length === 6)
  assert.ok(times[5] - times[4] >= 1000)
  await until(async () => (await agent.sessions.get('s')).status === 'failed')
  assert.equal(await agent.sessions.cancel('s'), true)
  assert.deepEqual([(await resultOf(agent, receipt)).status, times.length, errors], ['interrupted', 6, []])
})

test('a direct run that failed is left to its caller, and a fork is never taken up', async (t) => {
  const slow = gated('slow')
  const llm = flaky((request) => said(request).includes('fail'))
  const agent = agentOn(t, new MemoryStore(), { llm, tools: [slow.tool] })
  await assert.rejects(agent.run('fail'), { code: 'server_error' })
  const run = agent.run('use slow', { sessionId: 'original' })
  await slow.entered
  await agent.sessions.fork('original', { at: 2 })
  const taken = []
  working(agent, { runOptions: ({ sessionId }) => void taken.push(sessionId) })
  await answerOf(agent, agent.send('hi', { sessionId: 'new' }))
  assert.deepEqual(taken, ['new'])
  slow.finish('done')
  await run
})

test('a worker rides out an outage of its store, and tells of it once', async (t) => {
  let isDown = false
  const refused = deferred()
  let refusals = 0
  const real = new MemoryStore()
  const call =
    (name) =>
    async (...args) => {
      if (!isDown) return real[name](...args)
      if (name === 'claimDue' && ++refusals === 2) refused.resolve()
      throw new Error('connection refused')
    }
  const store = new Proxy({}, { get: (_, name) => (name === 'pollMs' ? 10 : real[name] && call(name)) })
  const slow = gated('slow', { idempotent: true })
  const agent = agentOn(t, store, { tools: [slow.tool] })
  const { errors } = working(agent)
  const receipt = await agent.send('use slow')
  await slow.entered
  isDown = true
  slow.finish('done')
  await refused.promise
  isDown = false
  assert.equal(await answerOf(agent, receipt), 'use slow')
  assert.deepEqual(
    errors.map(({ code }) => code),
    ['storage'],
  )
})

test('a session that cannot be read is reported, and holds up no other', async (t) => {
  const store = new MemoryStore()
  const lease = { sessionId: 'future', token: 't' }
  await store.acquire(lease)
  const schedule = { claimable: true, dueAt: 0, topics: [], tries: 0 }
  await store.append({
    lease,
    expectedSeq: 0,
    records: ['{"v":99}'],
    status: 'running',
    durable: false,
    agentName: 'agent',
    schedule,
  })
  await store.release(lease)
  const agent = agentOn(t, store)
  const { errors } = working(agent)
  assert.equal(await answerOf(agent, agent.send('hi')), 'hi')
  assert.deepEqual(
    errors.map(({ sessionId, message }) => [sessionId, /Upgrade/.test(message)]),
    [['future', true]],
  )
})

test('stop does not wait for runOptions, and hands its session back', async (t) => {
  const agent = agentOn(t, new MemoryStore())
  const asked = deferred()
  const { worker } = working(agent, { maxAttempts: 1, runOptions: () => new Promise(asked.resolve) })
  const receipt = await agent.send('hi')
  await asked.promise
  await worker[Symbol.asyncDispose]()
  working(agent, { maxAttempts: 1 })
  assert.equal(await answerOf(agent, receipt), 'hi')
})

test('a worker keeps the process alive until it is stopped, and warns of failures by default', async () => {
  const { code, stdout, stderr } = await runScript(`
    import { Agent } from 'runspool'
    import { scripted } from 'runspool/testing'
    const agent = new Agent({ llm: scripted([]) })
    const worker = agent.work()
    await agent.send('later', { sessionId: 's', at: new Date(Date.now() + 200) })
    process.once('warning', () => worker.stop().then(() => console.log('stopped')))`)
  assert.deepEqual([code, stdout], [0, 'stopped\n'])
  assert.match(stderr, /RunspoolWarning: The worker of "agent" met .* in session "s"/)
})

test('stop lets a tool end within drainMs', async (t) => {
  const store = new MemoryStore()
  const pay = gated('pay')
  const agent = agentOn(t, store, { tools: [pay.tool] })
  const { worker } = working(agent)
  const receipt = await agent.send('use pay')
  const { signal } = await pay.entered
  const stopped = worker.stop({ drainMs: 60_000 })
  await agent.run('meanwhile', { sessionId: 'other' })
  pay.finish('paid')
  await stopped
  working(agent)
  assert.deepEqual([signal.aborted, await answerOf(agent, receipt)], [false, 'use pay'])
})

test("close with cutOff: 'tell_model' leaves no call in doubt, though the agent has a worker", async (t) => {
  const store = new MemoryStore()
  const pay = gated('pay')
  const agent = agentOn(t, store, { tools: [pay.tool] })
  working(agent)
  await agent.send('use pay')
  await pay.entered
  await agent.close({ cutOff: 'tell_model' })
  assert.equal((await agentOn(t, store, { tools: [pay.tool] }).resume('s')).status, 'succeeded')
})

test('by default a worker has 100 runs at work, and gives a run 5 tries', async (t) => {
  const [full, release] = [deferred(), deferred()]
  let entered = 0
  const hold = anyTool('hold', () => {
    if (++entered === 100) full.resolve()
    return release.promise
  })
  const agent = agentOn(t, new MemoryStore(), { llm: flaky((it) => said(it).includes('fail')), tools: [hold] })
  for (let at = 0; at <= 100; at++) await agent.send('use hold', { sessionId: `s${at}` })
  working(agent)
  await full.promise
  assert.equal((await agent.sessions.list({ status: 'idle' })).sessions.length, 1)
  release.resolve()
  await assert.rejects(answerOf(agent, agent.send('fail')), { code: 'too_many_attempts', message: /in 5 tries/ })
})

test("a retry waits for the server's retry-after, if that is longer than its pause", async (t) => {
  const { llm, requests } = await startModel(t, [fails(429, { 'retry-after': '3600' })])
  const agent = agentOn(t, new MemoryStore(), { llm })
  working(agent)
  const sentAt = Date.now()
  await agent.send('hi')
  await until(async () => (await agent.sessions.get('s')).status === 'failed')
  assert.ok((await agent.sessions.get('s')).dueAt >= sentAt + 3_600_000)
  assert.equal(requests.length, 1)
})
