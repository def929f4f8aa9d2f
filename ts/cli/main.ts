#!/usr/bin/env node
// This is the entry point of the `runspool` command.
import { parseArgs } from 'node:util'
import { STATUSES } from '../contracts/session-store.js'
import { AgentError, describe } from '../util/errors.js'
import { version } from '../util/version.js'
import { COMMANDS, type Command } from './commands.js'
import { quoted } from './database.js'
import { printable, printLine } from './terminal.js'
import { type Flags, OPTIONS, UsageError } from './usage.js'

const HELP = `Look into the sessions of a runspool store, and look after it.

Usage:
  runspool sessions DB [--prefix P] [--status S]   List the sessions, and when each is due
  runspool pending DB [--prefix P]                 List what waits for a person, oldest first
  runspool queued DB ID                            List a session's sent inputs that have not begun
  runspool show DB ID [--follow]                   Print a session's steps, and with --follow its new ones
  runspool trace DB ID [-o FILE]                   Write a session's trace page, by default to ID.html
  runspool studio DB [--port N] [--prefix P]       Serve a live page of the sessions and the inbox, on loopback
                     [--read-only] [--by NAME]
  runspool decide DB ID WAIT DECISION [--by NAME]  Store a decision: approve, deny or a JSON object
  runspool cancel DB ID                            End a run that is working or waiting, in any process
  runspool prune DB --older-than AGE [--prefix P]  Delete finished sessions older than, say, 30d or 12h
  runspool check DB --agent FILE [--prefix P]      Check that FILE's agent can carry on its unfinished sessions
                    [--skip NAME]...
  runspool backup DB FILE                          Copy a SQLite store, also while it is in use
  runspool case DB ID [-o FILE]                    Write a session as a case for eval, by default to ID.json
  runspool eval FILE [--baseline REPORT] [-o REPORT] [--html PAGE] [--repeats N] [--concurrency N]
                                                   Run and score the cases of a module, and fail on a regression

DB is a SQLite file or a postgres:// URL. It is never created. PGPASSWORD can give the URL's password.

Options:
  --json           Print JSON; for show, one event a line
  --schema NAME    The PostgreSQL schema, if it is not runspool
  -h, --help       Print this
  -v, --version    Print the version

Exit status: 0 done, 1 failed, 2 wrong usage.`

function parse(args: string[]): { values: Flags; positionals: string[] } {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true })
  } catch (error) {
    // The messages of parseArgs name an option, never a value.
    const [firstSentence] = describe(error).split(/(?<=\.)\s/)
    throw new UsageError(firstSentence?.replace(/\.?$/, '.'))
  }
}

function commandOf([name, ...operands]: string[], flags: Flags): Command {
  const command = name !== undefined && Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined
  if (!command) {
    const problem = name === undefined ? 'A command is missing' : `The command is ${quoted(name)}`
    throw new UsageError(`${problem}. Use one of: ${Object.keys(COMMANDS).join(', ')}.`)
  }
  if (operands.length !== command.operands.length || operands.includes('')) {
    const names = new Intl.ListFormat('en-GB').format(command.operands)
    throw new UsageError(`${name} takes ${names}${command.operands.length === 1 ? ' alone' : ''}.`)
  }
  const stray = Object.keys(flags).find((flag) => !['json', ...command.flags].includes(flag))
  if (stray) throw new UsageError(`${name} has no --${stray}.`)
  if (flags.status !== undefined && !STATUSES.includes(flags.status)) {
    throw new UsageError(`--status must be one of: ${STATUSES.join(', ')}.`)
  }
  if (flags.output === '' || flags.output === '-') throw new UsageError('-o takes the name of a file.')
  if (flags.by === '') throw new UsageError('--by takes a name.')
  // A variable that a script forgot to set would otherwise prune every tenant.
  if (name === 'prune' && flags.prefix === '') throw new UsageError('--prefix is empty. Leave it out to prune all.')
  return command
}

async function main(args: string[]): Promise<void> {
  const { values, positionals } = parse(args)
  if (values.help || positionals[0] === 'help') return HELP.split('\n').forEach(printLine)
  if (values.version) return printLine(version)
  const command = commandOf(positionals, values)
  const work = command.run(positionals.slice(1), values)
  await (command.runsUserCode ? toVerdict(work).catch(fail).then(exit) : work)
}

/** The user's module can end the process halfway with status 0, which a pipeline would take for a pass. */
async function toVerdict(work: Promise<void>): Promise<void> {
  const cutShort = (): void =>
    fail(new Error('The process ended before the verdict. Look for a process.exit(), or a promise that never settles.'))
  process.once('exit', cutShort)
  try {
    await work
  } finally {
    process.off('exit', cutShort)
  }
}

function fail(error: unknown): void {
  const isUsage = error instanceof UsageError
  const message = `${describe(error)}${isUsage ? ' See runspool --help.' : ''}`
  const code = error instanceof AgentError ? error.code : isUsage ? 'invalid_argument' : 'internal'
  const text = process.argv.includes('--json') ? JSON.stringify({ error: { code, message } }) : `runspool: ${message}`
  process.stderr.write(`${printable(text)}\n`)
  process.exitCode = isUsage ? 2 : 1
}

/** A module of the user's may have left a pool or a server open, which would keep the process alive. */
function exit(): void {
  process.stderr.write('', () => process.stdout.write('', () => process.exit()))
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // A reader such as `head` has had enough.
  if (error.code !== 'EPIPE') fail(error)
  process.exit()
})
main(process.argv.slice(2)).catch(fail)
