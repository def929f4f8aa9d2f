import assert from 'node:assert/strict'
import { test } from 'node:test'
import { MemoryStore, OrchestratorAgent } from 'runspool'
import {
  approving,
  calling,
  cast,
  child,
  echo,
  job,
  lastText,
  progressOf,
  submitting,
  textOf,
  toolNames,
} from '../support/cast.mjs'
import { anyTool, deferred, record } from '../support/index.mjs'

const subAgents = [child('worker', { tools: ['*'] })]
const idOf = ({ messages }) => textOf(messages[0]).split('\n')[0]
const works = (request) => (idOf(request) === 'bad' ? new Error('Out of order') : `Made ${idOf(request)}`)

test('each job gets the results of those that it depends on, and the model gets them all', async () => {
  const graph = submitting(job('d', 'b', 'c'), job('b', 'a'), job('c', 'a'), job('a'))
  const { llm, asked } = cast({ agent: [graph, echo], worker: [works] })
  const { answer, plan, usage } = await new OrchestratorAgent({ llm, subAgents }).run('Go')

  const given = asked('worker').map((request) => [idOf(request), ...(lastText(request).match(/Made \w/g) ?? [])].join())
  assert.deepEqual(given.sort(), ['a', 'b,Made a', 'c,Made a', 'd,Made b,Made c'])
  assert.deepEqual(answer.match(/Made \w/g), ['Made d', 'Made b', 'Made c', 'Made a'])
  assert.deepEqual([progressOf(plan), usage.totalTokens], ['d:done b:done c:done a:done', 6 * 15])
  assert.deepEqual(toolNames(asked()[0]), ['submit_jobs'])
  assert.match(asked()[0].system, /- worker: The worker/)
})

for (const [maxParallelNodes, most] of [
  [undefined, 4],
  [2, 2],
  [1, 1],
]) {
  test(`with maxParallelNodes ${maxParallelNodes}, ${most} jobs work at once`, async () => {
    // No job ends until that many are at work, so fewer would hang.
    const held = []
    async function worker() {
      const gate = deferred()
      if (held.push(gate) === most) for (const { resolve } of held.splice(0)) resolve('Made')
      return gate.promise
    }
    const { llm } = cast({ agent: [submitting(...[...'abcdefgh'].map((id) => job(id))), 'Done'], worker: [worker] })
    const agent = new OrchestratorAgent({ llm, subAgents, maxParallelNodes })
    const events = record(agent, 'agent.plan')
    await agent.run('Go')
    const running = events.map(({ plan }) => plan.filter(({ status }) => status === 'running').length)
    assert.equal(Math.max(...running), most)
  })
}

test('a job starts as soon as its own needs are met, while a slower one still works', async () => {
  const { promise: slow, resolve } = deferred()
  const worker = (request) => ({ slow: () => slow, next: () => resolve('Made') ?? 'Made' })[idOf(request)]?.() ?? 'Made'
  const { llm } = cast({
    agent: [submitting(job('slow'), job('quick'), job('next', 'quick')), 'Done'],
    worker: [worker],
  })
  assert.equal((await new OrchestratorAgent({ llm, subAgents }).run('Go')).answer, 'Done')
})

test('a failed job skips what depends on it, and the revision builds on what is done', async () => {
  const first = submitting(job('a'), job('bad'), job('c', 'a', 'bad'), job('d', 'c'))
  const { llm, asked } = cast({ agent: [first, submitting(job('c', 'a')), 'Done'], worker: [works] })
  const seen = []
  const hooks = { onPlanCreated: (plan) => seen.push(plan.join()), onPlanRevised: (plan) => seen.push(`${plan} again`) }
  const { plan } = await new OrchestratorAgent({ llm, subAgents, hooks }).run('Go')

  assert.match(lastText(asked()[1]), /"a" is done.*"bad" failed: .*Out of order.*"c" was skipped.*"d" was skipped/s)
  assert.equal(progressOf(plan), 'a:done bad:failed d:skipped c:done')
  assert.deepEqual(seen, ['a,bad,c,d', 'a,bad,d,c again'])
  assert.deepEqual(asked('worker').map(idOf), ['a', 'bad', 'c'])
  assert.match(lastText(asked('worker')[2]), /Made a/)
})

for (const [fault, reply, reason] of [
  ['is malformed', calling(['submit_jobs', { jobs: [{ id: 'a' }] }]), /missing field `agent`/],
  ['is empty', submitting(), /0 jobs/],
  ['has a cycle', submitting(job('a'), job('b', 'c'), job('c', 'b')), /cycle: b, c/],
  ['has a job that needs itself', submitting(job('a', 'a')), /cycle: a/],
  ['uses an id twice', submitting(job('a'), job('a')), /"a" is blank or already taken/],
  ['needs an unknown job', submitting(job('a', 'z')), /depends on "z"/],
  ['names an unknown sub-agent', submitting({ ...job('a'), agent: 'ghost' }), /no sub-agent "ghost".*worker/],
  ['passes maxTotalNodes', submitting(...[...'abcd'].map((id) => job(id))), /maxTotalNodes leaves 3/],
]) {
  test(`a graph that ${fault} starts nothing, and goes back three times`, async () => {
    const { llm, asked } = cast({ agent: [reply] })
    const run = new OrchestratorAgent({ llm, subAgents, maxTotalNodes: 3 }).run('Go')
    await assert.rejects(run, { code: 'invalid_output', message: reason })
    assert.match(lastText(asked()[1]), reason)
    assert.deepEqual([asked().length, asked('worker').length], [4, 0])
  })
}

test('maxTotalNodes counts over all rounds', async () => {
  const { llm, asked } = cast({ agent: [submitting(job('bad'))], worker: [works] })
  const run = new OrchestratorAgent({ llm, subAgents, maxTotalNodes: 2 }).run('Go')
  await assert.rejects(run, { code: 'invalid_output', message: /maxTotalNodes leaves 0/ })
  assert.equal(asked('worker').length, 2)
})

test('maxRounds stops the run, and an agent with more takes up the same call', async () => {
  const { llm, asked } = cast({ agent: [submitting(job('a')), submitting(job('b')), 'Done'], worker: [works] })
  const options = { llm, subAgents, sessionId: 's', store: new MemoryStore() }
  const run = new OrchestratorAgent({ ...options, maxRounds: 1 }).run('Go')
  await assert.rejects(run, { code: 'max_iterations', message: /maxRounds/ })
  assert.equal(progressOf((await new OrchestratorAgent(options).resume('s')).plan), 'a:done b:done')
  assert.deepEqual([asked().length, asked('worker').length], [3, 2])
})

test('a waiting job holds up only what depends on it', async () => {
  const worker = (request) => (idOf(request) === 'pay' ? calling(['pay']) : works(request))
  const graph = submitting(job('pay'), job('ship', 'pay'), job('pack'), job('label', 'pack'))
  const { llm, asked } = cast({ agent: [graph, 'Done'], worker: [worker, 'Paid'] })
  const tools = [anyTool('pay', undefined, { requireApproval: true })]
  const agent = new OrchestratorAgent({ llm, subAgents, tools, sessionId: 's' })
  const { plan, pending } = await agent.run('Go')
  assert.equal(progressOf(plan), 'pay:running ship:pending pack:done label:done')
  assert.equal((await agent.resume('s', approving(...pending))).answer, 'Done')
  assert.deepEqual(asked('worker').map(idOf), ['pay', 'pack', 'label', 'pay', 'ship'])
})

test('a budget stops the whole graph, and a resume repeats no job', async () => {
  const { llm, asked } = cast({ agent: [submitting(job('a'), job('b', 'a'), job('c', 'b')), 'Done'], worker: [works] })
  const agent = new OrchestratorAgent({ llm, subAgents, sessionId: 's' })
  await assert.rejects(agent.run('Go', { budget: { maxTokens: 45 } }), { code: 'budget_exceeded' })
  assert.deepEqual(asked('worker').map(idOf), ['a', 'b'])
  assert.equal((await agent.resume('s', { budget: { maxTokens: 100 } })).usage.totalTokens, 75)
  assert.deepEqual(asked('worker').map(idOf), ['a', 'b', 'c'])
})

test("a later run may use the same job ids, and never gets an earlier run's results", async () => {
  let made = 0
  const graph = submitting(job('a'), job('b', 'a'))
  const { llm } = cast({ agent: [graph, echo, graph, echo], worker: [() => `Made ${++made}`] })
  const agent = new OrchestratorAgent({ llm, subAgents, sessionId: 's', maxRounds: 1 })
  await agent.run('Go')
  assert.deepEqual((await agent.run('Again')).answer.match(/Made \d/g), ['Made 3', 'Made 4'])
})

test('onPreActing can hold a graph for approval, and a person can edit it', async () => {
  const { llm, asked } = cast({ agent: [submitting(job('a'), job('b')), echo], worker: [works] })
  const hooks = { onPreActing: (event) => event.requireApproval() }
  const agent = new OrchestratorAgent({ llm, subAgents, hooks, sessionId: 's' })
  const [{ id, toolCall }] = (await agent.run('Go')).pending
  assert.deepEqual([toolCall.name, asked('worker')], ['submit_jobs', []])
  const { answer } = await agent.resume('s', { decisions: { [id]: { approved: true, args: { jobs: [job('z')] } } } })
  assert.deepEqual(answer.match(/Made \w/g), ['Made z'])
})

test('an orchestrator needs sub-agents, which may be registered late', async () => {
  const agent = new OrchestratorAgent({ llm: cast({ agent: ['No jobs needed'] }).llm })
  await assert.rejects(agent.run('Go'), { code: 'invalid_argument', message: /subAgents/ })
  agent.subAgentManager.register(child('worker'))
  assert.equal((await agent.run('Go')).answer, 'No jobs needed')
})
