// A process opens a session from its last compaction, and what reaches further back is right all the same.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { MemoryStore } from 'runspool'
import { scripted } from 'runspool/testing'
import { child, spawning } from '../support/cast.mjs'
import { counting } from '../support/counting.mjs'
import { anyTool } from '../support/index.mjs'
import { MapStore } from '../support/map-store.mjs'
import { textOf } from '../support/steering.mjs'
import { agentOn, onEachStore } from '../support/work.mjs'

const TURNS = 40
const FILLER = 'word '.repeat(80)
const tools = [anyTool('look'), anyTool('pay', undefined, { requireApproval: true })]
const compaction = { maxTokens: 1000, keepTurns: 2, llm: scripted(() => 'A summary.') }
const input = (text) => ({ role: 'user', id: text, content: `${text} ${FILLER}` })
const nameOf = (message) => textOf(message).split(' ')[0]

/** Gives an agent that knows nothing of the session yet, as in a new process. */
function opening(t, inner, options) {
  const requests = []
  const llm = scripted(({ messages }) => {
    requests.push(messages)
    const last = messages.at(-1)
    const name = last.role === 'user' && tools.find((tool) => tool.name === nameOf(last))?.name
    return name ? { toolCalls: [{ id: 'same', name }] } : `after ${nameOf(last)}`
  })
  const store = counting(inner)
  return { store, requests, agent: agentOn(t, store, { llm, tools, compaction, ...options }) }
}

async function chat(agent, turns, from = 0) {
  for (let turn = from; turn < from + turns; turn++) await agent.run([input(`m${turn}`)], { requestId: `r${turn}` })
}

/** Gives a store with a copy of the session as the first release would have it, without all that a write adds. */
async function plainCopy(store, change = ({ writer, base, since, snapshot, ...record }) => record) {
  const { records, info } = await store.read('s', 0)
  const [copy, lease] = [new MapStore(), { sessionId: 's', token: 't' }]
  await copy.acquire(lease)
  const changed = records.map((text) => JSON.stringify(change(JSON.parse(text))))
  await copy.append({ lease, expectedSeq: 0, records: changed, status: info.status })
  await copy.release(lease)
  return copy
}

async function assertReadsLittle({ store }, work) {
  const [{ records }, { seq }] = [await store.readBy(work), await store.read('s', 0)]
  assert.ok(records < seq / 3, `${records} of ${seq} records were read`)
}

function declare(place) {
  test('a new process reads the end of the log, and sends what it would after reading all', async (t) => {
    const { open } = place()
    const { agent } = opening(t, open())
    await agent.run([{ role: 'system', content: 'Be brief.' }, input('first')])
    await chat(agent, TURNS)
    const [short, whole] = [opening(t, open()), opening(t, await plainCopy(open()))]

    const viewer = opening(t, open())
    await assertReadsLittle(viewer, async () => {
      assert.deepEqual(await viewer.agent.sessions.get('s'), await agent.sessions.get('s'))
      assert.deepEqual(await viewer.agent.sessions.stats('s'), await whole.agent.sessions.stats('s'))
      assert.equal((await viewer.agent.sessions.result('s')).answer, `after m${TURNS - 1}`)
    })
    await assertReadsLittle(short, () => short.agent.run('next', { requestId: 'new' }))
    await whole.agent.run('next')
    assert.deepEqual(short.requests, whole.requests)
    assert.equal(textOf(short.requests[0][0]), 'Be brief.')
    assert.deepEqual(await short.agent.sessions.messages('s'), await whole.agent.sessions.messages('s'))
  })
}

onEachStore(declare)
describe('on a store of the first release', () =>
  declare(() => {
    const store = new MapStore()
    return { open: () => store }
  }))

/** Gives a store whose session had `prelude` happen to it many summaries ago, and what that gave. */
async function longAfter(t, prelude, options) {
  const inner = new MapStore()
  const { agent } = opening(t, inner, options)
  const early = await prelude?.(agent)
  await chat(agent, TURNS)
  return { inner, early, writer: agent, ...opening(t, inner, options) }
}

test('snapshots add at most half to a log', async (t) => {
  const { inner, writer } = await longAfter(t)
  await chat(writer, 3 * TURNS, TURNS)
  const { records } = await inner.read('s', 0)
  const snapshots = records.flatMap((text) => JSON.parse(text).snapshot ?? []).map((it) => JSON.stringify(it))
  assert.ok(snapshots.length > 5 && snapshots.join('').length <= records.join('').length / 3)
})

for (const [what, change] of Object.entries({
  'no snapshot': undefined,
  "another release's snapshots": (it) => (it.snapshot ? { ...it, snapshot: { ...it.snapshot, release: '0.0.0' } } : it),
  'damaged snapshots': (it) => (it.snapshot ? { ...it, snapshot: { ...it.snapshot, session: {} } } : it),
})) {
  test(`a log with ${what} is read whole, and gains one`, async (t) => {
    const copy = await plainCopy((await longAfter(t)).inner, change)
    const [first, second] = [opening(t, copy), opening(t, copy)]
    const { seq } = await copy.read('s', 0)
    const { records } = await first.store.readBy(() => chat(first.agent, change ? 8 : 1, TURNS))
    assert.ok(records >= seq)
    await assertReadsLittle(second, () => second.agent.run('next'))
  })
}

describe('from before the last compaction', () => {
  test('a repeated requestId gets its run, and so does sessions.result', async (t) => {
    const { agent, requests, inner, early } = await longAfter(t, (it) => it.run('early', { requestId: 'early' }))
    const again = await agent.run('again', { requestId: 'early' })
    assert.deepEqual([again.runId, again.answer, requests], [early.runId, 'after early', []])
    assert.equal((await opening(t, inner).agent.sessions.result('s', { runId: early.runId })).answer, 'after early')
  })

  test("a tool call's id stays taken", async (t) => {
    const { agent } = await longAfter(t, (it) => it.run('look'))
    await agent.run('look')
    const calls = (await agent.sessions.messages('s'))
      .flatMap((it) => it.content)
      .filter((it) => it.type === 'tool_use')
    assert.deepEqual([calls[0].id, new Set(calls.map(({ id }) => id)).size], ['same', 2])
  })

  test('a decision may be repeated, and may not be contradicted', async (t) => {
    const { agent, inner, early } = await longAfter(t, async (it) => {
      const [{ id }] = (await it.run('pay')).pending
      await it.resume('s', { decisions: { [id]: { approved: true } } })
      return id
    })
    const contradiction = opening(t, inner).agent.resume('s', { decisions: { [early]: { approved: false } } })
    await assert.rejects(contradiction, /was decided otherwise/)
    assert.equal((await agent.resume('s', { decisions: { [early]: { approved: true } } })).status, 'succeeded')
  })

  test('a hook gets all messages from getMemory, also after its run, and may send an old one', async (t) => {
    const { inner } = await longAfter(t)
    const events = []
    const { agent, requests } = opening(t, inner, {
      hooks: {
        onInput: (event) => void events.push(event),
        onPreReasoning: (event) => event.setInputMessages([event.getMemory()[0], ...event.getInputMessages()]),
      },
    })
    await agent.run('next')
    assert.deepEqual(events[0].getMemory(), (await agent.sessions.messages('s')).slice(0, 2 * TURNS))
    assert.equal(nameOf(requests[0][0]), 'm0')
  })

  test('a fork has it all, and then opens from its own last compaction', async (t) => {
    const { agent, inner } = await longAfter(t)
    const sessionId = await agent.sessions.fork('s')
    assert.deepEqual(await agent.sessions.messages(sessionId), await agent.sessions.messages('s'))
    await agent.run('next', { sessionId })
    const later = opening(t, inner)
    await assertReadsLittle(later, () => later.agent.run('more', { sessionId }))
  })

  for (const [where, turn] of Object.entries({ 'far back': 1, 'by one turn': TURNS - 1 })) {
    test(`a rewind ${where} holds for a process that knew the session, and for a new one`, async (t) => {
      const { agent, inner, writer } = await longAfter(t)
      await agent.sessions.rewind('s', { beforeMessageId: `m${turn}` })
      // The rewind has freed the request id.
      assert.equal((await writer.run('anew', { requestId: `r${turn}` })).answer, 'after anew')
      const [short, whole] = [opening(t, inner), opening(t, await plainCopy(inner))]
      for (const { agent } of [short, whole]) await agent.run('next')
      assert.deepEqual(short.requests, whole.requests)
      assert.ok(!short.requests[0].map(nameOf).includes(`m${turn}`))
    })
  }

  test('read_result finds an offloaded result', async (t) => {
    const options = {
      tools: [anyTool('look', () => `${'hay '.repeat(500)}\nthe needle`)],
      offloadToolResults: true,
      maxToolResultBytes: 400,
    }
    const { inner } = await longAfter(t, (it) => it.run('look'), options)
    const read = { toolCalls: [{ name: 'read_result', args: { callId: 'same', query: 'needle' } }] }
    const llm = scripted(({ messages }) => (messages.at(-1).role === 'user' ? read : JSON.stringify(messages.at(-1))))
    assert.match((await opening(t, inner, { ...options, llm }).agent.run('read')).answer, /the needle/)
  })
})

test('a session that agent.compact() has summarised opens from there', async (t) => {
  const inner = new MapStore()
  const roomy = { compaction: { ...compaction, maxTokens: 1_000_000 } }
  const { agent } = opening(t, inner, roomy)
  await chat(agent, TURNS)
  assert.equal(await agent.compact('s'), true)
  const later = opening(t, inner, roomy)
  await assertReadsLittle(later, () => later.agent.run('next'))
  assert.match(textOf(later.requests[0][0]), /A summary\./)
})

test('a session keeps no copy of the prompt and tools of each sub-agent that has ended', async (t) => {
  const inner = new MapStore()
  const { agent } = opening(t, inner, {
    llm: scripted(({ messages }) =>
      nameOf(messages.at(-1)) === 'delegate' ? spawning('clerk', 'clerk', 'clerk') : 'Done.',
    ),
    subAgents: [child('clerk', { systemPrompt: `House rules. ${FILLER}` })],
    compaction: { ...compaction, maxTokens: 1_000_000 },
  })
  await chat(agent, TURNS)
  await agent.run('delegate')
  await agent.compact('s')
  const { records } = await inner.read('s', 0)
  const snapshot = JSON.stringify(records.map((text) => JSON.parse(text).snapshot).findLast(Boolean))
  // The one copy is what later records may be packed against.
  assert.deepEqual([snapshot.match(/Be clerk/g).length >= 3, snapshot.match(/House rules/g).length], [true, 1])
})

test('a worker pauses between its tries at a session whose whole log cannot be read', async (t) => {
  const inner = new MemoryStore()
  await chat(opening(t, inner).agent, TURNS)
  const store = counting(inner)
  store.read = (id, after) => (after === 0 ? Promise.reject(new Error('Too large')) : inner.read(id, after))
  const schedules = []
  store.append = (write) => {
    schedules.push(write.schedule)
    return inner.append(write)
  }
  const agent = agentOn(t, store, { tools, compaction, hooks: { onPreReasoning() {} } })
  await agent.send('Hello')
  const error = await new Promise((onError) => agent.work({ maxAttempts: 3, onError }))
  assert.deepEqual([error.code, schedules.length, schedules[1].tries], ['too_many_attempts', 3, 2])
  assert.ok(schedules[1].dueAt >= schedules[0].dueAt + 500)
  assert.match(error.message, /Too large/)
})
