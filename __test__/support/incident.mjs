// An orchestrated run with a retry, a failed tool, a revised plan, a steering hook and an approval.
import { setTimeout as sleep } from 'node:timers/promises'
import { OrchestratorAgent } from 'runspool'
import { anyTool } from './index.mjs'
import { fails, says, startModel, uses } from './model.mjs'

export const TASK = 'Checkout errors are up since 14:00. Find the cause and fix it.'
export const ANSWER = 'Release 2.41 cut the database pool from 50 to 5. It is rolled back, and errors are at 0.1%.'

const job = (id, agent, input) => ({ id, agent, input })
/** Each agent's replies in turn, with how long each takes at a `pace` of 1. */
const SCRIPTS = () => ({
  lead: [
    [
      620,
      uses([
        'submit_jobs',
        {
          jobs: [
            job('logs', 'log-reader', 'Find what the checkout service logs since 14:00.'),
            job('changes', 'release-auditor', 'List what was released to checkout today.'),
          ],
        },
      ]),
    ],
    [480, uses(['submit_jobs', { jobs: [job('fix', 'operator', 'Roll checkout back to release 2.40.')] }])],
    [560, says(ANSWER)],
  ],
  'log-reader': [
    [350, uses(['search_logs', { service: 'checkout', since: '14:00' }])],
    [310, uses(['search_logs', { service: 'checkout', since: '2026-03-09T14:00:00Z' }])],
    [420, says('1,204 requests timed out while waiting for a database connection.')],
  ],
  'release-auditor': [
    [180, fails(429)],
    [390, uses(['list_releases', { service: 'checkout' }])],
    [450, says('Release 2.41 went out at 13:58 and set pool_size to 5.')],
  ],
  operator: [
    [330, uses(['roll_back', { service: 'checkout', to: '2.40' }])],
    [290, says('Checkout is back on 2.40.')],
  ],
})

/** Gives a function that makes the agent. `pace` stretches the replies and tools, for a picture of a trace. */
export async function incident(t, pace = 0) {
  const scripts = SCRIPTS()
  const after = async (ms, value) => (pace > 0 ? sleep(ms * pace, value) : value)
  const reply = ({ body }) => after(...scripts[/You are the ([\w-]+)/.exec(body.messages[0].content)[1]].shift())
  const settings = { pricing: { input: 2, output: 8 }, retry: { baseDelayMs: 1 + 150 * pace } }
  const { llm } = await startModel(t, [reply], settings)

  const searchLogs = anyTool('search_logs', async ({ since }) => {
    await after(since.includes('T') ? 380 : 90)
    if (!since.includes('T')) throw new Error(`since must be an ISO 8601 time, but it is "${since}"`)
    return { matches: 1204, sample: 'timeout acquiring a connection for ada@example.com' }
  })
  const listReleases = anyTool('list_releases', () => after(240, [{ version: '2.41', changed: { pool_size: 5 } }]))
  const rollBack = anyTool('roll_back', () => after(520, 'Rolled back.'), { requireApproval: true })
  const redact = {
    name: 'redact-emails',
    onPostActing(event) {
      if (event.getResult().includes('@')) event.setResult(event.getResult().replace(/\w+@[\w.]+/g, '[email]'))
    },
  }
  const subAgent = (name, tool) => ({ name, description: name, systemPrompt: `You are the ${name}.`, tools: [tool] })
  return ({ hooks = [], ...options }) =>
    new OrchestratorAgent({
      name: 'on-call',
      llm,
      systemPrompt: 'You are the lead of an on-call team.',
      subAgents: [
        subAgent('log-reader', searchLogs),
        subAgent('release-auditor', listReleases),
        subAgent('operator', rollBack),
      ],
      hooks: [redact, ...hooks],
      ...options,
    })
}

/** Runs it up to the approval, approves after `pauseMs`, and runs it to its end. */
export async function resolveIncident(agent, sessionId, pauseMs = 0) {
  const { pending } = await agent.run(TASK, { sessionId })
  await sleep(pauseMs)
  return agent.resume(sessionId, { decisions: { [pending[0].id]: { approved: true } } })
}
