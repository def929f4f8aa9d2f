// What a model sends, over HTTP or from JavaScript.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { setImmediate as turn } from 'node:timers/promises'
import { anyTool, says, startModel, uses } from '../support/index.mjs'
import { frame } from '../wire/server.mjs'
import { cappedTests } from './capped.mjs'
import { agentWith, calling, isOver, isUsable, MIB, nested, sized, text, toolResultOf } from './support.mjs'

const test = cappedTests(import.meta.url, 1024)
const tools = [anyTool('t', (args) => JSON.stringify(args).length)]
const delta = (fields) => frame('chat', { choices: [{ index: 0, delta: fields }] }, 'id')
const piece = text(MIB / 4)

async function served(t, reply) {
  const { llm } = await startModel(t, [reply, 'ok'])
  return agentWith(t, [], { llm, tools })
}

const ENDLESS = {
  'reply size': ['', () => delta({ content: piece })],
  'stream size': ['', () => `: ${piece}\n${delta({})}`],
  'stream event size': ['data: ', () => piece],
  'tool arguments size': ['', () => delta({ tool_calls: [{ index: 0, function: { name: 't', arguments: piece } }] })],
  'calls in one reply': ['', (at) => delta({ tool_calls: [{ index: at, id: `c${at}`, function: { name: 't' } }] })],
}
for (const [limit, [start, next]] of Object.entries(ENDLESS)) {
  test(`a server that streams for ever meets the limit on ${limit}, and is hung up on`, async (t) => {
    let hungUp
    const agent = await served(t, (_, res) => {
      hungUp = once(res, 'close')
      let at = 0
      const pour = () => res.write(next(at++), (error) => error || setImmediate(pour))
      res.writeHead(200, { 'content-type': 'text/event-stream' }).write(start, pour)
    })
    await isOver(limit, () => agent.run('Go'))
    await hungUp
    assert.equal((await agent.resume('s')).answer, 'ok')
  })
}

test('a reply just under its limit, in events just under theirs, is stored and read back', async (t) => {
  const half = text(16 * MIB - 1024)
  const agent = await served(t, says(half, half))
  await agent.run('Go')
  assert.equal((await agent.sessions.messages('s'))[1].content[0].text.length, 2 * half.length)
})

test('calls at their limits run', async (t) => {
  for (const args of [sized(8 * MIB), nested(64)]) {
    for (const agent of [await served(t, uses(['t', args])), agentWith(t, [calling('t', args)], { tools })]) {
      assert.equal(toolResultOf(await agent.run('Go')), String(JSON.stringify(args).length))
      assert.deepEqual((await agent.sessions.messages('s'))[1].content.at(-1).input, args)
    }
  }
  const agent = await served(t, uses(...Array(256).fill(['t'])))
  assert.equal((await agent.run('Go')).stats.toolCalls, 256)
})

test('arguments that nest too deeply on the wire go back to the model', async (t) => {
  for (const levels of [65, 1_000_000]) {
    const reply = uses(['t'])
    reply.events[0].choices[0].delta.tool_calls[0].function.arguments = `${'{"a":'.repeat(levels)}1${'}'.repeat(levels)}`
    assert.match(toolResultOf(await (await served(t, reply)).run('Go')), /limit on JSON nesting/)
  }
})

test('a model in JavaScript is held to the same limits', async (t) => {
  const agent = agentWith(t, [], { tools })
  const call = (input, more) => ({ type: 'tool_use', id: '', name: 't', input, ...more })
  for (const [limit, content] of [
    ['reply size', text(32 * MIB + 1)],
    ['reply size', [call({}, { provider_data: text(40 * MIB) })]],
    ['tool arguments size', [call(sized(8 * MIB + 1))]],
    ['JSON nesting', [call(nested(65))]],
    ['JSON nesting', [call(nested(1000))]],
    ['JSON nesting', [call(nested(100_000))]],
    ['calls in one reply', Array(257).fill(call({}))],
    ['calls in one reply', Array(50_000).fill(call({}))],
  ]) {
    await isOver(limit, () => agent.run('Go', { llm: { model: 'm', chat: () => ({ content }) } }))
  }
  await isUsable(agent)
})

test('a model in JavaScript that streams for ever is stopped', async (t) => {
  let stopped
  async function pour({ signal, onToken }) {
    for (; !signal.aborted; await turn()) onToken(piece)
  }
  const agent = agentWith(t, [], { llm: { model: 'm', chat: (_, ctx) => (stopped = pour(ctx)) } })
  await isOver('reply size', () => agent.run('Go'))
  await stopped
  await isUsable(agent)
})
