// Serves `chatHandler` on loopback, and drives it with the AI SDK's own chat client.
import assert from 'node:assert/strict'
import { chatHandler } from 'runspool/ai-sdk'
import { listen } from './listen.mjs'

export const SESSION = 'ada/chat'

const authorize = (request, { chatId }) =>
  request.headers.has('x-user') ? `${request.headers.get('x-user')}/${chatId}` : null

/** Gives the state that React would keep. `until(test)` resolves once the messages pass the test. */
function stateOf(messages) {
  const waiting = new Set()
  const changed = () => {
    for (const look of waiting) look()
  }
  const state = {
    status: 'ready',
    error: undefined,
    messages,
    snapshot: structuredClone,
    pushMessage: (message) => state.replaceMessage(state.messages.length, message),
    popMessage: () => state.messages.pop(),
    replaceMessage(at, message) {
      state.messages = state.messages.toSpliced(at, 1, structuredClone(message))
      changed()
    },
    until: (test) =>
      new Promise((resolve) => {
        waiting.add(() => test(state.messages) && resolve())
        changed()
      }),
  }
  return state
}

/** Makes clients of the handler at `api`. `open` begins with the stored history, as a page does. */
export function clientsOf(sdk, api) {
  const request = (path, { user = 'ada', ...init } = {}) =>
    fetch(`${api}${path}`, { ...init, headers: { ...(user && { 'x-user': user }), ...init.headers } })
  const history = async (user) => (await request('/chat', { user })).json()
  const connect = ({ messages = [], user = 'ada', ...init } = {}) => {
    const state = stateOf(structuredClone(messages))
    const transport = new sdk.DefaultChatTransport({ api, headers: { 'x-user': user } })
    return Object.assign(new sdk.AbstractChat({ id: 'chat', transport, state, ...init }), { until: state.until })
  }
  return {
    request,
    history,
    connect,
    open: async (init) => connect({ messages: await history(), ...init }),
    stop: () => request('/chat/stream', { method: 'DELETE' }),
    /** Checks that a reload would show what this client shows, and that the AI SDK takes it for valid. */
    async assertStored(chat) {
      const messages = await history()
      assert.deepEqual(JSON.parse(JSON.stringify(chat.messages)), messages)
      await sdk.validateUIMessages({ messages })
    },
  }
}

export async function serveChat(t, sdk, agent, options) {
  const server = await listen(chatHandler(agent, { authorize, ...options }))
  t.after(() => server.close().closeAllConnections())
  const api = `http://127.0.0.1:${server.address().port}/api/chat`
  return { ...clientsOf(sdk, api), server, api }
}

const describePart = ({ type, text, state }) => (type === 'text' ? text : `[${[type, state].join(' ').trim()}]`)

/** Gives a line for each message. */
export const brief = (messages) =>
  messages.map(({ role, parts }) => {
    return `${role}: ${parts
      .filter(({ type }) => type !== 'step-start')
      .map(describePart)
      .join(' ')}`
  })

export const shows = (chat, text) => chat.until((messages) => brief(messages).some((line) => line.includes(text)))

export const toolPart = (messages) => messages.flatMap(({ parts }) => parts).findLast((part) => part.toolCallId)
