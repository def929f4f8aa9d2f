// A new message costs the same late in a chat as early, and what reaches further back is right all the same.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { MemoryStore } from 'runspool'
import { chatHandler } from 'runspool/ai-sdk'
import { studioHandler } from 'runspool/studio'
import { scripted } from 'runspool/testing'
import { lastText } from '../support/cast.mjs'
import { counting } from '../support/counting.mjs'
import { anyTool, deferred, fails, startModel, uses } from '../support/index.mjs'
import { callOf } from '../support/studio.mjs'
import { agentOn } from '../support/work.mjs'

const compaction = { maxTokens: 1000, keepTurns: 2, llm: scripted(() => 'A summary.') }
const user = (id) => ({ id, role: 'user', parts: [{ type: 'text', text: `${id} ${'word '.repeat(80)}` }] })

/** Gives a handler whose agent knows nothing of the session yet, as in a new process. */
function serve(t, inner, { runOptions, ...options } = {}) {
  const store = counting(inner)
  const llm = scripted((request) => {
    const [name] = lastText(request).split(' ')
    return name === 'hold' ? { toolCalls: [{ name }] } : `Re-${name}.`
  })
  const agent = agentOn(t, store, { llm, ...options })
  const respond = chatHandler(agent, { authorize: () => 's', runOptions })
  const post = async (id, more) => {
    const body = JSON.stringify({ id: 'chat', messages: [user(id)], ...more })
    const headers = { 'content-type': 'application/json' }
    return (await respond(new Request('http://127.0.0.1/', { method: 'POST', headers, body }))).text()
  }
  const chat = async (from, to) => {
    for (let turn = from; turn < to; turn++) assert.match(await post(`m${turn}`), new RegExp(`Re-m${turn}\\.`))
  }
  const history = async () => (await respond(new Request('http://127.0.0.1/chat'))).json()
  return { agent, store, post, chat, history }
}

test('a new message reads as few records late in a chat as early', async (t) => {
  const { store, chat } = serve(t, new MemoryStore())
  await chat(0, 2)
  const early = await store.readBy(() => chat(2, 7))
  await chat(7, 60)
  const late = await store.readBy(() => chat(60, 65))
  t.diagnostic(`Five turns read ${early.records} records early and ${late.records} late.`)
  assert.ok(late.records <= early.records * 1.5)
})

test('a new process reads from the last summary, and still knows the messages before it', async (t) => {
  const inner = new MemoryStore()
  await serve(t, inner, { compaction }).chat(0, 60)
  const { store, post, chat, history } = serve(t, inner, { compaction })
  const { records } = await store.readBy(() => chat(60, 61))
  assert.ok(records < (await inner.read('s', 0)).seq / 3, `${records} records were read`)

  const streamed = await post('m61')
  assert.ok(streamed.includes(`"messageId":"${(await history()).at(-1).id}"`))
  assert.match(await post('m1'), /Re-m1\./)
  assert.equal((await history()).length, 124)
  assert.match(await post('m1', { trigger: 'regenerate-message' }), /Re-m1\./)
  assert.equal((await history()).length, 4)
})

test('a summarised message is known by its own id, whatever its request id was', async (t) => {
  const inner = new MemoryStore()
  const options = { compaction, runOptions: () => ({ requestId: randomUUID() }) }
  await serve(t, inner, options).chat(0, 30)
  const { post, history } = serve(t, inner, options)
  assert.match(await post('m1'), /Re-m1\./)
  assert.equal((await history()).length, 60)
})

test("a call that has the id of an earlier turn's is shown once, under the id that it is stored with", async (t) => {
  const calling = () => uses(['look', {}, 'call_0'])
  const { llm } = await startModel(t, [calling(), 'One.', calling(), 'Two.'])
  const { post } = serve(t, new MemoryStore(), { llm, tools: [anyTool('look')] })
  assert.match(await post('m0'), /"tool-input-start","toolCallId":"call_0"/)
  const second = await post('m1')
  assert.match(second, /tool-output-available/)
  assert.doesNotMatch(second, /"call_0"|tool-output-error/)
})

test('a new message goes on with a chat whose run the workers have given up', async (t) => {
  const { llm } = await startModel(t, [fails(500), 'Back.'], { retry: { maxRetries: 0 } })
  const { agent, post } = serve(t, new MemoryStore(), { llm })
  await agent.send('first')
  await agent.workOff('s', { maxAttempts: 1, onError() {} })
  await assert.rejects(agent.sessions.result('s'), { code: 'too_many_attempts' })
  assert.match(await post('m1'), /Back\./)
})

test('a stream ends well when another client rewinds to before the last summary', async (t) => {
  const inner = new MemoryStore()
  await serve(t, inner, { compaction }).chat(0, 30)
  const [entered, rewound] = [deferred(), deferred()]
  const tools = [anyTool('hold', () => entered.resolve() ?? new Promise(() => {}))]
  const { agent, store, post } = serve(t, inner, { compaction, tools })
  const streamed = post('hold')
  await entered.promise
  // The stream's next read finds the cancel and the rewind together.
  store.read = (...args) => rewound.promise.then(() => inner.read(...args))
  await agent.sessions.cancel('s')
  await agentOn(t, inner).sessions.rewind('s', { beforeMessageId: 'm1' })
  rewound.resolve()
  assert.doesNotMatch(await streamed, /"type":"error"/)
  assert.match(await streamed, /"type":"finish"/)
})

test("the studio's polls of an unchanged session read no more than its last record", async (t) => {
  const { agent, store, chat } = serve(t, new MemoryStore())
  await chat(0, 10)
  const respond = studioHandler(agent, { authorize: () => ({ user: 'ada' }) })
  const poll = async (after) => (await respond(callOf('http://127.0.0.1/', 'session', { id: 's', after }))).json()
  const { seq } = await poll(0)
  assert.equal((await store.readBy(() => poll(seq))).records, 0)
  // The inbox asks so for a session's open waits alone.
  const { records } = await store.readBy(async () => assert.deepEqual((await poll(2 ** 31)).pending, []))
  assert.equal(records, 1)
})
