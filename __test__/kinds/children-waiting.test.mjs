// Waits and cancels inside sub-agents.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { join } from 'node:path'
import { test } from 'node:test'
import { Agent, MemoryStore, toolResult } from 'runspool'
import { approving, calling, cast, child, echo, planning, spawning } from '../support/cast.mjs'
import { anyTool, deferred, manual, nextEvent, record, runScript, startModel, tempDir } from '../support/index.mjs'

const pay = anyTool('pay', (_, { agentName }) => `${agentName} paid`, { requireApproval: true })
const children = (...names) => names.map((name) => child(name, { tools: ['*'] }))
const PAYERS = {
  agent: [spawning('left', 'right'), echo],
  left: [calling(['pay']), echo],
  right: [calling(['pay']), echo],
}

test("a grandchild's approval is given by another process, and nothing finished runs again", async () => {
  const source = `
    import { Agent, SqliteStore } from 'runspool'
    import { approving, calling, cast, child, echo, spawning } from './__test__/support/cast.mjs'
    import { anyTool } from './__test__/support/index.mjs'
    const { llm, asked } = cast({
      agent: [spawning('sibling', 'lead'), echo],
      sibling: [calling(['note']), echo],
      lead: [spawning('payer'), echo],
      payer: [calling(['note'], ['pay']), echo],
    })
    const names = ['sibling', 'lead', 'payer']
    const ran = []
    const tool = (name, more) => anyTool(name, (_, ctx) => ran.push(name) && ctx.agentName + ' ' + name, more)
    const agent = new Agent({
      llm,
      store: new SqliteStore(process.argv[1]),
      tools: [tool('note'), tool('pay', { requireApproval: true })],
      subAgents: names.map((name) => child(name, { tools: ['*'] })),
    })
    const { waits } = await agent.sessions.pending()
    const result = await (waits[0] ? agent.resume('s', approving(...waits)) : agent.run('Go', { sessionId: 's' }))
    console.log(JSON.stringify({
      outcome: result.answer ?? result.pending.map((it) => [it.sessionId, it.agentName, it.toolCall.name]),
      asked: ['agent', ...names].map((name) => asked(name).length),
      ran,
      tokens: result.usage.totalTokens,
    }))`
  const args = [join(tempDir(), 'runs.db')]
  const inNewProcess = async () => JSON.parse((await runScript(source, { args })).stdout)
  assert.deepEqual(await inNewProcess(), {
    outcome: [['s', 'payer', 'pay']],
    asked: [1, 2, 1, 1],
    ran: ['note', 'note'],
    tokens: 5 * 15,
  })
  assert.deepEqual(await inNewProcess(), {
    outcome: 'sibling note + payer note + payer pay',
    asked: [1, 0, 1, 1],
    ran: ['pay'],
    tokens: 8 * 15,
  })
})

for (const [first, second] of [
  ['left', 'right'],
  ['right', 'left'],
]) {
  test(`two children wait, and ${first} is answered first`, async () => {
    const { llm, asked } = cast(PAYERS)
    const agent = new Agent({ llm, tools: [pay], subAgents: children('left', 'right'), sessionId: 's' })
    const interrupts = record(agent, 'agent.interrupt')
    const { pending } = await agent.run('Go')
    const waitOf = (name) => pending.find(({ agentName }) => agentName === name)

    assert.deepEqual((await agent.resume('s', approving(waitOf(first)))).pending, [waitOf(second)])
    assert.deepEqual([asked(first).length, asked(second).length], [2, 1])
    assert.equal((await agent.resume('s', approving(waitOf(second)))).answer, 'left paid + right paid')
    assert.deepEqual(
      interrupts.map(({ id }) => id),
      pending.map(({ id }) => id),
    )
  })
}

test("onToolApproval answers for children, and a denial goes to the child's model", async () => {
  const onToolApproval = (_name, _args, { agentName }) => agentName === 'left'
  const agent = new Agent({ llm: cast(PAYERS).llm, tools: [pay], subAgents: children('left', 'right'), onToolApproval })
  assert.match((await agent.run('Go')).answer, /^left paid \+ The user denied/)
})

test("a cancel of the root reaches every child's request and tool, and a resume goes on from there", async (t) => {
  const { reply, opened } = manual()
  const server = await startModel(t, [reply, 'Written'])
  const working = deferred()
  const work = t.mock.fn((_, { signal }) => {
    working.resolve(signal)
    return once(signal, 'abort').then(() => 'Stopped')
  })
  const { llm, asked } = cast({
    agent: [spawning('writer', 'lead', 'quick'), echo],
    lead: [spawning('aide'), echo],
    aide: [calling(['work']), echo],
    quick: ['Quick'],
  })
  const subAgents = [child('writer', { llm: server.llm }), ...children('lead', 'aide', 'quick')]
  const agent = new Agent({ llm, tools: [anyTool('work', work)], subAgents, sessionId: 's' })
  const run = agent.run('Go')
  const [request, signal] = await Promise.all([opened, working.promise])
  agent.cancel('s')

  assert.deepEqual([(await run).status, signal.aborted], ['interrupted', true])
  await request.closed
  assert.equal((await agent.resume('s')).answer, 'Written + Stopped + Quick')
  assert.deepEqual([work.mock.callCount(), asked('quick').length], [1, 1])
})

test('a new run after a cancel leaves the waiting children behind', async (t) => {
  const execute = t.mock.fn()
  const { llm, asked } = cast(PAYERS)
  const agent = new Agent({ llm, tools: [{ ...pay, execute }], subAgents: children('left', 'right'), sessionId: 's' })
  const { pending } = await agent.run('Go')
  await agent.sessions.cancel('s')
  await assert.rejects(agent.resume('s', approving(...pending)), { code: 'not_pending' })
  assert.match((await agent.run('Never mind')).answer, /was stopped.* \+ .*was stopped.* \+ Never mind/)
  assert.deepEqual([execute.mock.callCount(), asked('left').length], [0, 1])
})

test("a child's question is answered by the session's next run", async () => {
  const ask = anyTool('ask', () => toolResult({ content: 'Asked', ask: { kind: 'colour' } }))
  const { llm } = cast({ agent: [spawning('aide'), echo], aide: [calling(['ask']), echo] })
  const agent = new Agent({ llm, tools: [ask], subAgents: children('aide'), sessionId: 's' })
  const [{ kind, agentName }] = (await agent.run('Go')).pending
  assert.deepEqual([kind, agentName, (await agent.run('Blue')).answer], ['question', 'aide', 'Asked + Blue'])
})

test("a child's interrupt() is the root's, and is woken by continue", async () => {
  const check = anyTool('check', async (_, ctx) => (await ctx.interrupt('Which?')).pick)
  const { llm } = cast({ agent: [spawning('aide'), echo], aide: [planning('Check'), calling(['check']), echo, 'Done'] })
  const agent = new Agent({ llm, tools: [check], subAgents: [child('aide', { tools: ['*'], strategy: 'plan-solve' })] })
  const interrupted = nextEvent(agent, 'agent.interrupt')
  const run = agent.run('Go')
  assert.equal(agent.continue({ pick: 'This' }, (await interrupted).id), true)
  assert.equal((await run).answer, 'Done')
  assert.match(JSON.stringify(llm.requests.at(-2).messages), /"This"/)
})

test('an agent that lacks a waiting child refuses to resume, and spoils nothing', async () => {
  const options = { llm: cast(PAYERS).llm, tools: [pay], store: new MemoryStore(), sessionId: 's' }
  const agent = new Agent({ ...options, subAgents: children('left', 'right') })
  const decisions = approving(...(await agent.run('Go')).pending)
  const lacking = new Agent({ ...options, subAgents: children('left') })
  await assert.rejects(lacking.resume('s', decisions), { code: 'invalid_argument', message: /"right"/ })
  assert.equal((await agent.resume('s', decisions)).answer, 'left paid + right paid')
})
