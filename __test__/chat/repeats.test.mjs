// A message is answered once, however often it is sent, and is never lost for having been sent before.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent, toolResult } from 'runspool'
import { agUiHandler } from 'runspool/ag-ui'
import { chatHandler } from 'runspool/ai-sdk'
import { scripted } from 'runspool/testing'
import { lastText, textOf } from '../support/cast.mjs'
import { anyTool } from '../support/index.mjs'
import { MapStore } from '../support/map-store.mjs'
import { until } from '../support/processes.mjs'

const user = (id, text = id) => ({ id, role: 'user', content: text, parts: [{ type: 'text', text }] })

/** The model calls the tool that a message names, and otherwise repeats the message. */
function serve(t, handler, options, agentOptions) {
  const tools = [
    anyTool('pay', undefined, { requireApproval: true }),
    anyTool('ask', () => toolResult({ content: 'asked', ask: { kind: 'colour' } })),
  ]
  const heard = []
  const llm = scripted((request) => {
    const text = lastText(request)
    heard.push(text)
    return tools.some(({ name }) => name === text) ? { toolCalls: [{ name: text }] } : `Re-${text}`
  })
  const agent = new Agent({ llm, tools, ...agentOptions })
  t.after(() => agent.close())
  const respond = handler(agent, { authorize: () => 'chat', ...options })
  const post = async (message, more) => {
    const body = JSON.stringify({ id: 'chat', threadId: 'chat', runId: 'run', messages: [message], ...more })
    const headers = { 'content-type': 'application/json' }
    return (await respond(new Request('http://127.0.0.1/', { method: 'POST', headers, body }))).text()
  }
  const stop = () => respond(new Request('http://127.0.0.1/chat/stream', { method: 'DELETE' }))
  const stored = async () => (await agent.sessions.messages('chat')).map(textOf)
  return { agent, heard, post, stop, stored }
}

const REGENERATE = { trigger: 'regenerate-message', forwardedProps: { runspool: 'regenerate' } }

for (const handler of [chatHandler, agUiHandler]) {
  test(`${handler.name} answers a message with half an emoji once`, async (t) => {
    const { heard, post } = serve(t, handler)
    const message = user('m', 'Hi \ud83d')
    for (const _ of [1, 2]) assert.match(await post(message, { messageId: message.id }), /Re-Hi/)
    assert.equal(heard.length, 1)
  })

  test(`${handler.name} takes regenerates that come at once, and stores the message once`, async (t) => {
    const { post, stored } = serve(t, handler)
    await post(user('Hi'))
    for (const stream of await Promise.all([1, 2, 3].map(() => post(user('Hi'), REGENERATE)))) {
      assert.doesNotMatch(stream, /"type":"(error|RUN_ERROR)"/)
    }
    assert.deepEqual(await stored(), ['Hi', 'Re-Hi'])
  })

  test(`${handler.name} regenerates again and again, also the answer to a question`, async (t) => {
    const { heard, post } = serve(t, handler)
    await post(user('ask'))
    for (const more of [{}, REGENERATE, REGENERATE]) assert.match(await post(user('Blue'), more), /Re-Blue/)
    assert.deepEqual(heard, ['ask', 'Blue', 'Blue', 'Blue'])
  })
}

test('a message that was withdrawn can be queued again, and a stop lets it run with its options', async (t) => {
  const llm = scripted(['From the options'])
  const runOptions = ({ method }) => (method === 'DELETE' ? { llm } : {})
  const { agent, post, stop, stored } = serve(t, chatHandler, { runOptions })
  await post(user('pay'))
  for (const _ of [1, 2]) {
    await post(user('More'), REGENERATE)
    const [{ runId }] = await agent.sessions.queued('chat')
    await agent.sessions.withdraw('chat', runId)
  }
  await Promise.all([post(user('More'), REGENERATE), post(user('More'), REGENERATE)])
  assert.equal((await agent.sessions.queued('chat')).length, 1)
  await stop()
  await until(async () => (await stored()).at(-1) === 'From the options')
})

test('a queued message that onInput has rejected can be edited', async (t) => {
  const { agent, post, stop } = serve(t, chatHandler)
  agent.use({ onInput: (event) => void (textOf(event.getMessages()[0]) === 'Rude' && event.reject('No')) })
  await post(user('pay'))
  await post(user('m', 'Rude'))
  await stop()
  await until(async () => (await agent.sessions.queued('chat')).length === 0)
  assert.match(await post(user('m', 'Kind'), { messageId: 'm' }), /Re-Kind/)
})

for (const handler of [chatHandler, agUiHandler]) {
  test(`${handler.name}: onInput sees a regenerate as it stored the message, and may refuse it`, async (t) => {
    const seen = []
    function onInput(event) {
      const [message] = event.getMessages()
      if (seen.push(textOf(message)) > 2) return event.reject('Enough for today')
      if (message.metadata?.isStamped) return
      event.setMessages([{ ...message, content: `Ada: ${textOf(message)}`, metadata: { isStamped: true } }])
    }
    const { heard, post } = serve(t, handler, {}, { hooks: { onInput } })
    await post(user('a'))
    const again = handler === chatHandler ? user('a') : user('a', 'Ada: a')
    await post(again, REGENERATE)
    assert.match(await post(again, REGENERATE), /not accepted/)
    assert.deepEqual(seen, ['a', 'Ada: a', 'Ada: a'])
    assert.deepEqual(heard, ['Ada: a', 'Ada: a'])
  })
}

test('a store with only some of the methods of an inbox is served as one with none', async (t) => {
  const store = Object.assign(new MapStore(), { addToInbox: () => assert.fail('It has no inbox.') })
  const { post, stored } = serve(t, chatHandler, {}, { store })
  await post(user('a'))
  await post(user('b'))
  assert.deepEqual(await stored(), ['a', 'Re-a', 'b', 'Re-b'])
})
