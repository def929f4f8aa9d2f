import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'
import { FusionAgent, PlannerAgent, PlanSolveAgent } from 'runspool'
import { APIS, startApi } from '../support/apis.mjs'
import { approving, calling, cast, lastText, planning, progressOf, toolNames } from '../support/cast.mjs'
import { anyTool, record, runScript, startModel, tempDir, uses } from '../support/index.mjs'

const failStep = calling(['fail_step', { reason: 'No way' }])
const broken = anyTool('broken', () => Promise.reject(new Error('Broken')))
const rejecting = ({ id }, reason) => ({ decisions: { [id]: { approved: false, reason } } })

function planHooks() {
  const seen = []
  const hooks = {
    onPlanCreated: (plan) => seen.push(['created', ...plan]),
    onPlanRevised: (plan) => seen.push(['revised', ...plan]),
  }
  return { seen, hooks }
}

test('a planner looks around, gives its plan and stops', async () => {
  const { llm, asked } = cast({ agent: [calling(['look']), planning('Boil', 'Pour')] })
  const { seen, hooks } = planHooks()
  const agent = new PlannerAgent({ llm, hooks, tools: [anyTool('look')] })
  const events = record(agent, 'agent.plan')
  const { answer, plan } = await agent.run('Make tea')
  assert.equal(answer, '1. Boil\n2. Pour')
  assert.deepEqual(plan, [
    { id: '1', description: 'Boil', status: 'pending' },
    { id: '2', description: 'Pour', status: 'pending' },
  ])
  assert.deepEqual([seen, events.map((event) => event.plan)], [[['created', 'Boil', 'Pour']], [plan]])
  assert.deepEqual(
    asked().map(({ options }) => options.toolChoice),
    [undefined, undefined],
  )
})

test('a planner that answers in prose is made to call submit_plan, and each run has its own plan', async () => {
  const { llm, asked } = cast({ agent: ['First, boil.', planning('Boil'), planning('Grind')] })
  const agent = new PlannerAgent({ llm, tools: [anyTool('look')], sessionId: 's' })
  assert.equal(progressOf((await agent.run('Make tea')).plan), 'Boil:pending')
  assert.deepEqual(asked()[1].options.toolChoice, { name: 'submit_plan' })
  assert.equal(progressOf((await agent.run('Make coffee')).plan), 'Grind:pending')
})

test('a planner refuses an output schema', async () => {
  const run = new PlannerAgent({ llm: cast({}).llm }).run('Go', { output: { type: 'object' } })
  await assert.rejects(run, { code: 'invalid_argument', message: /result\.plan/ })
})

for (const Kind of [PlannerAgent, PlanSolveAgent, FusionAgent]) {
  test(`${Kind.name}: a bad plan goes back with its reason three times, then fails the run`, async () => {
    const bad = [calling(['submit_plan', { steps: 'Boil' }]), planning(), planning('Boil', ' '), planning(...'abc')]
    const { llm, asked } = cast({ agent: [...bad, planning('Boil'), 'Done'] })
    const agent = new Kind({ llm, maxPlanSteps: 2, sessionId: 's' })
    await assert.rejects(agent.run('Go'), { code: 'invalid_output', message: /4 tries.*3 steps.*from 1 to 2/ })
    assert.match(asked().map(lastText).join('|'), /^Go\|.*do not fit.*\|.*has 0 steps.*\|Step 2 is blank[^|]*$/)
    assert.equal((await agent.resume('s')).plan.length, 1)
  })
}

test('a plan whose JSON is broken uses up a try too', async (t) => {
  const reply = uses(['submit_plan'])
  reply.events[0].choices[0].delta.tool_calls[0].function.arguments = '{"steps": ['
  const { llm, requests } = await startModel(t, [reply])
  await assert.rejects(new PlannerAgent({ llm }).run('Go'), { code: 'invalid_output' })
  assert.equal(requests.length, 4)
})

test('plan-solve works step by step under one system prompt, and runs no tool before its plan', async (t) => {
  const replies = [calling(['pour']), planning('Boil', 'Pour'), 'Boiled', calling(['pour']), 'Poured', 'Tea is ready']
  const { llm, asked } = cast({ agent: replies })
  const execute = t.mock.fn()
  const agent = new PlanSolveAgent({ llm, tools: [anyTool('pour', execute)] })
  const events = record(agent, 'agent.plan')
  assert.equal((await agent.run('Make tea')).answer, 'Tea is ready')
  assert.equal(execute.mock.callCount(), 1)
  assert.deepEqual(
    events.map(({ plan }) => plan.map(({ status }) => status).join()),
    ['pending,pending', 'running,pending', 'done,pending', 'done,running', 'done,done'],
  )
  assert.deepEqual(asked().slice(2, 4).map(lastText), ['Do step 1 of 2: Boil', 'Do step 2 of 2: Pour'])
  assert.equal(new Set(asked().map(({ system, tools }) => JSON.stringify([system, tools]))).size, 1)
})

for (const api of APIS) {
  test(`${api}: the history of a revised plan is accepted, and only the answer must fit \`output\``, async (t) => {
    const plan = (...steps) => ({ calls: [['submit_plan', { steps }]] })
    const replies = [plan('A'), { calls: [['fail_step', { reason: 'No' }]] }, plan('B'), 'Did B', '[1]']
    const { llm } = await startApi(t, api, replies)
    const result = await new PlanSolveAgent({ llm }).run('Go', { output: { type: 'array' } })
    assert.deepEqual([progressOf(result.plan), result.output], ['A:failed B:done', [1]])
  })
}

for (const [how, failure, options] of [
  ['fail_step', [failStep]],
  ['two tool errors in a row', [calling(['broken']), calling(['fine']), calling(['broken']), calling(['broken'])]],
  ['one tool error, with replanThreshold 1', [calling(['broken'])], { replanThreshold: 1 }],
]) {
  test(`a step that fails by ${how} leads to a revision that keeps the finished steps`, async () => {
    const { llm, asked } = cast({ agent: [planning(...'ABC'), 'Did A', ...failure, planning('D'), 'Did D', 'Done'] })
    const { seen, hooks } = planHooks()
    const agent = new PlanSolveAgent({ llm, hooks, tools: [broken, anyTool('fine')], ...options })
    const { answer, plan } = await agent.run('Go')
    assert.deepEqual([answer, progressOf(plan)], ['Done', 'A:done B:failed D:done'])
    assert.deepEqual(seen, [
      ['created', ...'ABC'],
      ['revised', ...'ABD'],
    ])
    assert.match(lastText(asked()[2 + failure.length]), /That step failed/)
    assert.equal(asked().filter((request) => lastText(request).endsWith(': A')).length, 1)
  })
}

test('a model that gives up after a failed step leaves the rest skipped', async () => {
  const { llm } = cast({ agent: [planning(...'ABC'), failStep, 'It cannot be done'] })
  const { answer, plan } = await new PlanSolveAgent({ llm }).run('Go')
  assert.deepEqual([answer, progressOf(plan)], ['It cannot be done', 'A:failed B:skipped C:skipped'])
})

test('maxIterations ends endless revision, and a resume goes on in the same step', async () => {
  const { llm } = cast({ agent: [planning('A'), failStep, planning('B'), failStep, planning('C'), 'Did C', 'Done'] })
  const agent = new PlanSolveAgent({ llm, maxIterations: 5, sessionId: 's' })
  await assert.rejects(agent.run('Go'), { code: 'max_iterations' })
  const { plan, stats } = await agent.resume('s', { maxIterations: 7 })
  assert.deepEqual([progressOf(plan), stats.iterations], ['A:failed B:failed C:done', 7])
})

test('confirmPlan survives a restart', async () => {
  const source = `
    import { PlanSolveAgent, SqliteStore } from 'runspool'
    import { approving, cast, lastText, planning, progressOf } from './__test__/support/cast.mjs'
    const { llm, asked } = cast({ agent: [planning('Boil'), 'Boiled', 'Done'] })
    const agent = new PlanSolveAgent({ llm, confirmPlan: true, store: new SqliteStore(process.argv[1]) })
    const waits = (await agent.sessions.get('s'))?.pending
    const result = await (waits ? agent.resume('s', approving(...waits)) : agent.run('Go', { sessionId: 's' }))
    const pending = result.pending.map(({ kind, payload }) => [kind, progressOf(payload.plan)])
    console.log(JSON.stringify([result.status, pending, progressOf(result.plan), asked().length]))`
  const args = [join(tempDir(), 'runs.db')]
  const inNewProcess = async () => JSON.parse((await runScript(source, { args })).stdout)
  assert.deepEqual(await inNewProcess(), ['waiting_for_user', [['review', 'Boil:pending']], 'Boil:pending', 1])
  assert.deepEqual(await inNewProcess(), ['succeeded', [], 'Boil:done', 2])
})

test('no tool runs beside or after a rejected plan, and each revision is confirmed too', async (t) => {
  const rash = calling(['submit_plan', { steps: ['Wipe'] }], ['wipe'])
  const replies = [rash, calling(['wipe']), planning('Copy'), failStep, planning('Ask'), 'Asked', 'Done']
  const { llm, asked } = cast({ agent: replies })
  const execute = t.mock.fn()
  const agent = new PlanSolveAgent({ llm, confirmPlan: true, tools: [anyTool('wipe', execute)], sessionId: 's' })
  const first = await agent.run('Go')
  const second = await agent.resume('s', rejecting(first.pending[0], 'Too risky'))
  assert.match(JSON.stringify(asked()[1].messages), /Too risky/)
  assert.equal(progressOf(second.pending[0].payload.plan), 'Copy:pending')
  const third = await agent.resume('s', approving(...second.pending))
  assert.equal(progressOf(third.pending[0].payload.plan), 'Copy:failed Ask:pending')
  assert.equal((await agent.resume('s', approving(...third.pending))).answer, 'Done')
  assert.equal(execute.mock.callCount(), 0)
})

test('a cancel does not get a plan past its confirmation', async () => {
  const { llm, asked } = cast({ agent: [planning('Wipe'), 'Wiped', 'Done'] })
  const agent = new PlanSolveAgent({ llm, confirmPlan: true, sessionId: 's' })
  await agent.run('Go')
  await agent.sessions.cancel('s')
  assert.deepEqual([(await agent.resume('s')).pending[0].kind, asked().length], ['review', 1])
})

test('a step waits for an approval, and takes a steer', async () => {
  const steered = () => run.steer('Use the green pot') && 'Boiled'
  const { llm, asked } = cast({ agent: [planning('Boil', 'Pour'), steered, 'Boiled anew', calling(['pour']), 'Done'] })
  const agent = new PlanSolveAgent({ llm, tools: [anyTool('pour', undefined, { requireApproval: true })] })
  const run = agent.stream('Go')
  const { plan, pending } = await run.result
  assert.deepEqual([progressOf(plan), lastText(asked()[2])], ['Boil:done Pour:running', 'Use the green pot'])
  assert.equal(progressOf((await agent.resume(run.sessionId, approving(...pending))).plan), 'Boil:done Pour:done')
})

test('fusion takes a simple task straight, and plans a hard one, with no model call to route', async () => {
  const { llm, asked } = cast({ agent: [calling(['look']), 'Noon', planning('Boil'), 'Boiled', 'Tea', 'One'] })
  const agent = new FusionAgent({ llm, tools: [anyTool('look')], sessionId: 's' })
  const results = [await agent.run('The time?'), await agent.run('Make tea'), await agent.run('How many cups?')]
  assert.deepEqual(
    results.map(({ answer, plan, stats }) => [answer, plan && progressOf(plan), stats.iterations]),
    [
      ['Noon', undefined, 2],
      ['Tea', 'Boil:done', 3],
      ['One', undefined, 1],
    ],
  )
  assert.equal(asked()[0].options.toolChoice, undefined)
})

test('routing forces either route', async () => {
  const replies = { agent: ['Tea', planning('Boil'), 'Boiled', 'Planned tea'] }
  const [direct, planned] = [cast(replies), cast(replies)]
  assert.equal((await new FusionAgent({ llm: direct.llm, routing: 'force-react' }).run('Go')).answer, 'Tea')
  assert.deepEqual(toolNames(direct.asked()[0]), [])
  assert.equal((await new FusionAgent({ llm: planned.llm, routing: 'force-plan' }).run('Go')).answer, 'Planned tea')
  assert.deepEqual(planned.asked()[0].options.toolChoice, { name: 'submit_plan' })
})

test("options of another kind, and a tool with a built-in's name, are refused", async () => {
  for (const [Kind, options] of [
    [PlannerAgent, { confirmPlan: true }],
    [PlanSolveAgent, { maxPlanSteps: 0 }],
    [FusionAgent, { routing: 'plan' }],
  ]) {
    assert.throws(() => new Kind(options), { code: 'invalid_argument', message: new RegExp(Object.keys(options)[0]) })
  }
  const agent = new PlanSolveAgent({ llm: cast({}).llm, tools: [anyTool('submit_plan')] })
  await assert.rejects(agent.run('Go'), { code: 'invalid_argument', message: /submit_plan/ })
})

test('a hook that narrows the tools leaves those of the plan', async () => {
  const { llm, asked } = cast({ agent: [planning('Look'), 'Looked', 'Done'] })
  const hooks = { onPreReasoning: (event) => event.setActiveTools(['look']) }
  const agent = new PlanSolveAgent({ llm, hooks, tools: [anyTool('look'), anyTool('wipe')] })
  assert.equal(progressOf((await agent.run('Go')).plan), 'Look:done')
  assert.deepEqual(toolNames(asked()[0]), ['look', 'submit_plan', 'fail_step'])
})
