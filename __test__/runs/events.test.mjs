import assert from 'node:assert/strict'
import { EventEmitter, once } from 'node:events'
import { test } from 'node:test'
import { AGENT_EVENT, Agent } from 'runspool'
import { scripted } from 'runspool/testing'
import { anyTool, deferred, fails, manual, nextEvent, record, says, startModel, uses } from '../support/index.mjs'

const typesOf = (events) => events.map(({ type }) => type.slice('agent.'.length)).filter((type) => type !== 'persist')
const citation = (id) => ({ id, title: 'Title', text: 'Text' })
const attachment = { name: 'a.csv', mime: 'text/csv', contentString: 'a,b' }

async function readAll(run, events = []) {
  for await (const event of run) events.push(event)
  return events
}

test('listeners and a stream get the same events, in order, each with its context', async (t) => {
  const { llm } = await startModel(t, [uses(['find', { id: 7 }, 'c']), says('Fo', 'und')])
  const agent = new Agent({ name: 'clerk', llm, tools: [anyTool('find')] })
  const heard = record(agent)
  const run = agent.stream('go', { context: { testId: 't', metadata: { user: 7 } } })
  const events = await readAll(run)

  assert.deepEqual(events, heard)
  assert.equal(
    typesOf(events).join(' '),
    'start tool_call_delta tool_call_delta message tool_call tool_result token token message done',
  )
  const { runId, sessionId } = run
  const context = { agentName: 'clerk', runId, sessionId, testId: 't', metadata: { user: 7 } }
  for (const event of events) assert.deepEqual(event, { ...event, ...context })
  for (const [type, payload] of Object.entries({
    'agent.start': { source: 'run' },
    'agent.token': { data: 'Fo' },
    'agent.tool_call_delta': { index: 0, name: 'find', data: '', modelCallId: 'c' },
    'agent.tool_call': { toolCallId: 'c', name: 'find', args: { id: 7 } },
    'agent.tool_result': { toolCallId: 'c', name: 'find', result: 'ok', isError: false },
    'agent.done': {
      status: 'succeeded',
      content: 'Found',
      totalUsage: (await run.result).usage,
      newUsage: (await run.result).usage,
      pendingCitations: [],
      pendingAttachments: [],
    },
  })) {
    assert.deepEqual(
      events.find((event) => event.type === type),
      { type, ...context, ...payload },
    )
  }
})

test('the pieces of a call do not name an id that the call is not stored under', async (t) => {
  const ids = ['c', 'c', ' ', 'c'.repeat(2000)]
  const { llm } = await startModel(t, [...ids.map((id) => uses(['find', {}, id])), 'Found'])
  const agent = new Agent({ llm, tools: [anyTool('find')] })
  const pieces = record(agent, 'agent.tool_call_delta')
  const calls = record(agent, 'agent.tool_call')
  await agent.run('go')

  const named = pieces.flatMap(({ modelCallId }) => modelCallId ?? [])
  const kept = calls.map(({ toolCallId }, at) => toolCallId === ids[at])
  assert.deepEqual([named, kept], [['c'], [true, false, false, false]])
})

test("a sub-agent's failed model call is reported with its details", async (t) => {
  const { llm } = await startModel(t, [
    uses(['spawn_subagent', { name: 'aide', input: 'Help' }]),
    fails(400, { 'x-request-id': 'req_1' }),
    'It failed',
  ])
  const agent = new Agent({ llm, subAgents: [{ name: 'aide', description: 'Helps', systemPrompt: 'Help.' }] })
  const events = record(agent, 'agent.subagent')
  await agent.run('go')

  const { name, status, attempts, requestId } = events.find(({ event }) => event.type === 'agent.error').event.error
  assert.deepEqual([name, status, attempts, requestId], ['LLMNetworkError', 400, 1, 'req_1'])
})

test('a read that nobody awaits may fail without ending the process', async (t) => {
  const { llm } = await startModel(t, [fails(400)])
  const run = new Agent({ llm }).stream('go')
  const events = run[Symbol.asyncIterator]()
  const reads = Array.from({ length: 20 }, () => events.next())
  await assert.rejects(run.result, { status: 400 })
  // Node reports an unhandled rejection before the event loop's next turn.
  await new Promise(setImmediate)
  const failures = (await Promise.allSettled(reads)).flatMap(({ reason }) => reason?.status ?? [])
  assert.deepEqual(failures, [400])
})

test('a token arrives while the reply is still being written', async (t) => {
  const { reply, opened } = manual()
  const agent = new Agent({ llm: (await startModel(t, [reply], { idleTimeoutMs: Number.MAX_SAFE_INTEGER })).llm })
  const result = agent.run('go')
  const server = await opened
  for (const text of ['one', 'two', 'three']) {
    server.token(text)
    assert.equal((await nextEvent(agent, AGENT_EVENT.TOKEN)).data, text)
  }
  server.end()
  assert.equal((await result).answer, 'onetwothree')
})

test("a run ends with onEvent, onFinish, the session freed, 'agent.done', and then its promise", async () => {
  const order = []
  const hooks = {
    onEvent: ({ type }) => type === 'succeeded' && order.push('onEvent'),
    onFinish: () => order.push('onFinish'),
  }
  const agent = new Agent({ llm: scripted(['first']), hooks, sessionId: 's' })
  let next
  agent.once('agent.done', () => {
    order.push('done')
    next = agent.run('again', { llm: scripted(['second']) })
  })
  await agent.run('go')
  assert.deepEqual(order, ['onEvent', 'onFinish', 'done'])
  assert.equal((await next).answer, 'second')
})

test("a failed run emits its error, then 'agent.done', and then its stream throws that error", async (t) => {
  const { llm } = await startModel(t, [fails(401)])
  const run = new Agent({ llm }).stream('go')
  const events = []
  const error = await readAll(run, events).catch((error) => error)
  assert.deepEqual(typesOf(events), ['start', 'error', 'done'])
  assert.deepEqual([events.at(-2).fatal, events.at(-1).status, error.code], [true, 'failed', 'auth'])
  assert.equal(events.at(-2).error, error)
  await assert.rejects(run.result, (rejection) => rejection === error)
})

test("'agent.persist' rises, up to the last record", async () => {
  const agent = new Agent({ llm: scripted([{ toolCalls: [{ name: 'noop' }] }, 'ok']), tools: [anyTool('noop')] })
  const events = record(agent, 'agent.persist')
  const { sessionId } = await agent.run('go')
  assert.ok(events.length > 2 && events.slice(1).every(({ seq }, at) => seq > events[at].seq))
  assert.equal(events.at(-1).seq, (await agent.sessions.trajectory(sessionId)).at(-1).seq)
})

test('on and once give the function that unsubscribes, which takes off one subscription', async () => {
  const agent = new Agent({ llm: scripted(() => 'a b') })
  const heard = []
  const listener = ({ data }) => heard.push(data)
  agent.on('agent.token', listener)
  const off = agent.on('agent.token', listener)
  agent.once('agent.token', () => heard.push('once'))
  agent.once('agent.token', () => heard.push('never'))()
  off()
  off()
  await agent.run('go')
  assert.deepEqual(heard, ['a', 'once', ' b'])
})

test('the bus is the EventEmitter behind `on`, and callers may emit on it', async () => {
  const agent = new Agent({ llm: scripted(['ok']) })
  const bus = agent.getEventBus()
  assert.ok(bus instanceof EventEmitter)
  const mine = record(agent, 'app.mine')
  bus.emit('app.mine', 7)
  assert.deepEqual(mine, [7])
  const [[done]] = await Promise.all([once(bus, 'agent.done'), agent.run('go')])
  assert.equal(done.content, 'ok')
})

test('a listener that throws or rejects stops neither the others nor the run', async () => {
  const agent = new Agent({ llm: scripted(['ok']) })
  agent.on('agent.token', () => assert.fail('thrown'))
  agent.on('agent.token', async () => assert.fail('rejected'))
  const [tokens, reports] = [record(agent, 'agent.token'), record(agent, 'agent.error')]
  assert.equal((await agent.run('go')).answer, 'ok')
  assert.equal(tokens.length, 1)
  assert.deepEqual(
    reports.map(({ error, fatal }) => `${error.message} ${fatal}`),
    ['thrown false', 'rejected false'],
  )
})

test('leaving a stream early stops listening, not the run', async () => {
  const run = new Agent({ llm: scripted(['a b c']) }).stream('go')
  for await (const event of run) if (event.type === 'agent.token') break
  assert.equal((await run.result).answer, 'a b c')
  assert.deepEqual(await readAll(run), [])
})

test('a stream that is read late has its tokens merged, and loses no text', async () => {
  const text = Array.from({ length: 12_000 }, (_, at) => at).join(' ')
  const run = new Agent({ llm: scripted([text]) }).stream('go')
  await run.result
  const tokens = (await readAll(run)).filter(({ type }) => type === 'agent.token')
  assert.equal(tokens.map(({ data }) => data).join(''), text)
  assert.ok(tokens.length < 2000)
})

test('a stream that is never read is cut off at its cap, and the run goes on', async () => {
  const flood = anyTool('flood', (_, ctx) => {
    for (let count = 0; count < 20_000; count++) ctx.progress(count)
  })
  const run = new Agent({ llm: scripted([{ toolCalls: [{ name: 'flood' }] }, 'ok']), tools: [flood] }).stream('go')
  assert.equal((await run.result).answer, 'ok')
  await assert.rejects(readAll(run), { code: 'limit_exceeded' })
})

test('withContext lays layers that come off in any order', () => {
  const agent = new Agent({ name: 'clerk' })
  const starts = record(agent, 'agent.start')
  const offOuter = agent.withContext({ testId: 'outer', sessionId: 's' })
  const offInner = agent.withContext({ testId: 'inner' })
  offOuter()
  offOuter()
  agent.withContext({})
  offInner()
  agent.withContext({})
  const base = { type: 'agent.start', source: 'context', agentName: 'clerk' }
  assert.deepEqual(starts, [
    { ...base, testId: 'outer', sessionId: 's' },
    { ...base, testId: 'inner', sessionId: 's' },
    { ...base, testId: 'inner' },
    base,
  ])
})

test("a run keeps the context that it began with, under its own options' context", async () => {
  const agent = new Agent({ llm: scripted(['ok']) })
  const metadata = { user: 7 }
  const off = agent.withContext({ agentName: 'alias', runId: 'r', sessionId: 's', testId: 'layer', metadata })
  const result = agent.run('go', { context: { testId: 'own' } })
  off()
  metadata.user = 8
  const done = await nextEvent(agent, 'agent.done')
  assert.deepEqual(
    [done.agentName, done.runId, done.sessionId, done.testId, done.metadata],
    ['alias', 'r', 's', 'own', { user: 7 }],
  )
  assert.equal((await result).sessionId, 's')
})

test('citations and attachments leave with the run that took them over or added them', async () => {
  const cite = anyTool('cite', async () => {
    await new Promise(setImmediate)
    agent.addPendingCitation(citation('inside'))
    agent.addPendingAttachment(attachment)
  })
  const agent = new Agent({ llm: scripted([{ toolCalls: [{ name: 'cite' }] }, 'ok', 'ok']), tools: [cite] })
  const done = record(agent, 'agent.done')
  agent.addPendingCitation(citation('before'))
  const result = await agent.run('go')

  const expected = [[citation('before'), citation('inside')], [attachment]]
  assert.deepEqual([result.citations, result.attachments], expected)
  assert.deepEqual([done[0].pendingCitations, done[0].pendingAttachments], expected)
  assert.deepEqual([agent.getPendingCitations(), agent.getPendingAttachments()], [[], []])
  assert.deepEqual((await agent.run('go')).citations, [])
})

test('runs at the same time keep their buffers apart', async () => {
  const both = deferred()
  let arrived = 0
  const onLLMStart = async (_messages, _tools, { sessionId }) => {
    if (++arrived === 2) both.resolve()
    await both.promise
    agent.addPendingCitation(citation(sessionId))
  }
  const agent = new Agent({ llm: scripted(() => 'ok'), hooks: { onLLMStart } })
  const [a, b] = await Promise.all(['a', 'b'].map((sessionId) => agent.run('go', { sessionId })))
  assert.deepEqual([a.citations, b.citations], [[citation('a')], [citation('b')]])
})

test("what is added once a run's buffers have left is kept for the next run", async () => {
  const agent = new Agent({ llm: scripted(() => 'ok') })
  agent.once('agent.done', () => agent.addPendingCitation(citation('late')))
  assert.deepEqual((await agent.run('go')).citations, [])
  assert.deepEqual((await agent.run('go')).citations, [citation('late')])
})

test("the buffers leave with a failed run's 'agent.done' too", async () => {
  const agent = new Agent({ llm: scripted([new Error('down')]) })
  const done = record(agent, 'agent.done')
  agent.addPendingAttachment(attachment)
  await assert.rejects(agent.run('go'))
  assert.deepEqual([done[0].pendingAttachments, agent.getPendingAttachments()], [[attachment], []])
})

test('clearPendingBuffers gives what they held', () => {
  const agent = new Agent()
  agent.addPendingCitation(citation('a'))
  agent.addPendingAttachment(attachment)
  agent.getPendingCitations().pop()
  assert.deepEqual(agent.clearPendingBuffers(), { citations: [citation('a')], attachments: [attachment] })
  assert.deepEqual(agent.clearPendingBuffers(), { citations: [], attachments: [] })
})
