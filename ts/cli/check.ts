// This module is `runspool check`, which a deploy pipeline runs with the new code on the store in production.
import { Agent } from '../agent/agent.js'
import { checkStore } from '../agent/check-store.js'
import type { SessionStore, Tool } from '../index.js'
import { invalid } from '../util/check.js'
import { quoted } from './database.js'
import { printJson, printLine } from './terminal.js'
import { UsageError } from './usage.js'
import { loadUserModule } from './user-module.js'

interface CheckInvocation {
  /** This agent only reads DB. */
  agent: Agent
  agentFile?: string
  prefix?: string
  /** These name the agents whose sessions are another program's concern. */
  skip?: string[]
  json?: boolean
}

export async function check({ agent: reader, agentFile, prefix, skip = [], json }: CheckInvocation): Promise<void> {
  if (!agentFile) throw new UsageError('check needs --agent FILE, a module that exports the agent.')
  // A wrong DB is reported before the user's code has run, since that might create it.
  await reader.sessions.list({ limit: 1 })
  const exported = await loadUserModule(agentFile)
  const agents = await agentsOf(exported, agentFile, reader.getStore())
  const tools = exported.resumeTools as Tool[] | undefined
  const { checked, problems, others } = await checkStore(reader, agents, { prefix, tools })
  // The sessions of an agent that was renamed or removed would never go on.
  if (problems.length > 0 || [...others.keys()].some((name) => !skip.includes(name))) process.exitCode = 1
  if (json) return printJson({ checked, problems, others: Object.fromEntries(others) })

  for (const { sessionId, message } of problems) printLine(`${sessionId}: ${message}`)
  const names = new Intl.ListFormat('en-GB').format(agents.map(({ name }) => JSON.stringify(name)))
  const stuck = new Set(problems.map(({ sessionId }) => sessionId)).size
  const verdict = stuck === 0 ? 'found no problem' : `found problems in ${stuck}`
  printLine(`Checked ${unfinished(checked)} of ${names}, and ${verdict}.`)
  for (const [name, count] of others) {
    const which = `${unfinished(count)} of ${JSON.stringify(name)}`
    const hint = 'Export an agent of that name, or pass the name to --skip if another program has it.'
    printLine(skip.includes(name) ? `Skipped ${which}.` : `No agent would carry on ${which}. ${hint}`)
  }
}

function unfinished(count: number): string {
  return `${count} unfinished ${count === 1 ? 'session' : 'sessions'}`
}

async function agentsOf(exported: Record<string, unknown>, file: string, store: SessionStore): Promise<Agent[]> {
  const isAgent = (value: unknown): value is Agent => value instanceof Agent
  const { default: main } = exported
  const made = typeof main === 'function' && !Object.values(exported).some(isAgent) ? main(store) : main
  const agents = [...new Set([await made, ...Object.values(exported)].filter(isAgent))]
  if (agents.length === 0) {
    throw invalid(
      `${quoted(file)} exports no Agent. Export one, or as the default a function that makes one. If it does, run ` +
        'the command with npx in that project, so that both use the same copy of runspool.',
    )
  }
  const twin = agents.find(({ name }, at) => agents.findIndex((other) => other.name === name) !== at)
  if (twin) throw invalid(`${quoted(file)} exports two agents named ${JSON.stringify(twin.name)}. Export one of them.`)
  return agents
}
