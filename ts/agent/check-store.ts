// Judges the sessions of a store against agents, for `checkSessions` and `runspool check`.
import { isStandard, validate } from '../contracts/schema.js'
import type { Tool } from '../contracts/tools.js'
import type { Obstacle, SessionInfo } from '../generated/protocol.js'
import type { RunConfig } from '../runtime/agent/config.js'
import { job } from '../runtime/native/dispatcher.js'
import { compileTools } from '../tools/tools.js'
import { describe } from '../util/errors.js'
import { type Agent, coreOf } from './agent.js'

/** Says which sessions to check, and what their resumes will bring. */
export interface CheckSessionsOptions {
  /** Only sessions whose id begins with this are checked. */
  prefix?: string
  /** These are the tools that your app passes to `resume`, beside the agent's own. */
  tools?: Tool[]
}

/** What `checkSessions` found. */
export interface SessionsReport {
  /** This counts the agent's unfinished sessions. */
  checked: number
  /** These are in the order of the sessions' ids. A session may have several. */
  problems: { sessionId: string; message: string }[]
}

const PAGE_SIZE = 1000
/** No more logs than this are in memory at a time. */
const LOGS_AT_ONCE = 8

/** @internal Checks the store of `reader`. `others` counts the unfinished sessions that none of `agents` has, by name. */
export async function checkStore(
  reader: Agent,
  agents: Agent[],
  { prefix, tools }: CheckSessionsOptions,
): Promise<SessionsReport & { others: Map<string, number> }> {
  const overrides = { tools: tools === undefined ? undefined : compileTools(tools, 'options.tools') }
  const configs = agents.map((agent) => ({ name: agent.name, config: coreOf(agent).config.runConfig(overrides) }))
  const report = { checked: 0, problems: [] as SessionsReport['problems'], others: new Map<string, number>() }

  const problemsOf = async ({ id, agentName }: SessionInfo): Promise<SessionsReport['problems']> => {
    // A store that was written for the first release does not list the agent, so then the log has to say.
    const candidates = configs.filter(({ name }) => name === (agentName ?? name))
    for (const { config } of candidates) {
      const messages = await judge(reader, id, config)
      if (!messages) continue
      report.checked += 1
      return messages.map((message) => ({ sessionId: id, message }))
    }
    return []
  }

  // One list of all statuses meets each session once, however they change meanwhile.
  let cursor: string | undefined
  do {
    const page = await reader.sessions.list({ prefix, limit: PAGE_SIZE, cursor })
    // A session whose run is over may still have an input queued, which only an agent of its name takes.
    for (const { agentName } of page.sessions.filter((info) => isUnfinished(info) || info.dueAt !== undefined)) {
      if (!agentName || configs.some(({ name }) => name === agentName)) continue
      report.others.set(agentName, (report.others.get(agentName) ?? 0) + 1)
    }
    const unfinished = page.sessions.filter(isUnfinished)
    for (let at = 0; at < unfinished.length; at += LOGS_AT_ONCE) {
      const found = await Promise.all(unfinished.slice(at, at + LOGS_AT_ONCE).map(problemsOf))
      report.problems.push(...found.flat())
    }
    cursor = page.cursor
  } while (cursor !== undefined)
  return report
}

function isUnfinished({ status, stoppedBy }: SessionInfo): boolean {
  return status !== 'succeeded' && status !== 'idle' && stoppedBy !== 'cancel'
}

/** Gives nothing unless the session has an unfinished run of this agent. */
async function judge(reader: Agent, sessionId: string, config: RunConfig): Promise<string[] | undefined> {
  const core = coreOf(reader)
  const obstacles = await job<Obstacle[] | null>((to) => core.native.obstacles(to, sessionId, config.native), core)
  if (!obstacles) return undefined
  const messages = await Promise.all(obstacles.map((obstacle) => confirm(obstacle, config)))
  return [...new Set(messages.filter((message) => message !== undefined))]
}

/** Gives the obstacle's message, unless it hangs on a Standard Schema which accepts the arguments. */
async function confirm({ message, unless_valid }: Obstacle, config: RunConfig): Promise<string | undefined> {
  if (!unless_valid) return message
  const [handle, args] = unless_valid
  const schema = config.tools.find((tool) => tool.handle === handle)?.tool.parameters
  if (!isStandard(schema)) return undefined
  const faults = await validate(schema, args).then((checked) => checked.faults, describe)
  return faults === undefined ? undefined : `${message}${faults}.`
}
