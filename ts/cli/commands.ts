// This module carries out each command, once its arguments are checked.
import { mkdirSync, statSync, writeFileSync } from 'node:fs'
import { dirname, parse, resolve } from 'node:path'
import { Agent } from '../agent/agent.js'
import { textOf } from '../contracts/messages.js'
import type { QueuedInput } from '../generated/protocol.js'
import type { SessionInfo, Wait } from '../index.js'
import { addon } from '../runtime/native/addon.js'
import { SqliteStore } from '../sessions/stores.js'
import { writeTrace } from '../sessions/trace.js'
import { caseFrom } from '../testing/eval/case-from.js'
import { invalid } from '../util/check.js'
import { AgentError } from '../util/errors.js'
import { check } from './check.js'
import { isPostgres, looksLikeConnection, openDatabase, quoted } from './database.js'
import { evalCommand } from './eval.js'
import { eventJson, eventLine } from './events.js'
import { serveStudio } from './studio.js'
import { clip, printJson, printLine, printTable, timeOf } from './terminal.js'
import { ageOf, checkJsonOutput, decisionOf, type Flags, portOf, UsageError } from './usage.js'

interface Invocation extends Omit<Flags, 'agent'> {
  agent: Agent
  /** This is what --agent names. */
  agentFile?: string
  database: string
  /** These follow DB, and are as many as the command takes. */
  operands: string[]
}

export interface Command {
  operands: string[]
  /** The command takes these flags besides --json. */
  flags: (keyof Flags)[]
  /** It loads a module of the user's, which may end the process too soon or never let it end. */
  runsUserCode?: boolean
  run(operands: string[], flags: Flags): Promise<void>
}

export const COMMANDS: Record<string, Command> = {
  sessions: onStore([], ['prefix', 'status'], sessions),
  pending: onStore([], ['prefix'], pending),
  queued: onStore(['ID'], [], queued),
  show: onStore(['ID'], ['follow'], show),
  trace: onStore(['ID'], ['output'], trace),
  case: onStore(['ID'], ['output'], saveCase),
  studio: onStore([], ['port', 'prefix', 'read-only', 'by'], studio),
  decide: onStore(['ID', 'WAIT', 'DECISION'], ['by'], decide),
  cancel: onStore(['ID'], [], cancel),
  prune: onStore([], ['older-than', 'prefix'], prune),
  check: { ...onStore([], ['agent', 'prefix', 'skip'], check), runsUserCode: true },
  backup: onStore(['FILE'], [], backup),
  eval: {
    operands: ['FILE'],
    flags: ['baseline', 'output', 'html', 'repeats', 'concurrency'],
    runsUserCode: true,
    run: evalCommand,
  },
}

/** Makes a command whose first operand is DB, which is open while it works. */
function onStore(operands: string[], flags: Command['flags'], work: (it: Invocation) => Promise<void>): Command {
  return {
    operands: ['DB', ...operands],
    flags: ['schema', ...flags],
    async run([database = '', ...rest], given) {
      const store = openDatabase(database, given.schema)
      try {
        await work({ ...given, agentFile: given.agent, agent: new Agent({ store }), database, operands: rest })
      } finally {
        await store.close()
      }
    },
  }
}

const PAGE_SIZE = 1000
const MAX_ABOUT = 120

async function allPages<T>(read: (cursor?: string) => Promise<[items: T[], cursor?: string]>): Promise<T[]> {
  let [all, cursor] = await read()
  while (cursor !== undefined) {
    const [items, next] = await read(cursor)
    all.push(...items)
    cursor = next
  }
  return all
}

async function sessions({ agent, prefix, status, json }: Invocation): Promise<void> {
  const all = await allPages(async (cursor) => {
    const page = await agent.sessions.list({
      prefix,
      status: status as SessionInfo['status'],
      limit: PAGE_SIZE,
      cursor,
    })
    return [page.sessions, page.cursor]
  })
  if (json) return printJson(all)
  if (all.length === 0) return printLine('No sessions.')
  const row = ({ id, status, updatedAt, dueAt }: SessionInfo): string[] => {
    return [id, status, timeOf(updatedAt), dueAt === undefined ? '' : timeOf(dueAt)]
  }
  const isAnyDue = all.some((session) => session.dueAt !== undefined)
  printTable(['SESSION', 'STATUS', 'UPDATED', isAnyDue ? 'DUE' : ''], all.map(row))
}

async function pending({ agent, prefix, json }: Invocation): Promise<void> {
  const all = await allPages(async (cursor) => {
    const page = await agent.sessions.pending({ prefix, limit: PAGE_SIZE, cursor })
    return [page.waits, page.cursor]
  })
  if (json) return printJson(all)
  if (all.length === 0) return printLine('Nothing is waiting.')
  const row = ({ sessionId, id, kind, since, reason, payload, toolCall }: Wait): string[] => {
    const call = kind !== 'interrupt' && kind !== 'question' ? toolCall : undefined
    const about = `${call?.name ?? reason} ${JSON.stringify(call?.args ?? payload) ?? ''}`
    return [sessionId, id, kind, timeOf(since), clip(about, MAX_ABOUT)]
  }
  printTable(['SESSION', 'WAIT', 'KIND', 'SINCE', 'ABOUT'], all.map(row))
}

/** The store's own error would quote the id, which may be a URL in the wrong place. */
async function existing({ agent, operands: [id = ''] }: Invocation): Promise<SessionInfo> {
  const session = await agent.sessions.get(id)
  if (session) return session
  throw new AgentError('session_not_found', `There is no session ${quoted(id)}. List them with: runspool sessions DB`)
}

async function queued(invocation: Invocation): Promise<void> {
  const { id } = await existing(invocation)
  const inputs = await invocation.agent.sessions.queued(id)
  if (invocation.json) return printJson(inputs)
  if (inputs.length === 0) return printLine('Nothing is queued.')
  const row = ({ runId, dueAt, messages }: QueuedInput): string[] => {
    return [runId, timeOf(dueAt), clip(messages.map(({ content }) => textOf(content)).join(' '), MAX_ABOUT)]
  }
  printTable(['RUN', 'DUE', 'INPUT'], inputs.map(row))
}

async function show(invocation: Invocation): Promise<void> {
  const { agent, follow, json } = invocation
  const { id } = await existing(invocation)
  for await (const event of follow ? agent.sessions.follow(id) : await agent.sessions.trajectory(id)) {
    if (json) printJson(eventJson(event))
    else printLine(eventLine(event))
  }
  if (json) return
  const [{ status, dueAt }, inputs] = await Promise.all([existing(invocation), agent.sessions.queued(id)])
  printLine(`Status: ${status}`)
  if (dueAt !== undefined) printLine(`Due: ${timeOf(dueAt)}`)
  if (inputs.length > 0) printLine(`Queued inputs: ${inputs.length}`)
}

async function trace(invocation: Invocation): Promise<void> {
  const { agent, database, output, json } = invocation
  const { id } = await existing(invocation)
  const path = resolve(output ?? `${addon.fileName(id)}.html`)
  if (!isPostgres(database) && ['', '-wal', '-shm'].some((suffix) => isSameFile(path, database + suffix))) {
    throw invalid('The trace would replace the database. Give -o another file.')
  }
  await writeTrace(path, { title: id, sessions: [{ store: agent.getStore(), sessionId: id }] })
  if (json) printJson({ path })
  else printLine(path)
}

function isSameFile(...paths: [string, string]): boolean {
  const [a, b] = paths.map((path) => statSync(path, { bigint: true, throwIfNoEntry: false }))
  return a !== undefined && a.dev === b?.dev && a.ino === b.ino
}

async function saveCase(invocation: Invocation): Promise<void> {
  const { agent, output, json } = invocation
  checkJsonOutput(output)
  const { id } = await existing(invocation)
  const path = resolve(output ?? `${addon.fileName(id)}.json`)
  const made = caseFrom(await agent.sessions.trajectory(id), { name: output && parse(output).name })
  mkdirSync(dirname(path), { recursive: true })
  if (statSync(path, { throwIfNoEntry: false })) {
    throw invalid(`${quoted(path)} exists, and may have been edited. Remove it, or give -o another file.`)
  }
  writeFileSync(path, `${JSON.stringify(made, null, 2)}\n`)
  if (json) printJson({ path })
  else printLine(path)
}

async function studio({ agent, port, prefix, 'read-only': readOnly, by, json }: Invocation): Promise<void> {
  const user = by ?? (process.env.USER || process.env.USERNAME || 'studio')
  const number = portOf(port)
  // A store that cannot be opened is reported here, and not in the browser.
  await agent.sessions.list({ limit: 1 })
  await serveStudio(agent, { user, prefix, readOnly }, number, (url) => {
    if (json) printJson({ url })
    else printLine(`The studio is at ${url} until you press Ctrl+C.`)
  })
}

async function decide(invocation: Invocation): Promise<void> {
  const { agent, operands, by, json } = invocation
  const [, waitId = '', text = ''] = operands
  const decision = decisionOf(text)
  const { id } = await existing(invocation)
  await agent.sessions.decide(id, { [waitId]: decision }, { by })
  if (json) printJson({ decided: true })
  else printLine('Decided. A worker or the next resume goes on from there.')
}

async function cancel(invocation: Invocation): Promise<void> {
  const { agent, json } = invocation
  const { id } = await existing(invocation)
  const cancelled = await agent.sessions.cancel(id)
  if (json) printJson({ cancelled })
  else printLine(cancelled ? 'Cancelled. The session can be resumed.' : 'No run is working or waiting in this session.')
}

async function prune({ agent, 'older-than': age, prefix, json }: Invocation): Promise<void> {
  const deleted = await agent.sessions.prune({ updatedBefore: new Date(Date.now() - ageOf(age)), prefix })
  if (json) printJson({ deleted })
  else printLine(`Deleted ${deleted} ${deleted === 1 ? 'session' : 'sessions'}.`)
}

async function backup({ agent, operands: [file = ''], json }: Invocation): Promise<void> {
  const store = agent.getStore()
  if (!(store instanceof SqliteStore)) throw new UsageError('backup is for a SQLite file. For PostgreSQL, use pg_dump.')
  if (file === '-' || looksLikeConnection(file)) throw new UsageError('FILE must be the path of the copy.')
  const path = resolve(file)
  await store.backup(path)
  if (json) printJson({ path })
  else printLine(path)
}
