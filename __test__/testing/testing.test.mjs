import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent } from 'runspool'
import { scripted, testContext } from 'runspool/testing'
import { anyTool, record } from '../support/index.mjs'

test('scripted plays its replies in turn, word by word, and keeps the requests', async () => {
  const llm = scripted([
    { thinking: 'Hmm', toolCalls: [{ name: 'add', args: { a: 1 }, id: 'c' }] },
    ({ messages }) => `It is ${messages.at(-1).content[0].content[0].text}`,
  ])
  const agent = new Agent({ llm, tools: [anyTool('add', ({ a }) => a + 1)] })
  const events = record(agent, 'agent.thinking', 'agent.token')
  const { answer, messages } = await agent.run('go')

  assert.deepEqual([answer, events.map(({ data }) => data)], ['It is 2', ['Hmm', 'It', ' is', ' 2']])
  assert.equal(messages[2].content[0].tool_use_id, 'c')
  assert.deepEqual(
    llm.requests.map((request) => request.messages.length),
    [1, 3],
  )
})

test('a scripted error is thrown, and retried with no sleep if its status calls for that', async () => {
  const agent = new Agent({ llm: scripted([Object.assign(new Error('Busy'), { status: 503 }), 'ok']) })
  const retries = record(agent, 'agent.retry')
  assert.equal((await agent.run('go')).answer, 'ok')
  assert.deepEqual([retries.length, retries[0].delayMs], [1, 0])
})

test('a script that is used up or misspelt says so', async () => {
  await assert.rejects(new Agent({ llm: scripted([]) }).run('go'), /no reply for model call 1.*one function/)
  assert.throws(() => scripted([{ tool_calls: [] }]), { code: 'invalid_argument', message: /replies\[0\]\.tool_calls/ })
})

test('testContext has all that a real context has', async (t) => {
  const look = t.mock.fn()
  const llm = scripted([{ toolCalls: [{ name: 'look' }] }, 'ok'])
  await new Agent({ llm, tools: [anyTool('look', look)] }).run('go')
  const real = look.mock.calls[0].arguments[1]
  const fake = testContext()
  for (const key in real) assert.equal(typeof fake[key], typeof real[key], key)
  assert.throws(() => testContext({ dep: 1 }), { code: 'invalid_argument', message: /overrides\.dep / })
})

test('testContext spends no time on a timer or a signal', async () => {
  const ctx = testContext()
  await ctx.sleep(86_400_000)
  await assert.rejects(ctx.sleep('soon'), { code: 'invalid_argument' })
  await assert.rejects(ctx.waitFor('paid', { timeoutMs: 86_400_000 }), { code: 'timeout' })
  await assert.rejects(ctx.waitFor('paid'), { code: 'invalid_argument', message: /Give testContext\(\) a waitFor/ })
})

test("a tool runs alone on testContext, whose steps give JSON as a run's do", async () => {
  async function execute({ amount }, ctx) {
    const quote = await ctx.step('quote', () => ({ total: amount * ctx.deps.rate, at: new Date(0) }))
    return { ...quote, ...(await ctx.interrupt('Pay?', quote)) }
  }
  const ctx = testContext({ deps: { rate: 2 } })
  ctx.agent.on('agent.interrupt', ({ payload }) => ctx.agent.continue({ approved: payload.total < 10 }))
  assert.deepEqual(await execute({ amount: 3 }, ctx), { total: 6, at: '1970-01-01T00:00:00.000Z', approved: true })
})
