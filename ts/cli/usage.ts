// This module reads the arguments that have a syntax of their own.
import type { parseArgs } from 'node:util'
import { isObject } from '../util/check.js'

const HOUR_MS = 3_600_000

export const OPTIONS = {
  json: { type: 'boolean' },
  follow: { type: 'boolean', short: 'f' },
  output: { type: 'string', short: 'o' },
  prefix: { type: 'string' },
  status: { type: 'string' },
  schema: { type: 'string' },
  agent: { type: 'string' },
  skip: { type: 'string', multiple: true },
  by: { type: 'string' },
  'older-than': { type: 'string' },
  baseline: { type: 'string' },
  html: { type: 'string' },
  repeats: { type: 'string' },
  concurrency: { type: 'string' },
  port: { type: 'string' },
  'read-only': { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
} as const

export type Flags = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>['values']

/** The command was called wrongly, and exits with 2. */
export class UsageError extends Error {}

/** Gives milliseconds. There is no unit "m", which some would read as minutes and others as months. */
export function ageOf(text = ''): number {
  const [, count, unit] = /^(\d{1,6})([hd])$/.exec(text) ?? []
  if (!unit) throw new UsageError('prune needs --older-than, in whole days or hours, such as 30d or 12h.')
  return Number(count) * (unit === 'd' ? 24 * HOUR_MS : HOUR_MS)
}

export function checkJsonOutput(output: string | undefined): void {
  if (output !== undefined && !/.\.json$/i.test(output)) throw new UsageError('-o takes the name of a .json file.')
}

/** With 0, the system picks a free port. */
export function portOf(text = '0'): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new UsageError('--port takes a number up to 65535.')
  return Number(text)
}

export function decisionOf(text: string): object {
  if (text === 'approve' || text === 'deny') return { approved: text === 'approve' }
  try {
    const decision: unknown = JSON.parse(text)
    if (isObject(decision)) return decision
  } catch {
    // It is refused below, like any other text that is no decision.
  }
  throw new UsageError(`DECISION must be approve, deny or a JSON object in quotes, such as '{"response":"Yes"}'.`)
}
