import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent, FallbackProvider, MemoryStore } from 'runspool'
import { APIS, historyOf, startApi } from '../support/apis.mjs'
import { anyTool, fails, record } from '../support/index.mjs'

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
