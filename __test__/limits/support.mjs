import assert from 'node:assert/strict'
import { join } from 'node:path'
import { Agent, SqliteStore } from 'runspool'
import { scripted } from 'runspool/testing'
import { tempDir } from '../support/index.mjs'

export const MIB = 1 << 20
export const text = (bytes) => 'x'.repeat(bytes)
/** An object whose JSON has this many bytes. */
export const sized = (bytes) => ({ a: text(bytes - '{"a":""}'.length) })
export const nested = (levels, leaf = 1) => Array.from({ length: levels }).reduce((a) => ({ a }), leaf)
export const calling = (name, args) => ({ toolCalls: [{ name, args }] })

/** An agent on SQLite whose model gives `replies`, and then 'ok' for ever. */
export function agentWith(t, replies = [], options) {
  const store = new SqliteStore(join(tempDir(), 'sessions.db'))
  t.after(() => store.close())
  const llm = scripted(() => replies.shift() ?? 'ok')
  return new Agent({ llm, store, sessionId: 's', ...options })
}

/** `attempt` must throw or reject for the limit of this name. */
export const isOver = (name, attempt) =>
  assert.rejects(async () => attempt(), { code: 'limit_exceeded', message: new RegExp(`limit on ${name}`) })

/** As `isOver`, for what user code gave to a run. */
export const failsHook = (name, attempt) =>
  assert.rejects(attempt, (error) => {
    assert.equal(error.code, 'hook_failed')
    assert.match(`${error.message} ${error.cause?.message}`, new RegExp(`limit on ${name}`))
    return true
  })

/** A new run reads the whole log back from the store. */
export async function isUsable(agent, sessionId = 's') {
  assert.equal((await agent.run('Again', { sessionId, llm: scripted(['fine']) })).answer, 'fine')
}

export const toolResultOf = ({ messages }) =>
  messages.findLast(({ role }) => role === 'tool').content[0].content[0].text
