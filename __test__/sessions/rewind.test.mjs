import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { Agent, MemoryStore } from 'runspool'
import { replay, scripted } from 'runspool/testing'
import { startApi } from '../support/apis.mjs'
import { approving, calling, cast, child, echo, spawning, textOf, toolNames } from '../support/cast.mjs'
import { anyTool, deferred, nextEvent, tempDir } from '../support/index.mjs'
import { MapStore } from '../support/map-store.mjs'
import { agentOn, obeying, onEachStore, said } from '../support/work.mjs'

const user = (id, content = id) => ({ role: 'user', id, content })
const rewind = (agent, beforeMessageId, id = 's') => agent.sessions.rewind(id, { beforeMessageId })
const texts = async (agent, id = 's') => (await agent.sessions.messages(id)).map(textOf)
const eventsOf = async (agent, type, options) =>
  (await agent.sessions.trajectory('s', options)).filter((event) => event.type === type)

async function say(agent, ...ids) {
  for (const id of ids) await agent.run(user(id), { requestId: id })
}

onEachStore((place) => {
  test('an edit keeps its id and is no duplicate, while the inputs before it still are', async (t) => {
    const { open } = place()
    await say(agentOn(t, open()), 'a', 'b', 'c')
    const agent = agentOn(t, open())
    await rewind(agent, 'b')
    assert.deepEqual([await texts(agent), (await agent.sessions.get('s')).status], [['a', 'a'], 'idle'])

    const fork = await agent.sessions.fork('s')
    for (const sessionId of ['s', fork]) {
      const send = async (id, text) => (await agent.send(user(id, text), { sessionId, requestId: id })).duplicate
      assert.deepEqual([await send('a'), await send('b', 'edited'), await send('b', 'again')], [true, false, true])
      await agent.workOff(sessionId)
      assert.deepEqual(await texts(agent, sessionId), ['a', 'a', 'edited', 'a|edited'])
    }
  })

  test('it withdraws open waits, and what was queued behind them then runs', async (t) => {
    const agent = agentOn(t, place().open(), { tools: [anyTool('pay', assert.fail, { requireApproval: true })] })
    const { pending } = await agent.run(user('a', 'use pay'))
    await agent.send('queued')
    await rewind(agent, 'a')
    assert.deepEqual((await agent.sessions.pending()).waits, [])
    await assert.rejects(agent.sessions.decide('s', approving(...pending).decisions), { code: 'not_pending' })
    await agent.workOff('s')
    assert.deepEqual(await texts(agent), ['queued', 'queued'])
  })
})

test('it works on a store that has only the methods of the first release', async (t) => {
  const agent = agentOn(t, new MapStore())
  await say(agent, 'a', 'b')
  await rewind(agent, 'b')
  assert.equal((await agent.run(user('b', 'edited'), { requestId: 'b' })).answer, 'a|edited')
})

test('the trajectory keeps every request as it was sent, and replays', async (t) => {
  const play = async (agent) => {
    await say(agent, 'a', 'b', 'c')
    await rewind(agent, 'b')
    await say(agent, 'd', 'e')
    await rewind(agent, 'a')
    await say(agent, 'f')
  }
  const agent = agentOn(t, new MemoryStore())
  await play(agent)
  const sent = async (options) =>
    (await eventsOf(agent, 'reasoning_started', options)).map((it) => said(it.request).join(''))
  assert.deepEqual(await sent(), ['a', 'ab', 'abc', 'ad', 'ade', 'f'])
  const rewinds = await eventsOf(agent, 'rewind')
  assert.deepEqual(
    rewinds.map((it) => `${it.before_message_id}:${it.messages}`),
    ['b:2', 'a:0'],
  )
  assert.deepEqual(await sent({ after: rewinds[0].seq - 1 }), ['ad', 'ade', 'f'])
  assert.deepEqual(await texts(agent, await agent.sessions.fork('s', { at: rewinds[1].seq - 1 })), [
    'a',
    'a',
    'd',
    'a|d',
    'e',
    'a|d|e',
  ])

  for (const requests of ['whole', 'changes']) {
    const llm = replay(await agent.sessions.trajectory('s', { requests }))
    await play(agentOn(t, new MemoryStore(), { llm }))
    llm.assertDone()
  }
})

test('a run that was rewound still gives its own result, and its usage still counts', async (t) => {
  const agent = agentOn(t, new MemoryStore())
  const { runId } = await agent.run(user('a'))
  await rewind(agent, 'a')
  await assert.rejects(agent.resume('s'), { message: /no run to resume/ })
  assert.equal((await agent.sessions.result('s', { runId })).answer, 'a')
  await say(agent, 'b')
  assert.equal((await agent.sessions.result('s', { runId })).answer, 'a')
  assert.equal((await agent.sessions.stats('s')).iterations, 2)
})

test('a summary of what was taken out is dropped, and the one before it comes back', async (t) => {
  const long = (id) => user(id, `${id} ${'word '.repeat(400)}`)
  let summaries = 0
  const compaction = { maxTokens: 1000, keepTurns: 1, llm: scripted(() => `Summary ${++summaries}`) }
  const { llm, asked } = cast({ agent: [{ content: 'Noted', usage: undefined }] })
  const agent = agentOn(t, new MemoryStore(), { llm, compaction })
  for (const id of 'abcdefg') await agent.run(long(id))
  const [first, second] = await eventsOf(agent, 'compacted')
  const messages = await agent.sessions.messages('s')

  const startAfter = async (at) => {
    await rewind(agent, messages.findLast((message, index) => message.id && index <= at).id)
    await agentOn(t, agent.getStore(), { llm }).run('Again')
    return textOf(asked().at(-1).messages[0])
  }
  assert.match(await startAfter(second.messages - 1), /Summary 1$/)
  assert.match(await startAfter(first.messages - 1), /^(a word|Again)/)
})

test('a cut that a server forced does not fall on the message that takes its place', async (t) => {
  const image = (data) => [{ type: 'image', mime: 'image/png', data }]
  const hasImage = ({ body }, data) => JSON.stringify(body).includes(data)
  const refusal = { status: 400, body: { error: { message: 'Invalid request.' } } }
  const { llm, requests } = await startApi(t, 'chat', [(request) => (hasImage(request, 'bad0AAAA') ? refusal : 'Fine')])
  const agent = agentOn(t, new MemoryStore(), { llm })
  await agent.run(user('a', image('bad0AAAA')))
  assert.equal((await eventsOf(agent, 'trimmed')).length, 1)
  await rewind(agent, 'a')
  await agent.run(user('a', image('goodAAAA')))
  assert.ok(hasImage(requests.at(-1), 'goodAAAA'))
})

test('a tool that was found later is hidden again, and one that was found earlier stays', async (t) => {
  const llm = scripted((request) => {
    const last = request.messages.at(-1)
    const isSearch = last.role === 'user' && last.id
    return isSearch ? calling(['search_tools', { query: last.id }]) : toolNames(request).join(' ')
  })
  const tools = ['pay', 'ship'].map((name) => anyTool(name, undefined, { deferred: true }))
  const agent = agentOn(t, new MemoryStore(), { llm, tools })
  await say(agent, 'pay', 'ship')
  await rewind(agent, 'ship')
  assert.equal((await agent.run('Which?')).answer, 'search_tools pay')
})

test('a later summary carries no skill whose loading was taken out', async (t) => {
  const skillsDir = tempDir()
  writeFileSync(join(skillsDir, 'SKILL.md'), '---\nname: paying\ndescription: How to pay\n---\nPay once.')
  const llm = scripted(({ messages }) =>
    messages.at(-1).id === 'load' ? calling(['load_skill', { name: 'paying' }]) : textOf(messages[0]).slice(0, 200),
  )
  const compaction = { maxTokens: 1000, keepTurns: 1, llm: scripted(() => 'The gist') }
  const agent = agentOn(t, new MemoryStore(), { llm, skillsDir, compaction })
  await say(agent, 'load')
  await rewind(agent, 'load')
  let answer
  for (const _ of 'abcd') ({ answer } = await agent.run('word '.repeat(400)))
  assert.match(answer, /The gist$/)
})

test('after a rewind the latest result is none, until the next input', async (t) => {
  const agent = agentOn(t, new MemoryStore())
  await say(agent, 'a', 'b')
  await rewind(agent, 'b')
  await assert.rejects(agent.sessions.result('s'), { code: 'session_not_found', message: /rewound/ })
  await agent.send(user('c'))
  const result = agent.sessions.result('s')
  agent.work()
  assert.equal((await result).answer, 'a|c')
})

test('whoever spoke before a rewound handoff speaks again', async (t) => {
  const llm = scripted(obeying)
  const agent = agentOn(t, new MemoryStore(), { handoffs: [new Agent({ name: 'billing', llm })] })
  await agent.run(user('a', 'use transfer_to_billing'))
  await say(agent, 'b')
  await rewind(agent, 'b')
  assert.equal((await agent.run('Who?')).agentName, 'billing')
  await rewind(agent, 'a')
  assert.equal((await agent.run('Who?')).agentName, 'agent')
})

test('it ends a sub-agent that waits, and a held interrupt, and leaves no citation behind', async (t) => {
  const { llm } = cast({ agent: [spawning('clerk'), echo], clerk: [calling(['ask']), echo] })
  const ask = anyTool('ask', (_, ctx) => {
    ctx.agent.addPendingCitation({ id: 'c', title: 'Old', text: 'Old' })
    return ctx.interrupt('Sure?')
  })
  const agent = agentOn(t, new MemoryStore(), { llm, subAgents: [child('clerk', { tools: [ask] })] })
  const held = assert.rejects(agent.run(user('a')), { code: 'superseded' })
  await nextEvent(agent, 'agent.interrupt')
  assert.equal((await agent.sessions.result('s')).status, 'waiting_for_user')
  await rewind(agent, 'a')
  await held
  const { answer, citations } = await agent.run('Anew', { llm: scripted(obeying) })
  assert.deepEqual([answer, citations], ['Anew', []])
})

test('a steer can be rewound, which frees its request id and no other', async (t) => {
  const [entered, release] = [deferred(), deferred()]
  const agent = agentOn(t, new MemoryStore(), { tools: [anyTool('hold', () => entered.resolve() ?? release.promise)] })
  const running = agent.run(user('a', 'use hold'), { requestId: 'a' })
  await entered.promise
  await assert.rejects(rewind(agent, 'a'), { code: 'session_busy' })
  await agent.send(user('b'), { requestId: 'b', whenBusy: 'steer' })
  release.resolve('Held')
  assert.equal((await running).answer, 'use hold|b')
  await rewind(agent, 'b')
  assert.deepEqual(await texts(agent), ['use hold', '', 'Held'])
  const isDuplicate = async (requestId) => (await agent.send('x', { requestId })).duplicate
  assert.deepEqual([await isDuplicate('a'), await isDuplicate('b')], [true, false])
})

test('a place that is no message, or that parts a call from its result, is refused and changes nothing', async (t) => {
  const agent = agentOn(t, new MemoryStore())
  await assert.rejects(rewind(agent, 'a'), { code: 'session_not_found' })
  const messages = [
    user('a'),
    { role: 'assistant', content: [{ type: 'tool_use', id: 'c', name: 'look', input: {} }] },
    { role: 'tool', id: 'result', content: [{ type: 'tool_result', tool_use_id: 'c', content: [] }] },
  ]
  await agent.sessions.create({ id: 's', messages })
  const before = await agent.sessions.trajectory('s')
  await assert.rejects(rewind(agent, 'none'), { code: 'invalid_argument', message: /has no message "none"/ })
  await assert.rejects(rewind(agent, 'result'), { code: 'invalid_argument', message: /is a tool's result/ })
  assert.deepEqual(await agent.sessions.trajectory('s'), before)
})
