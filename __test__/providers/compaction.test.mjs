import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent, FallbackProvider, MemoryStore } from 'runspool'
import { scripted } from 'runspool/testing'
import { APIS, historyOf, startApi } from '../support/apis.mjs'
import { anyTool, fails, record } from '../support/index.mjs'
import { claudeSays, text } from '../support/vendor-replies.mjs'

const OVERFLOW = { status: 400, body: { error: { code: 'context_length_exceeded', message: 'Too long' } } }
const FULL = { input: 900 }
const sent = (request) => JSON.stringify(historyOf(request))
const asksForSummary = ({ body }) => JSON.stringify(body).includes('Summarise the conversation')
const tokensOf = ({ body }) => Math.ceil(JSON.stringify(body).length / 4)

async function chatFor(agent, turns) {
  for (let turn = 1; turn <= turns; turn++) await agent.run(`Question ${turn}`)
}

for (const api of APIS) {
  test(`${api}: a long run stays inside the window, with every call beside its result`, async (t) => {
    let [page, summaries] = [0, 0]
    function model(request) {
      if (tokensOf(request) > 3000) return OVERFLOW
      const usage = { input: tokensOf(request) }
      if (asksForSummary(request)) return { text: `Summary ${++summaries}.`, usage }
      const calls = [['read', { page: ++page }], ['read']]
      return page > 12 ? { text: 'Done', usage } : { thinking: 'Next', calls, usage }
    }
    const { llm, requests } = await startApi(t, api, [model], { contextWindow: 3000 })
    const agent = new Agent({ llm, tools: [anyTool('read', () => 'word '.repeat(160))] })
    const events = record(agent, 'agent.token', 'agent.retry')
    const { sessionId, stats, usage } = await agent.run('Read it all')

    // The server refuses a history in which a call and its result are parted.
    assert.deepEqual(
      events.map(({ data }) => data),
      ['Done'],
    )
    assert.ok(summaries >= 2)
    assert.match(sent(requests.filter(asksForSummary)[0]), /Read it all/)
    assert.match(sent(requests.filter(asksForSummary)[1]), /Summary 1\./)
    assert.ok(sent(requests.at(-1)).includes(`Summary ${summaries}.`))
    assert.equal(stats.iterations, 13)
    assert.equal(
      usage.promptTokens,
      requests.reduce((sum, request) => sum + tokensOf(request), 0),
    )
    assert.equal((await agent.sessions.messages(sessionId)).length, 2 + 12 * 3)
    const trajectory = await agent.sessions.trajectory(sessionId)
    assert.equal(trajectory.filter(({ type }) => type === 'compacted').length, summaries)
  })
}

test('maxTokens, keepTurns and llm are obeyed, and a stored summary serves another agent', async (t) => {
  const main = await startApi(t, 'chat', ['Answer 1', 'Answer 2', { text: 'Answer 3', usage: FULL }, 'Later'])
  const cheap = await startApi(t, 'messages', ['The gist'])
  const compaction = { maxTokens: 1000, keepTurns: 2, llm: cheap.llm }
  const options = { llm: main.llm, compaction, store: new MemoryStore(), sessionId: 's' }
  await chatFor(new Agent(options), 4)
  await new Agent(options).run('Question 5')

  assert.equal(cheap.requests.length, 1)
  assert.deepEqual(
    sent(cheap.requests[0])
      .match(/(Question|Answer) \d/g)
      .join(),
    'Question 1,Answer 1,Question 2,Answer 2',
  )
  const kept = sent(main.requests[4]).match(/The gist|(Question|Answer) \d/g)
  assert.deepEqual(kept, ['The gist', 'Question 3', 'Answer 3', 'Question 4', 'Question 5'])
})

test("'context_overflow' is met with one summary, and a second in a row fails the run", async (t) => {
  const { llm, requests } = await startApi(t, 'chat', ['One', OVERFLOW, 'Gist', 'Two', OVERFLOW, 'Gist', OVERFLOW])
  const agent = new Agent({ llm, sessionId: 's' })
  await chatFor(agent, 2)
  await assert.rejects(agent.run('Question 3'), { code: 'context_overflow' })
  assert.deepEqual(requests.map(asksForSummary), [false, false, true, false, false, true, false])
  assert.doesNotMatch(sent(requests[3]), /Question 1/)
})

test('what a summary cannot mend goes to a fallback with a larger window', async (t) => {
  const small = await startApi(t, 'chat', ['One', OVERFLOW, 'Gist', OVERFLOW])
  const large = await startApi(t, 'chat', ['Two'])
  const agent = new Agent({ llm: new FallbackProvider({ primary: small.llm, fallbacks: [large.llm] }), sessionId: 's' })
  await chatFor(agent, 1)
  assert.equal((await agent.run('Question 2')).answer, 'Two')
})

test('compaction: false never summarises', async (t) => {
  const { llm, requests } = await startApi(t, 'chat', [{ text: 'One', usage: FULL }, OVERFLOW], { contextWindow: 1000 })
  await assert.rejects(chatFor(new Agent({ llm, compaction: false, sessionId: 's' }), 2), { code: 'context_overflow' })
  assert.deepEqual(requests.map(asksForSummary), [false, false])
})

test('a summary that fails or is blank loses nothing, and a resume tries again', async (t) => {
  const replies = [{ text: 'One', usage: FULL }, ' ', fails(401), 'Gist', 'Two']
  const { llm, requests } = await startApi(t, 'chat', replies, { contextWindow: 1000 })
  const agent = new Agent({ llm, sessionId: 's' })
  await assert.rejects(chatFor(agent, 2), { code: 'auth' })
  assert.equal((await agent.resume('s')).answer, 'Two')
  assert.match(sent(requests[3]), /Question 1/)
  assert.match(sent(requests[4]), /Gist.*Question 2/)
})

const NO_SUMMARY = {
  'is blank': ' ',
  'is refused': fails(400),
  'breaks the server': fails(500),
}

for (const [how, failure] of Object.entries(NO_SUMMARY)) {
  test(`a summary that always ${how} fails no message, and nothing is left out while all fits`, async (t) => {
    function model(request) {
      if (asksForSummary(request)) return failure
      return tokensOf(request) > 2000 ? OVERFLOW : { text: 'Noted', usage: { input: tokensOf(request) } }
    }
    for (const contextWindow of [2000, undefined]) {
      const { llm, requests } = await startApi(t, 'chat', [model], { contextWindow, retry: { maxRetries: 0 } })
      const agent = new Agent({ llm, sessionId: 's' })
      const retries = []
      agent.on('agent.retry', ({ error }) => retries.push(error))
      for (let turn = 1; turn <= 30; turn++) {
        assert.equal((await agent.run(`Question ${turn}. ${'word '.repeat(100)}`)).answer, 'Noted')
      }
      const [failedAt, cutAt] = [asksForSummary, (it) => sent(it).includes('excerpts')].map((is) =>
        requests.findIndex(is),
      )
      assert.equal(cutAt - failedAt > 1, contextWindow !== undefined)
      assert.match(sent(requests[cutAt]), /No summary could be made.*Question 1\./)
      assert.ok(retries.length >= requests.filter(asksForSummary).length)
      assert.equal((await agent.sessions.messages('s')).length, 60)
    }
  })
}

test("if compaction.llm is down, the agent's own model writes the summary", async (t) => {
  const cheap = await startApi(t, 'chat', [fails(401)])
  const main = await startApi(t, 'chat', ['One', OVERFLOW, 'Gist', 'Two'])
  await chatFor(new Agent({ llm: main.llm, compaction: { llm: cheap.llm }, sessionId: 's' }), 2)
  assert.equal(cheap.requests.length, 1)
  assert.match(sent(main.requests[3]), /Gist.*Question 2/)
})

test('system messages outlive a summary, which is told of failed calls', async (t) => {
  const replies = [{ calls: [['missing']] }, { text: 'One', usage: FULL }, 'Gist', 'Two']
  const { llm, requests } = await startApi(t, 'chat', replies, { contextWindow: 1000 })
  const agent = new Agent({ llm, sessionId: 's', compaction: { keepTurns: 1 } })
  await agent.run([
    { role: 'system', content: 'Speak French.' },
    { role: 'user', content: 'Question 1' },
  ])
  await agent.run('Question 2')
  assert.match(sent(requests[2]), /\[failed\] There is no tool/)
  assert.match(sent(requests[3]), /Speak French.*Gist.*Question 2/)
})

const overflowOf = (window) => ({
  status: 400,
  body: { error: { message: `This model's maximum context length is ${window} tokens.` } },
})
const longHistory = (length) =>
  Array.from({ length }, (_, at) => ({
    role: at % 2 ? 'assistant' : 'user',
    content: `<${at}> ${'word '.repeat(200)}`,
  }))

for (const [wording, overflow] of Object.entries({ states: overflowOf(3000), hides: OVERFLOW })) {
  test(`a history of many windows is summarised in pieces, where the server ${wording} its window`, async (t) => {
    const read = []
    function model(request) {
      if (tokensOf(request) > 3000) return overflow
      return asksForSummary(request) ? `Summary ${read.push(sent(request))}.` : 'Fine'
    }
    const { llm, requests } = await startApi(t, 'chat', [model])
    const agent = new Agent({ llm })
    await agent.run('Go on', { sessionId: await agent.sessions.create({ messages: longHistory(50) }) })

    assert.ok(read.length > 3)
    assert.deepEqual(
      read
        .join()
        .match(/(?<=<)\d+(?=>)/g)
        .map(Number),
      [...Array(50).keys()],
    )
    for (const [at, piece] of read.entries()) assert.equal(piece.includes(`Summary ${at}.`), at > 0)
    assert.match(sent(requests.at(-1)), new RegExp(`Summary ${read.length}\\..*Go on`))
  })
}

test('a summary has at most 16 pieces', async (t) => {
  const { llm, requests } = await startApi(t, 'chat', ['Fine'], { contextWindow: 1000 })
  const agent = new Agent({ llm, compaction: { keepTurns: 1 } })
  await agent.run('Go on', { sessionId: await agent.sessions.create({ messages: longHistory(400) }) })
  assert.equal(requests.filter(asksForSummary).length, 16)
  assert.ok(requests.every((request) => tokensOf(request) < 1000))
})

test('a stated window is learned for the session, until contextWindow changes', async (t) => {
  let overflows = 0
  const model = (request) =>
    tokensOf(request) > 3000 && ++overflows ? overflowOf(3000) : { text: 'Fine', usage: { input: tokensOf(request) } }
  const { llm, requests } = await startApi(t, 'chat', [model])
  const options = { store: new MemoryStore(), sessionId: 's' }
  const chat = async (llm) => {
    for (let turn = 0; turn < 20; turn++) await new Agent({ llm, ...options }).run('word '.repeat(350))
  }
  await chat(llm)
  assert.equal(overflows, 1)
  assert.ok(requests.filter(asksForSummary).length >= 3)

  const larger = await startApi(t, 'chat', ['Fine'], { contextWindow: 100_000 })
  await new Agent({ llm: larger.llm, ...options }).run('word '.repeat(3000))
  assert.equal(larger.requests.length, 1)
})

test('summaries stop when the system prompt is what fills the window', async (t) => {
  let step = 0
  const model = (request) =>
    asksForSummary(request)
      ? 'Gist'
      : { ...(++step > 10 ? { text: 'Done' } : { calls: [['work']] }), usage: { input: 9000 } }
  const { llm, requests } = await startApi(t, 'chat', [model], { contextWindow: 10_000 })
  await new Agent({ llm, tools: [anyTool('work')] }).run('Go')
  assert.equal(requests.filter(asksForSummary).length, 1)
})

test("a summary reads the conversation's own prefix where that is cached, and else writes no cache", async (t) => {
  const replies = [{ text: 'One', usage: { input: 820, cached: 800 } }, { calls: [['work']] }, 'Gist', 'Two']
  const serverTools = [{ type: 'web_search_20250305', name: 'web_search' }]
  const { llm, requests } = await startApi(t, 'messages', replies, { contextWindow: 1000, serverTools })
  await chatFor(new Agent({ llm, systemPrompt: 'Be brief', tools: [anyTool('work')], sessionId: 's' }), 2)

  const [turn, onPrefix, transcript] = requests.map(({ body }) => body)
  assert.deepEqual({ ...onPrefix, messages: onPrefix.messages.slice(0, 1) }, turn)
  // The model called a tool there, so it is asked again without any.
  assert.deepEqual([transcript.tools, /cache_control/.test(JSON.stringify(transcript))], [undefined, false])
  assert.match(sent(requests[3]), /Gist.*Question 2/)
})

test('a reply that the server paused in a search is no summary', async (t) => {
  const search = { type: 'server_tool_use', id: 'srv_1', name: 'web_search', input: {} }
  const paused = claudeSays([text('Let me check.'), search], 'pause_turn')
  const replies = [{ text: 'One', usage: { input: 820, cached: 800 } }, paused, 'Gist', 'Two']
  const { llm, requests } = await startApi(t, 'messages', replies, { contextWindow: 1000 })
  await chatFor(new Agent({ llm, sessionId: 's' }), 2)
  assert.match(sent(requests.at(-1)), /Gist.*Question 2/)
})

test("a transcript goes without the fields that speak of extraBody's tools", async (t) => {
  const tools = [{ type: 'function', function: { name: 'look', parameters: { type: 'object' } } }]
  const extraBody = { tools, tool_choice: 'auto', parallel_tool_calls: false, user: 'u1' }
  const { llm, requests } = await startApi(t, 'chat', ['One', OVERFLOW, 'Gist', 'Two'], { extraBody })
  await chatFor(new Agent({ llm, sessionId: 's' }), 2)
  const { body } = requests.find(asksForSummary)
  assert.deepEqual(
    Object.keys(extraBody).filter((key) => key in body),
    ['user'],
  )
})

test('a cached prefix that leaves no room for a summary is not used', async (t) => {
  const replies = [{ text: 'One', usage: { input: 980, cached: 800 } }, 'Gist', 'Two']
  const { llm, requests } = await startApi(t, 'chat', replies, { contextWindow: 1000 })
  await chatFor(new Agent({ llm, systemPrompt: 'Be brief', sessionId: 's' }), 2)
  assert.match(historyOf(requests[1])[0].content, /^Summarise/)
})

test('a reply that ends with model_context_window_exceeded is made again after a summary', async () => {
  const llm = scripted(['One', { content: 'Tw', stopReason: 'model_context_window_exceeded' }, 'Gist', 'Two'])
  const agent = new Agent({ llm, sessionId: 's' })
  await agent.run('Question 1')
  assert.equal((await agent.run('Question 2')).answer, 'Two')
})

test('a reply that the window cuts short is an overflow, and a summary that is cut short will do', async () => {
  const usage = { promptTokens: 4090, completionTokens: 6, totalTokens: 4096 }
  const llm = scripted([
    'One',
    { content: 'Tw', stopReason: 'length', usage },
    { content: 'Gi', stopReason: 'length' },
    'Two',
  ])
  const agent = new Agent({ llm, sessionId: 's' })
  await agent.run('Question 1')
  assert.equal((await agent.run('Question 2')).answer, 'Two')
  assert.match(JSON.stringify(llm.requests.at(-1).messages), /Gi.*Question 2/)
})
