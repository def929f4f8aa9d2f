import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent, FallbackProvider, LLMNetworkError } from 'runspool'
import { scripted } from 'runspool/testing'
import { eventsOf, startApi } from '../support/apis.mjs'
import { anyTool, fails, manual, record, startModel } from '../support/index.mjs'

const retry = { maxRetries: 1, baseDelayMs: 1 }
const chain = (primary, ...fallbacks) =>
  new FallbackProvider({ primary: primary.llm, fallbacks: fallbacks.map(({ llm }) => llm) })
const counts = (...servers) => servers.map(({ requests }) => requests.length)

test('each provider uses up its own retries, and the next gets its own model, options and prices', async (t) => {
  const down = await startApi(t, 'chat', [fails(503)], { retry, temperature: 1, pricing: { input: 9, output: 9 } })
  const locked = await startApi(t, 'responses', [fails(401)], { retry })
  const pricing = { input: 1e5, output: 2e5 }
  const up = await startApi(t, 'messages', ['Here'], { model: 'spare', maxTokens: 77, pricing })
  const agent = new Agent({ llm: chain(down, locked, up) })
  const retries = record(agent, 'agent.retry')
  const { answer, stats } = await agent.run('Hello')

  assert.deepEqual([answer, stats.iterations, stats.costUsd], ['Here', 1, 2])
  assert.deepEqual(counts(down, locked, up), [2, 1, 1])
  assert.deepEqual(
    retries.map(({ error }) => error.code),
    ['server_error', 'server_error', 'auth'],
  )
  const { model, max_tokens, temperature } = up.requests[0].body
  assert.deepEqual([model, max_tokens, temperature], ['spare', 77, undefined])
})

test('the next model call starts with the primary again', async (t) => {
  const primary = await startApi(t, 'messages', [fails(400), 'Recovered'])
  const spare = await startApi(t, 'chat', [{ calls: [['look']] }])
  const { answer } = await new Agent({ llm: chain(primary, spare), tools: [anyTool('look')] }).run('Go')
  assert.equal(answer, 'Recovered')
  assert.equal(primary.requests[1].calls[0].result, 'ok')
})

test('when all fail, the last error is reported once, with every attempt counted', async (t) => {
  const servers = [await startModel(t, [fails(500)], { retry }), await startModel(t, [fails(429)], { retry })]
  const reported = []
  const agent = new Agent({ llm: chain(...servers), hooks: { onLLMError: ({ code }) => reported.push(code) } })
  const error = await agent.run('Go').catch((thrown) => thrown)
  assert.ok(error instanceof LLMNetworkError)
  assert.deepEqual([error.code, error.status, error.attempts, reported], ['rate_limited', 429, 4, ['rate_limited']])
})

test("a failed provider's tokens are taken back, and a chain may nest and hold a model in JavaScript", async (t) => {
  const cut = { status: 200, events: eventsOf('chat', 'Half').slice(0, 1) }
  const primary = await startApi(t, 'chat', [cut], { retry: { maxRetries: 0 } })
  const inner = chain({ llm: scripted([new Error('Down')]) }, { llm: scripted(['Whole']) })
  const agent = new Agent({ llm: chain(primary, { llm: inner }) })
  const events = record(agent, 'agent.token', 'agent.discard')
  assert.equal((await agent.run('Go')).answer, 'Whole')
  assert.deepEqual(
    events.map(({ data, reason }) => data ?? reason),
    ['Half', 'retry', 'Whole'],
  )
})

test('a cancel does not fall back', async (t) => {
  const { reply, opened } = manual()
  const servers = [await startModel(t, [reply]), await startModel(t, ['Unwanted'])]
  const run = new Agent({ llm: chain(...servers) }).stream('Go')
  await opened
  run.cancel()
  assert.equal((await run.result).status, 'interrupted')
  assert.deepEqual(counts(...servers), [1, 0])
})

test("maxConsecutiveFailCount overrides the provider's retries, and a reply resets the count", async (t) => {
  for (const maxConsecutiveFailCount of [0, 4]) {
    const { llm } = await startModel(t, [fails(500)], { retry })
    const run = new Agent({ llm, maxConsecutiveFailCount }).run('Go')
    await assert.rejects(run, { code: 'server_error', attempts: maxConsecutiveFailCount + 1 })
  }
  const { llm } = await startApi(t, 'chat', [fails(500), { calls: [['look']] }, fails(500), 'Done'])
  const agent = new Agent({ llm, maxConsecutiveFailCount: 1, tools: [anyTool('look')] })
  assert.equal((await agent.run('Go')).answer, 'Done')
})
