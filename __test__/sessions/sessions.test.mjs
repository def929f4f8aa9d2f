import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { Agent, MemoryStore } from 'runspool'
import { fails, uses } from '../support/index.mjs'
import { MapStore } from '../support/map-store.mjs'
import { agentWith, all, deciding, gated, lines, spy, sqlite, textOf } from '../support/steering.mjs'

/** Calls the tool that the input names, if it names one. */
function reply({ body }) {
  const { role, content } = body.messages.at(-1)
  if (content === 'fail') return fails(401)
  return role === 'user' && ['pay', 'work'].includes(content) ? uses([content]) : 'ok'
}

const typesOf = (events) => events.map(({ type }) => type)

async function pages(read) {
  const found = [await read({ limit: 2 })]
  while (found.at(-1).cursor) found.push(await read({ limit: 2, cursor: found.at(-1).cursor }))
  return found
}

for (const [name, open] of Object.entries({
  MemoryStore: () => new MemoryStore(),
  SqliteStore: (t) => sqlite(t).store,
  'a store in JavaScript': () => new MapStore(),
})) {
  /** `sessions` is another agent's, so that all it does goes through the store. */
  async function setUp(t, options) {
    const [work, pay, store] = [gated('work'), spy('pay', { requireApproval: true }), open(t)]
    const made = await agentWith(t, [reply], { store, tools: [work.tool, pay.tool], ...options })
    return { ...made, work, pay, sessions: new Agent({ store }).sessions }
  }

  describe(`sessions in ${name}`, () => {
    test('create takes over a history, and fails if the id exists or the history is broken', async (t) => {
      const { agent, sessions, requests } = await setUp(t)
      const messages = [
        { role: 'user', content: 'hello' },
        { role: 'assistant', content: 'hi' },
      ]
      assert.equal(await sessions.create({ id: 's', messages }), 's')
      assert.equal((await sessions.get('s')).status, 'idle')
      await assert.rejects(sessions.create({ id: 's' }), { code: 'invalid_argument', message: /exists/ })
      await agent.run('more')
      assert.deepEqual(lines(requests[0]), ['user: hello', 'assistant: hi', 'user: more'])

      const open = { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'pay', input: {} }] }
      await assert.rejects(sessions.create({ id: 'bad', messages: [open] }), { code: 'invalid_argument' })
      assert.equal(await sessions.get('bad'), undefined)
      assert.equal((await agent.run('hi', { sessionId: await sessions.create() })).answer, 'ok')
    })

    test('list gives each status, by prefix and in pages', async (t) => {
      const { agent, sessions, work } = await setUp(t)
      for (const input of ['hi', 'pay', 'fail']) await agent.run(input, { sessionId: `a/${input}` }).catch(() => {})
      await sessions.create({ id: 'b/new' })
      const running = agent.run('work', { sessionId: 'a/work' })
      await work.entered
      const found = await pages((page) => sessions.list({ ...page, prefix: 'a/' }))
      assert.deepEqual(
        found.map((page) => page.sessions.map(({ id, status }) => `${id} ${status}`)),
        [
          ['a/fail failed', 'a/hi succeeded'],
          ['a/pay waiting_for_user', 'a/work running'],
        ],
      )
      assert.equal((await sessions.list({ status: 'idle' })).sessions[0].id, 'b/new')
      await assert.rejects(sessions.list({ cursor: 'nonsense' }), { code: 'invalid_argument' })
      work.finish('done')
      await running
    })

    test('pending is an inbox, oldest first', async (t) => {
      const { agent, sessions } = await setUp(t)
      const results = []
      for (const sessionId of ['a/1', 'a/2', 'a/3', 'b/1']) results.push(await agent.run('pay', { sessionId }))
      const waits = results.flatMap(({ pending }) => pending)
      assert.deepEqual(
        (await pages(sessions.pending)).flatMap((page) => page.waits),
        waits,
      )
      await agent.resume('a/2', deciding(results[1], { approved: true }))
      assert.deepEqual((await sessions.pending({ prefix: 'a/' })).waits, [waits[0], waits[2]])
    })

    test('trajectory is what onEvent saw, and messages is what the runs added', async (t) => {
      const seen = []
      const { agent, sessions } = await setUp(t, { hooks: { onEvent: (event) => seen.push(event) } })
      const first = await agent.resume('s', deciding(await agent.run('pay'), { approved: true }))
      const second = await agent.run('thanks')
      assert.deepEqual(await sessions.trajectory('s'), seen)
      assert.deepEqual(await sessions.trajectory('s', { after: seen[4].seq }), seen.slice(5))
      assert.deepEqual(await sessions.messages('s'), [...first.messages, ...second.messages])
    })

    test('follow gives the stored events, then new ones until the run ends or its signal fires', async (t) => {
      const { agent, sessions, work } = await setUp(t)
      const running = agent.run('work')
      await work.entered
      const stop = new AbortController()
      for await (const { type } of sessions.follow('s', { signal: stop.signal })) {
        if (type === 'tool_started') setImmediate(() => stop.abort())
      }
      const events = []
      for await (const event of sessions.follow('s')) {
        events.push(event)
        if (event.type === 'tool_started') work.finish('done')
      }
      await running
      assert.deepEqual(events, await sessions.trajectory('s'))
      assert.deepEqual(typesOf(await all(sessions.follow('s', { after: events.at(-2).seq }))), ['succeeded'])
    })

    test('follow fails, and shows nothing of the new session, if its own is deleted and made anew', async (t) => {
      const { agent, sessions, work } = await setUp(t)
      const running = agent.run('work')
      await work.entered
      const seen = []
      const follow = async () => {
        for await (const { type } of sessions.follow('s')) {
          seen.push(type)
          if (type !== 'tool_started') continue
          await Promise.all([sessions.cancel('s'), running])
          await sessions.delete('s')
          for (const input of ['one', 'two', 'three']) await agent.run(input)
        }
      }
      await assert.rejects(follow, { code: 'session_not_found' })
      assert.equal(seen.at(-1), 'tool_started')
    })

    test('cancel ends a run that is working or waiting, and no other', async (t) => {
      const { agent, sessions, work, pay } = await setUp(t)
      const running = agent.run('work')
      const { signal } = await work.entered
      assert.deepEqual([await sessions.cancel('s'), signal.aborted], [true, true])
      assert.equal((await running).status, 'interrupted')

      const waiting = await agent.run('pay')
      assert.deepEqual([await sessions.cancel('s'), await sessions.cancel('s')], [true, false])
      await assert.rejects(agent.resume('s', deciding(waiting, { approved: true })), { code: 'not_pending' })
      assert.deepEqual([(await agent.run('hi')).answer, pay.calls], ['ok', []])
    })

    test('steer reaches a run that is working, and no other', async (t) => {
      const { agent, sessions, work, requests } = await setUp(t)
      const running = agent.run('work')
      await work.entered
      assert.equal(await sessions.steer('s', 'hurry'), true)
      work.finish('done')
      await running
      assert.equal(lines(requests[1]).at(-1), 'user: hurry')
      assert.equal(await sessions.steer('s', 'late'), false)
    })

    test('fork copies the events up to a point, and the two go their own ways', async (t) => {
      const { agent, sessions, pay } = await setUp(t)
      await agent.resume('s', deciding(await agent.run('pay'), { approved: true }))
      const before = await sessions.trajectory('s')
      const at = (type) => ({ at: before.find((event) => event.type === type).seq })
      for (const type of ['assistant_message', 'waiting_for_user', 'tool_started']) {
        await assert.rejects(sessions.fork('s', at(type)), { code: 'invalid_argument', message: /is open/ })
      }
      const midway = await sessions.fork('s', at('tool_completed'))
      assert.deepEqual([(await agent.resume(midway)).answer, pay.calls.length], ['ok', 1])

      const whole = await sessions.fork('s')
      await agent.run('thanks', { sessionId: whole })
      assert.deepEqual((await sessions.messages(whole)).slice(-3).map(textOf), ['ok', 'thanks', 'ok'])
      assert.deepEqual(await sessions.trajectory('s'), before)
    })

    test('delete removes a session with its waits, unless it is at work', async (t) => {
      const { agent, sessions, work } = await setUp(t)
      const running = agent.run('work')
      await work.entered
      await assert.rejects(sessions.delete('s'), { code: 'session_busy' })
      work.finish('done')
      await running
      await agent.run('pay')
      assert.deepEqual([await sessions.delete('s'), await sessions.delete('s')], [true, false])
      assert.deepEqual([await sessions.list(), await sessions.pending()], [{ sessions: [] }, { waits: [] }])
    })

    test('an unknown session is told apart from an empty one', async (t) => {
      const { sessions } = await setUp(t)
      for (const act of [sessions.messages, sessions.trajectory, sessions.fork, (id) => all(sessions.follow(id))]) {
        await assert.rejects(act('nope'), { code: 'session_not_found' })
      }
      assert.deepEqual([await sessions.cancel('nope'), await sessions.steer('nope', 'hi')], [false, false])
      assert.deepEqual(await sessions.list(), { sessions: [] })
    })
  })
}

test('bad arguments to sessions are named', async () => {
  const { sessions } = new Agent()
  for (const [act, message] of [
    [() => sessions.get(7), /sessionId/],
    [() => sessions.list({ limit: 0 }), /limit/],
    [() => sessions.list({ status: 'done' }), /status/],
    [() => sessions.pending({ prefx: 'a' }), /prefx/],
    [() => sessions.trajectory('s', { after: -1 }), /after/],
    [() => sessions.fork('s', { at: 1.5 }), /at/],
    [() => sessions.steer('s', null), /input/],
    [() => sessions.create({ messages: 'hi' }), /messages/],
  ]) {
    await assert.rejects(act(), { code: 'invalid_argument', message })
  }
})
