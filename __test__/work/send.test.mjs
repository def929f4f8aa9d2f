import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent, LLMNetworkError, MemoryStore, toolResult } from 'runspool'
import { scripted } from 'runspool/testing'
import { anyTool, deferred, fails, nextEvent, startModel } from '../support/index.mjs'
import { MapStore } from '../support/map-store.mjs'
import { until } from '../support/processes.mjs'
import { gated, spy, sqlite, textOf } from '../support/steering.mjs'
import { agentOn, answerOf, obeying, onEachStore, resultOf, working } from '../support/work.mjs'

const queuedTexts = async (agent, id = 's') => (await agent.sessions.queued(id)).map((it) => textOf(it.messages[0]))
const guard = {
  onInput(event) {
    const text = textOf(event.getMessages()[0])
    if (text.includes('forbidden')) event.reject('Not that')
    else if (text.includes('hunter2')) event.setMessages([{ role: 'user', content: text.replace('hunter2', '***') }])
  },
}

onEachStore((place) => {
  test('inputs wait in an idle session, then run once each and in order, in another process', async (t) => {
    const { open } = place()
    const sender = new Agent({ store: open(), sessionId: 's' })
    const receipts = []
    for (const text of ['a', 'b', 'c']) receipts.push(await sender.send(text, { context: { metadata: { text } } }))
    assert.deepEqual(await queuedTexts(sender), ['a', 'b', 'c'])
    const { status, agentName } = await sender.sessions.get('s')
    assert.deepEqual([status, agentName, await sender.sessions.messages('s')], ['idle', 'agent', []])

    const latest = sender.sessions.result('s')
    const seen = []
    working(agentOn(t, open()), { runOptions: (run) => void seen.push(run) })
    const { answer, runId, messages } = await latest
    assert.deepEqual([answer, runId, messages.length], ['a|b|c', receipts[2].runId, 2])
    assert.deepEqual(await Promise.all(receipts.map((it) => answerOf(sender, it))), ['a', 'a|b', 'a|b|c'])
    assert.deepEqual(seen[0], { agentName: 'agent', metadata: { text: 'a' }, sessionId: 's', runId: receipts[0].runId })
    assert.deepEqual(await queuedTexts(sender), [])
  })

  test('a requestId counts once, across send and run, before and after its run', async (t) => {
    const { open } = place()
    const [agent, other] = [agentOn(t, open()), agentOn(t, open())]
    const receipts = await Promise.all([agent, other, agent].map((it) => it.send('sent', { requestId: 'hook' })))
    const [{ runId }] = receipts
    assert.deepEqual(
      receipts.map((it) => [it.runId, it.duplicate]).sort(),
      [false, true, true].map((it) => [runId, it]),
    )
    const repeat = other.run('again', { requestId: 'hook' })
    working(agent)
    assert.deepEqual([(await repeat).runId, (await repeat).answer], [runId, 'sent'])

    const runs = await Promise.all([agent, other, agent].map((it) => it.run('direct', { requestId: 'message' })))
    assert.deepEqual(
      runs.map((it) => [it.runId, it.answer]),
      Array(3).fill([runs[0].runId, 'sent|direct']),
    )
    assert.deepEqual(await other.send('x', { requestId: 'message' }), {
      sessionId: 's',
      runId: runs[0].runId,
      duplicate: true,
    })
    const stream = other.stream('x', { requestId: 'hook' })
    assert.deepEqual([(await stream.result).answer, stream.runId], ['sent', runId])
    assert.equal((await agent.sessions.messages('s')).length, 4)
  })

  test("'reject' refuses while a run works, waits or is about to begin", async (t) => {
    const slow = gated('slow')
    const agent = agentOn(t, place().open(), { tools: [slow.tool, spy('pay', { requireApproval: true }).tool] })
    const refused = () => assert.rejects(agent.send('no', { whenBusy: 'reject' }), { code: 'session_busy' })
    await agent.send('use slow pay', { whenBusy: 'reject' })
    await refused()
    working(agent)
    await slow.entered
    await refused()
    slow.finish('done')
    assert.equal((await agent.sessions.result('s')).status, 'waiting_for_user')
    await refused()
    await agent.sessions.cancel('s')
    assert.equal(await answerOf(agent, agent.send('yes', { whenBusy: 'reject' })), 'use slow pay|yes')
  })

  test('a steer goes into the run at work past its onInput, and one that misses it runs by itself', async (t) => {
    const { open } = place()
    const slow = gated('slow')
    const agent = agentOn(t, open(), { tools: [slow.tool], hooks: guard })
    const sender = new Agent({ store: open(), sessionId: 's' })
    const run = agent.run('use slow')
    await slow.entered
    const steer = await sender.send('key hunter2', { whenBusy: 'steer' })
    const refused = await sender.send('forbidden', { whenBusy: 'steer' })
    agent.on('agent.error', () => {})
    await until(async () => (await queuedTexts(sender)).length === 0)
    slow.finish('done')
    const { runId, answer } = await run
    assert.deepEqual([answer, (await resultOf(sender, steer)).runId], ['use slow|key ***', runId])
    await assert.rejects(resultOf(sender, refused), { code: 'input_rejected' })

    working(agent)
    const late = await sender.send('late', { whenBusy: 'steer' })
    const result = await resultOf(sender, late)
    assert.deepEqual([result.runId, result.answer], [late.runId, 'use slow|key ***|late'])
  })

  test("'replace' cancels the run that works or waits, and takes its place ahead of the queue", async (t) => {
    const { open } = place()
    const [slow, pay] = [gated('slow'), spy('pay', { requireApproval: true })]
    const agent = agentOn(t, open(), { tools: [slow.tool, pay.tool] })
    const sender = new Agent({ store: open(), sessionId: 's' })
    working(agent)
    const first = await sender.send('use slow')
    await slow.entered
    const queued = await sender.send('use pay')
    const instead = await sender.send('instead', { whenBusy: 'replace' })
    assert.equal((await resultOf(sender, first)).status, 'interrupted')
    assert.equal(await answerOf(sender, instead), 'use slow|instead')
    assert.equal((await resultOf(sender, queued)).status, 'waiting_for_user')
    assert.match(await answerOf(sender, sender.send('last', { whenBusy: 'replace' })), /use pay\|last$/)
    assert.deepEqual([(await sender.sessions.pending()).waits, pay.calls], [[], []])
  })

  test('the queue answers a question, stands behind an approval, and goes on after a cancel or a failure', async (t) => {
    const ask = anyTool('ask', () => toolResult({ content: 'Asked', ask: { kind: 'choice' } }))
    const llm = scripted((request) =>
      textOf(request.messages.at(-1)) === 'fail' ? { stopReason: 'content_filter', content: 'x' } : obeying(request),
    )
    const agent = agentOn(t, place().open(), { llm, tools: [ask, spy('pay', { requireApproval: true }).tool] })
    const receipts = []
    for (const text of ['use ask', 'red', 'use pay', 'fail', 'end']) receipts.push(await agent.send(text))
    const { errors } = working(agent)
    assert.equal((await resultOf(agent, receipts[2])).pending[0].kind, 'approval')
    assert.equal((await resultOf(agent, receipts[0])).pending[0].kind, 'question')
    assert.deepEqual([await answerOf(agent, receipts[1]), await queuedTexts(agent)], ['use ask|red', ['fail', 'end']])
    await agent.sessions.cancel('s')
    assert.match(await answerOf(agent, receipts[4]), /fail\|end$/)
    await assert.rejects(resultOf(agent, receipts[3]), { code: 'content_filter', sessionId: 's' })
    assert.deepEqual(
      errors.map(({ code }) => code),
      ['content_filter'],
    )
  })

  test('an input for later is not early, holds up no other, and can be withdrawn', async (t) => {
    const agent = agentOn(t, place().open())
    const at = new Date(Date.now() + 400)
    const never = await agent.send('never', { at: new Date(Date.now() + 3_600_000) })
    const reminder = await agent.send('reminder', { at })
    await agent.send('now')
    assert.deepEqual((await agent.sessions.queued('s'))[1].dueAt, at.getTime())
    working(agent)
    assert.equal(await answerOf(agent, reminder), 'now|reminder')
    const [first] = (await agent.sessions.trajectory('s')).filter(({ run_id }) => run_id === reminder.runId)
    assert.ok(first.at >= at.getTime())

    const awaited = assert.rejects(resultOf(agent, never), { code: 'session_not_found', message: /withdrawn/ })
    const withdrawn = [never, never, reminder].map(
      ({ runId }) =>
        () =>
          agent.sessions.withdraw('s', runId),
    )
    assert.deepEqual([await withdrawn[0](), await withdrawn[1](), await withdrawn[2]()], [true, false, false])
    await awaited
  })

  test('an input that is withdrawn while onInput looks at it never runs', async (t) => {
    const [looking, looked] = [deferred(), deferred()]
    const hooks = { onInput: () => looking.resolve() ?? looked.promise }
    const agent = agentOn(t, place().open(), { hooks })
    const { errors } = working(agent)
    const { runId } = await agent.send('regretted')
    await looking.promise
    assert.equal(await agent.sessions.withdraw('s', runId), true)
    looked.resolve()
    assert.deepEqual([await answerOf(agent, agent.send('meant')), errors], ['meant', []])
  })

  test('a session with only queued inputs exists for create, run and delete', async (t) => {
    const agent = agentOn(t, place().open(), { sessionId: undefined })
    const [{ sessionId }, other] = [await agent.send('a'), await agent.send('b')]
    await assert.rejects(agent.sessions.create({ id: sessionId }), { message: /exists already/ })
    assert.equal((await agent.run('direct', { sessionId: other.sessionId })).answer, 'direct')
    assert.equal(await agent.sessions.delete(sessionId), true)
    assert.deepEqual([await agent.sessions.get(sessionId), await queuedTexts(agent, sessionId)], [undefined, []])
    await assert.rejects(agent.send('a', { sessionId }), { code: 'session_not_found' })
    await assert.rejects(agent.sessions.signal('none', 'paid'), { code: 'session_not_found' })
  })
})

test('what onInput rejects or takes out of a sent input is left nowhere in the file', async (t) => {
  const { store, bytes } = sqlite(t)
  const agent = agentOn(t, store, { hooks: guard })
  const refused = await agent.send('forbidden swordfish', { requestId: 'r' })
  const masked = await agent.send('key hunter2')
  assert.ok(bytes().includes('swordfish'))
  const { errors } = working(agent)
  assert.equal(await answerOf(agent, masked), 'key ***')
  await assert.rejects(resultOf(agent, refused), { code: 'input_rejected', message: /Not that/ })
  await assert.rejects(agent.run('forbidden', { requestId: 'r' }), { code: 'input_rejected' })
  assert.deepEqual(
    errors.map(({ code }) => code),
    ['input_rejected'],
  )
  await agent.close()
  store.close()
  assert.deepEqual([bytes().includes('swordfish'), bytes().includes('hunter2')], [false, false])
})

test('a repeated request takes up its crashed run, and a cancel ends only the wait for one at work', async (t) => {
  const store = new MapStore()
  const slow = gated('slow', { idempotent: true })
  const [agent, other] = [0, 1].map(() => agentOn(t, store, { tools: [slow.tool] }))
  const first = agent.stream('use slow', { requestId: 'r' })
  await slow.entered
  const impatient = other.stream('use slow', { requestId: 'r' })
  impatient.cancel()
  assert.equal((await impatient.result).status, 'interrupted')
  await assert.rejects(other.run('new', { requestId: 'another' }), { code: 'session_busy' })

  store.append = () => Promise.reject(new Error('down'))
  slow.finish('done')
  await assert.rejects(first.result, { code: 'storage' })
  delete store.append
  const { runId, answer } = await other.run('use slow', { requestId: 'r' })
  assert.deepEqual([runId, answer], [first.runId, 'use slow'])
})

test('result stops waiting when its signal fires', async (t) => {
  const agent = agentOn(t, new MemoryStore())
  await agent.send('nobody works')
  const control = new AbortController()
  const result = agent.sessions.result('s', { signal: control.signal })
  control.abort(new Error('enough'))
  await assert.rejects(result, /enough/)
})

test('a store of the first release runs as before, and what needs more names what it lacks', async (t) => {
  const agent = agentOn(t, new MapStore())
  const { runId } = await agent.run('hi')
  assert.equal((await agent.sessions.result('s')).runId, runId)
  assert.equal((await agent.sessions.list({ order: 'id' })).sessions.length, 1)
  const { sessions } = agent
  for (const attempt of [
    async () => agent.work(),
    () => agent.send('x'),
    () => sessions.decide('s', {}),
    () => sessions.signal('s', 'x'),
    () => sessions.queued('s'),
    () => sessions.withdraw('s', runId),
    () => sessions.list({ agentName: 'agent' }),
    () => sessions.list({ updatedAfter: new Date(0) }),
    () => sessions.list({ order: 'recent' }),
    () => sessions.pending({ kinds: ['timer'] }),
  ]) {
    await assert.rejects(attempt(), { code: 'invalid_argument', message: /lacks addToInbox\(\), .*claimDue/ })
  }
})

test('a subclass that overrides append sees every record of sent work', async (t) => {
  const seen = []
  class Audited extends MemoryStore {
    append(append) {
      seen.push(...append.records)
      return super.append(append)
    }
  }
  const store = new Audited()
  const agent = agentOn(t, store, { hooks: guard })
  await agent.send('forbidden')
  working(agent)
  const done = nextEvent(agent, 'agent.done')
  await answerOf(agent, agent.send('fine'))
  await done
  assert.deepEqual(seen, (await store.read('s', 0)).records)
})

test('ids that no store can index are refused', async (t) => {
  const agent = agentOn(t, new MemoryStore())
  for (const [bad, code] of [
    ['a\0b', 'invalid_argument'],
    ['x'.repeat(513), 'limit_exceeded'],
  ]) {
    for (const options of [{ requestId: bad }, { sessionId: bad }]) {
      await assert.rejects(agent.send('x', options), { code })
      await assert.rejects(agent.run('x', options), { code })
    }
    await assert.rejects(agent.sessions.signal('s', bad), { code })
  }
  await assert.rejects(agent.send([]), { code: 'invalid_argument' })
  assert.deepEqual((await agent.sessions.list()).sessions, [])
})

test("the result of a failed model call is the error that run gives, with the vendor's request id", async (t) => {
  const refusal = fails(401, { 'x-request-id': 'req_7' })
  const { llm } = await startModel(t, [refusal, refusal])
  const { open } = sqlite(t)
  const agent = agentOn(t, open(), { llm })
  working(agent)
  const direct = await agent.run('hi', { sessionId: 'direct' }).catch((error) => error)
  const stored = await resultOf(agentOn(t, open()), await agent.send('hi')).catch((error) => error)
  for (const error of [direct, stored]) {
    assert.ok(error instanceof LLMNetworkError)
    assert.deepEqual([error.message, error.status, error.attempts, error.requestId], [direct.message, 401, 1, 'req_7'])
  }
})

test("a sent input's maxIterations and budget bind its run", async (t) => {
  const llm = scripted(() => ({ toolCalls: [{ name: 'look' }] }))
  const agent = agentOn(t, new MemoryStore(), { llm, tools: [spy('look').tool] })
  working(agent)
  await assert.rejects(answerOf(agent, agent.send('a', { maxIterations: 2 })), { code: 'max_iterations' })
  assert.equal(llm.requests.length, 2)
  const limited = agent.send('b', { sessionId: 'other', budget: { maxToolCalls: 1 } })
  await assert.rejects(answerOf(agent, limited), { code: 'budget_exceeded' })
})

test("'reject' is judged when it is sent, even for an input that is due later", async (t) => {
  const agent = agentOn(t, new MemoryStore(), { tools: [spy('pay', { requireApproval: true }).tool] })
  const options = { whenBusy: 'reject', at: new Date(Date.now() + 86_400_000) }
  await agent.send('accepted', options)
  await agent.run('use pay')
  await assert.rejects(agent.send('refused', options), { code: 'session_busy' })
  assert.deepEqual(await queuedTexts(agent), ['accepted'])
})
