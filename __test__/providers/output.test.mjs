import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent, MemoryStore } from 'runspool'
import { APIS, historyOf, startApi } from '../support/apis.mjs'
import { anyTool } from '../support/index.mjs'

const output = {
  type: 'object',
  properties: { degrees: { type: 'number' } },
  required: ['degrees'],
  additionalProperties: false,
}
const MODELS = { chat: 'gpt-5', messages: 'claude-sonnet-4-5', responses: 'gpt-5' }
const enforced = ({ body }) =>
  (body.response_format?.json_schema ?? body.text?.format ?? body.output_config?.format)?.schema

for (const api of APIS) {
  test(`${api}: the vendor is asked to enforce the schema, also beside tools`, async (t) => {
    const { llm, requests } = await startApi(t, api, [{ calls: [['look']] }, '{"degrees":3}'], { model: MODELS[api] })
    const result = await new Agent({ llm, tools: [anyTool('look')] }).run('Go', { output })
    assert.deepEqual([result.output, result.answer], [{ degrees: 3 }, '{"degrees":3}'])
    assert.deepEqual(requests.map(enforced), [output, output])
  })

  test(`${api}: another server enforces it only without tools, and is told of it in words`, async (t) => {
    const { llm, requests } = await startApi(t, api, ['```json\n{"degrees":3}\n```'])
    for (const tools of [[], [anyTool('look')]]) {
      assert.deepEqual((await new Agent({ llm, tools }).run('Go', { output })).output, { degrees: 3 })
    }
    assert.deepEqual(requests.map(enforced), [output, undefined])
    assert.match(JSON.stringify(requests[1].body), /must be JSON.*degrees/)
  })
}

test('a miss goes back twice with its reason, then fails the run, which can be resumed', async (t) => {
  const replies = ['It is {"degrees":3}', '{"degrees":"3"}', '{}', '{"degrees":3}']
  const { llm, requests } = await startApi(t, 'chat', replies)
  const agent = new Agent({ llm, sessionId: 's' })
  await assert.rejects(agent.run('Go', { output }), { code: 'invalid_output', message: /degrees/, partialAnswer: '{}' })
  assert.equal(requests.length, 3)
  assert.match(historyOf(requests[1]).at(-1).content, /not JSON/)
  assert.match(historyOf(requests[2]).at(-1).content, /at \/degrees/)
  assert.deepEqual((await agent.resume('s')).output, { degrees: 3 })
})

test('the schema is stored with its run, and does not hold for the next', async (t) => {
  const { llm } = await startApi(t, 'chat', [{ calls: [['look']] }, 'Three', '{"degrees":3}', 'Plain'])
  const options = { llm, store: new MemoryStore(), tools: [anyTool('look', undefined, { requireApproval: true })] }
  const { sessionId, pending } = await new Agent(options).run('Go', { output })
  const agent = new Agent(options)
  const result = await agent.resume(sessionId, { decisions: { [pending[0].id]: { approved: true } } })
  assert.deepEqual(result.output, { degrees: 3 })
  assert.equal((await agent.run('Again', { sessionId })).answer, 'Plain')
})

test("a Standard Schema's own rules and transforms apply", async (t) => {
  const validate = async ({ degrees }) =>
    degrees < 0 ? { issues: [{ message: 'too cold', path: ['degrees'] }] } : { value: new Map([['degrees', degrees]]) }
  const standard = { '~standard': { version: 1, vendor: 'test', validate, jsonSchema: { input: () => output } } }
  const { llm, requests } = await startApi(t, 'chat', ['{"degrees":-3}', '{"degrees":3}'])
  const agent = new Agent({ llm, sessionId: 's' })
  const expected = new Map([['degrees', 3]])
  assert.deepEqual((await agent.run('Go', { output: standard })).output, expected)
  assert.match(historyOf(requests[1]).at(-1).content, /at \/degrees: too cold/)
  assert.deepEqual((await agent.resume('s', { output: standard })).output, expected)
})

test('an answer may be a list or null, and a broken schema is refused before any call', async (t) => {
  const { llm, requests } = await startApi(t, 'chat', ['[1,2]', 'null'], { model: 'gpt-5' })
  const agent = new Agent({ llm })
  await assert.rejects(agent.run('Go', { output: { type: 'lisst' } }), { code: 'invalid_argument', message: /output/ })
  assert.deepEqual(requests, [])
  assert.deepEqual((await agent.run('Go', { output: { type: 'array' } })).output, [1, 2])
  assert.equal((await agent.run('Go', { output: { type: ['object', 'null'] } })).output, null)
})
