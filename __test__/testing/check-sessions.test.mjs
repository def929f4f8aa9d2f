import assert from 'node:assert/strict'
import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import pg from 'pg'
import { Agent, clientTool, MemoryStore, OrchestratorAgent, SqliteStore } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { checkSessions } from 'runspool/testing'
import { z } from 'zod'
import { approving, calling, cast, child, echo, spawning, submitting } from '../support/cast.mjs'
import { SESSIONS, stageFor } from '../support/formats/sessions.mjs'
import { anyTool, ROOT, runScript, tempDir } from '../support/index.mjs'
import { skip, startPostgres } from '../support/postgres.mjs'

const guarded = (name, more) =>
  anyTool(name, (args) => `${name} ran with ${JSON.stringify(args)}`, { requireApproval: true, ...more })
const pay = guarded('pay')
const look = anyTool('look')
const PAYS = [calling(['pay', { euros: 'secret' }]), echo]
const EUROS = { type: 'object', properties: { euros: { type: 'number' } } }
const approveAll = (names) => ({
  onPreActing: (event) => names.includes(event.getToolCall().name) && event.requireApproval(),
})

function skillsDir(name) {
  const dir = tempDir()
  writeFileSync(join(dir, 'SKILL.md'), `---\nname: ${name}\ndescription: A skill\n---\nDo it.`)
  return dir
}

/** Leaves a session waiting under `before`, checks it under `after`, and then approves it under `after`. */
async function deploy(t, { parts = { agent: PAYS }, Kind = Agent, before, after, run }) {
  const { mock } = t.mock.method(process, 'emitWarning', () => {})
  const store = new MemoryStore()
  const { pending } = await new Kind({ llm: cast(parts).llm, store, ...before }).run('Go', {
    sessionId: 's',
    onInterrupt: 'return',
    ...run,
  })
  const [stored, { llm }] = [await store.read('s', 0), cast(parts)]
  const agent = new Kind({ llm, store, ...before, ...after })
  const { checked, problems } = await checkSessions(agent)
  assert.deepEqual([checked, await store.read('s', 0), llm.requests], [1, stored, []])
  assert.ok(problems.every(({ sessionId }) => sessionId === 's'))
  const outcome = await agent.resume('s', approving(...pending)).catch((error) => error)
  await agent.sessions.delete('s')
  return {
    messages: problems.map(({ message }) => message),
    outcome,
    warnings: mock.calls.map((it) => it.arguments[0]),
  }
}

const clerk = (tools) => new Agent({ name: 'clerk', tools })
const team = { agent: [spawning('clerk'), echo], clerk: PAYS }
const asTool = { agent: [calling(['clerk', { input: 'Pay' }]), echo], clerk: PAYS }
const handedOff = { agent: [calling(['transfer_to_clerk'])], clerk: ['', ...PAYS] }
const searching = { agent: [calling(['search_tools', { query: 'pay' }]), ...PAYS] }
const loading = { agent: [calling(['load_skill', { name: 'paying' }]), ...PAYS] }
const jobs = submitting(
  { id: 'a', agent: 'clerk', input: 'Pay' },
  { id: 'b', agent: 'auditor', input: 'Audit', depends_on: ['a'] },
)

describe('resume fails with the message that was given for', () => {
  const cases = {
    'a tool that is gone': [/tool "pay"/, { before: { tools: [pay] }, after: { tools: [] } }],
    'a deferred tool that is gone': [
      /tool "pay"/,
      { parts: searching, before: { tools: [guarded('pay', { deferred: true })] }, after: { tools: [look] } },
    ],
    'skills that are gone while one is being loaded': [
      /tool "load_skill"/,
      {
        parts: loading,
        before: { skillsDir: skillsDir('paying'), hooks: approveAll(['load_skill']) },
        after: { skillsDir: undefined },
      },
    ],
    'a sub-agent that is gone': [
      /sub-agent "clerk"/,
      { parts: team, before: { subAgents: [child('clerk', { tools: [pay] })] }, after: { subAgents: [child('x')] } },
    ],
    "a sub-agent's tool that is gone": [
      /tool "pay"/,
      { parts: team, before: { tools: [pay], subAgents: [child('clerk', { tools: ['pay'] })] }, after: { tools: [] } },
    ],
    'the sub-agent of a job that has not begun': [
      /sub-agent "auditor"/,
      {
        Kind: OrchestratorAgent,
        parts: { agent: [jobs, echo], clerk: PAYS },
        before: { subAgents: [child('clerk', { tools: [pay] }), child('auditor')] },
        after: { subAgents: [child('clerk', { tools: [pay] })] },
      },
    ],
    'an agent as a tool that is gone': [
      /sub-agent "clerk"/,
      { parts: asTool, before: { tools: [clerk([pay]).asTool()] }, after: { tools: [] } },
    ],
    'a tool that an agent as a tool has lost': [
      /tool "pay"/,
      { parts: asTool, before: { tools: [clerk([pay]).asTool()] }, after: { tools: [clerk([]).asTool()] } },
    ],
    'a handoff target that is gone': [
      /handed off to "clerk"/,
      { parts: handedOff, before: { handoffs: [clerk([pay])] }, after: { handoffs: [] } },
    ],
    'a tool that a handoff target has lost': [
      /tool "pay"/,
      { parts: handedOff, before: { handoffs: [clerk([pay])] }, after: { tools: [pay], handoffs: [clerk([])] } },
    ],
    'the target of a transfer that waits': [
      /tool "transfer_to_clerk"/,
      {
        parts: handedOff,
        before: { handoffs: [clerk([pay])], hooks: approveAll(['transfer_to_clerk']) },
        after: { handoffs: [] },
      },
    ],
    'a cost budget over a model with no prices': [
      /needs `pricing`/,
      { before: { tools: [pay] }, after: { budget: { maxCostUsd: 1 } } },
    ],
  }
  for (const [name, [expected, options]] of Object.entries(cases)) {
    test(name, async (t) => {
      const { messages, outcome } = await deploy(t, options)
      assert.match(messages[0], expected)
      assert.deepEqual([outcome.code, outcome.message], ['invalid_argument', messages[0]])
    })
  }
})

describe('arguments that no longer fit', () => {
  const strict = guarded('pay', { parameters: EUROS })
  const subAgents = (tool) => ({ subAgents: [child('clerk', { tools: [tool] })] })
  const places = {
    'the agent': [{ agent: PAYS }, (tool) => ({ tools: [tool] })],
    'a sub-agent': [team, subAgents],
    'an agent as a tool': [asTool, (tool) => ({ tools: [clerk([tool]).asTool()] })],
    'a handoff target': [handedOff, (tool) => ({ handoffs: [clerk([tool])] })],
    'a search': [searching, (tool) => ({ tools: [{ ...tool, deferred: true }] })],
  }
  for (const [place, [parts, having]] of Object.entries(places)) {
    test(`the JSON Schema of a tool of ${place} are named without their values, and would run`, async (t) => {
      const { messages, outcome, warnings } = await deploy(t, { parts, before: having(pay), after: having(strict) })
      assert.equal(messages.length, 1)
      assert.match(messages[0], /"pay".*at \/euros: value is not of type "number"\.$/)
      assert.deepEqual(warnings, [`Session "s": ${messages[0]}`])
      assert.equal(outcome.answer, 'pay ran with {"euros":"secret"}')
    })

    test(`the Standard Schema of a tool of ${place} are named, and the approved call fails`, async (t) => {
      const refined = guarded('pay', { parameters: z.object({ euros: z.string().refine(async () => false, 'No') }) })
      const { messages, outcome } = await deploy(t, { parts, before: having(pay), after: having(refined) })
      assert.match(messages.join('\n'), /^.*"pay".*at \/euros: No\.$/)
      assert.match(outcome.answer, /do not fit the schema/)
    })
  }

  test('are found in a tool that waits on an interrupt', async (t) => {
    const asking = (parameters) => ({ tools: [anyTool('pay', (_, ctx) => ctx.interrupt('Sure?'), { parameters })] })
    const { messages } = await deploy(t, { before: asking({ type: 'object' }), after: asking(EUROS) })
    assert.match(messages[0], /at \/euros/)
  })

  test('are found in a spawn that waits for approval', async (t) => {
    const before = { ...subAgents(pay), hooks: approveAll(['spawn_subagent']) }
    const { messages, outcome } = await deploy(t, { parts: team, before, after: { subAgents: [child('x')] } })
    assert.match(messages[0], /sub-agent "clerk"/)
    assert.match(outcome.answer, /There is no sub-agent "clerk"/)
  })
})

describe('nothing is named, and resume goes on, with', () => {
  const cases = {
    'a tool gone that has no call open': { before: { tools: [pay, look] }, after: { tools: [pay] } },
    'a sub-agent and a target gone that are not at work': {
      before: { tools: [pay], subAgents: [child('x')], handoffs: [clerk([])] },
      after: { subAgents: [], handoffs: [] },
    },
    'a wider Standard Schema': {
      before: { tools: [pay] },
      after: { tools: [guarded('pay', { parameters: z.object({ euros: z.string(), note: z.string().optional() }) })] },
    },
    'a tool that is no longer deferred': {
      parts: searching,
      before: { tools: [guarded('pay', { deferred: true })] },
      after: { tools: [pay] },
    },
    'a skill gone that was loaded': {
      parts: loading,
      before: { tools: [pay], skillsDir: skillsDir('paying') },
      after: { skillsDir: undefined },
    },
    'a call that has yet to be checked': {
      parts: { agent: [calling(['pay'], ['look', { euros: 'x' }]), echo] },
      before: { tools: [{ ...pay, sequential: true }, look] },
      after: { tools: [{ ...pay, sequential: true }, anyTool('look', undefined, { parameters: EUROS })] },
    },
    'deps that the resume is to bring': { before: { tools: [pay] }, run: { deps: {} } },
  }
  for (const [name, options] of Object.entries(cases)) {
    test(name, async (t) => {
      const { messages, outcome } = await deploy(t, options)
      assert.deepEqual([messages, outcome.status], [[], 'succeeded'])
    })
  }
})

test("a client tool's call that waits needs neither its tool nor its schema", async (t) => {
  t.mock.method(process, 'emitWarning', () => {})
  const agent = new Agent({ llm: cast({ agent: PAYS }).llm })
  const client = (parameters) => [clientTool({ name: 'pay', description: 'Pays', parameters })]
  const { sessionId, pending } = await agent.run('Go', { tools: client({ type: 'object' }) })
  for (const tools of [[], client(EUROS)])
    assert.deepEqual(await checkSessions(agent, { tools }), { checked: 1, problems: [] })
  assert.equal((await agent.resume(sessionId, { decisions: { [pending[0].id]: { result: 'Paid' } } })).answer, 'Paid')
})

test("no tool, hook or other code of the agent's runs", async () => {
  const ran = new Set()
  function noting(name, value) {
    return () => {
      ran.add(name)
      return value
    }
  }
  const names = ['onInput', 'onPreReasoning', 'onPostReasoning', 'onPreActing', 'onLLMStart', 'onEvent']
  const agent = new Agent({
    llm: cast({ agent: PAYS }).llm,
    systemPrompt: noting('systemPrompt', 'Pay.'),
    deps: noting('deps', {}),
    hooks: Object.fromEntries(names.map((name) => [name, noting(name)])),
    tools: [anyTool('pay', noting('execute'), { requireApproval: noting('requireApproval', true) })],
  })
  await agent.run('Go', { onInterrupt: 'return' })
  assert.deepEqual(ran, new Set([...names, 'systemPrompt', 'deps', 'requireApproval']))
  ran.clear()
  assert.deepEqual([await checkSessions(agent), [...ran]], [{ checked: 1, problems: [] }, []])
})

test('only the unfinished sessions of its name and prefix count, also in a store that lists no names', async () => {
  const store = new MemoryStore()
  const make = (more) => new Agent({ llm: cast({ agent: PAYS, other: PAYS }).llm, store, tools: [pay], ...more })
  const agent = make()
  for (const sessionId of ['a/waits', 'a/cancelled', 'b/waits']) await agent.run('Go', { sessionId })
  await agent.sessions.cancel('a/cancelled')
  await agent.resume('a/done', approving(...(await agent.run('Go', { sessionId: 'a/done' })).pending))
  await agent.sessions.create({ id: 'a/idle' })
  await make({ name: 'other' }).run('Go', { sessionId: 'a/other' })
  await assert.rejects(
    make({ tools: [anyTool('pay')], budget: { maxToolCalls: 0 } }).run('Go', { sessionId: 'a/failed' }),
  )

  class Nameless extends MemoryStore {
    read = (...args) => store.read(...args)
    list = async (query) => {
      const { sessions } = await store.list(query)
      return { sessions: sessions.map(({ id, status, updatedAt }) => ({ id, status, updatedAt })) }
    }
  }
  for (const from of [store, new Nameless()]) {
    const next = make({ tools: [], store: from })
    const { checked, problems } = await checkSessions(next, { prefix: 'a/' })
    assert.deepEqual([checked, problems.map(({ sessionId }) => sessionId)], [2, ['a/failed', 'a/waits']])
    assert.deepEqual(await checkSessions(next, { tools: [pay] }), { checked: 3, problems: [] })
  }
  for (const id of ['a/waits', 'b/waits', 'a/other']) await agent.sessions.delete(id)
})

test('a log that cannot be read is a problem, and a store that cannot be read an error', async () => {
  const store = new MemoryStore()
  const lease = { sessionId: 'torn', token: 't' }
  await store.acquire(lease)
  await store.append({ lease, expectedSeq: 0, records: ['{'], status: 'failed', waits: null, durable: false })
  assert.match((await checkSessions(new Agent({ store }))).problems[0].message, /Record 1 .* cannot be read/)
  store.read = () => Promise.reject(new Error('down'))
  await assert.rejects(checkSessions(new Agent({ store })), { code: 'storage' })
})

test('logs are let go as the check goes through many pages', async () => {
  const { stdout, stderr } = await runScript(
    `import { Agent, MemoryStore } from 'runspool'
    import { checkSessions, scripted } from 'runspool/testing'
    const tools = [{ name: 'pay', description: '', parameters: {}, requireApproval: true, execute() {} }]
    const real = new MemoryStore()
    await new Agent({ llm: scripted([{ toolCalls: [{ name: 'pay' }] }]), store: real, tools }).run('Go', { sessionId: 's' })
    const stored = await real.read('s', 0)
    let [reading, most] = [0, 0]
    const store = Object.assign(new MemoryStore(), {
      async list({ cursor = 0, limit }) {
        const ids = Array.from({ length: Math.min(limit, 2500 - cursor) }, (_, at) => String(+cursor + at))
        const sessions = ids.map((id) => ({ id, status: 'waiting_for_user', updatedAt: 1 }))
        return { sessions, cursor: ids.length === limit ? String(+cursor + limit) : undefined }
      },
      async read(id) {
        most = Math.max(most, ++reading)
        await new Promise(setImmediate)
        reading -= 1
        return { ...stored, id }
      },
    })
    const { checked, problems } = await checkSessions(new Agent({ store }))
    console.log(checked, new Set(problems.map((it) => it.sessionId)).size, most <= 8)`,
  )
  assert.equal(stdout, '2500 2500 true\n', stderr)
})

describe('a store of the first release is left as it was', () => {
  const FIXTURES = join(ROOT, '__test__', 'fixtures', 'v1')

  async function checkAll(t, store) {
    const bare = new Agent({ store })
    const { checked, problems } = await checkSessions(bare)
    const named = new Set(problems.map(({ sessionId }) => sessionId))
    assert.ok(checked > named.size)
    for (const id of ['waiting/approval', 'crashed/in-tool', 'nested/waiting']) assert.ok(named.has(id), id)
    for (const prefix of named) {
      const agent = await SESSIONS[prefix].agent(stageFor(t, prefix, store))
      const own = (await checkSessions(agent, { prefix })).problems.filter(({ sessionId }) => sessionId === prefix)
      assert.deepEqual(own, [])
    }
  }

  test('SQLite', async (t) => {
    const path = join(tempDir(), 'sessions.sqlite')
    cpSync(join(FIXTURES, 'sessions.sqlite'), path)
    const store = new SqliteStore(path)
    await checkAll(t, store).finally(() => store.close())
    assert.ok(readFileSync(path).equals(readFileSync(join(FIXTURES, 'sessions.sqlite'))))
  })

  test('PostgreSQL', { skip }, async (t) => {
    const cluster = await startPostgres()
    const pool = new pg.Pool({ connectionString: cluster.url }).on('error', () => {})
    t.after(() => pool.end().finally(cluster.close))
    await pool.query(readFileSync(join(FIXTURES, 'postgres.sql'), 'utf8'))
    const content = async () => {
      const { rows } = await pool.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'runspool' ORDER BY 1`)
      const read = ({ tablename }) => pool.query(`SELECT t::text FROM runspool.${tablename} t ORDER BY 1`)
      return [rows, ...(await Promise.all(rows.map(read))).map((table) => table.rows)]
    }
    const before = await content()
    await checkAll(t, new PostgresStore({ pool }))
    assert.deepEqual(await content(), before)
  })
})
