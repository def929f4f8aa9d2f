// As in production: the log on disk, and hooks that read every step.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { create as createPlain, createAgent as createPlainAgent, runspool } from './runspool.mjs'

const dir = mkdtempSync(join(tmpdir(), 'runspool-bench-'))
const store = new runspool.SqliteStore(join(dir, 'sessions.db'))
process.on('exit', () => {
  store.close()
  rmSync(dir, { recursive: true, force: true })
})
const hooks = {
  onLLMStart: (messages) => messages.at(-1).role,
  onLLMEnd: (response) => response.usage.totalTokens,
  onPostReasoning: (event) => event.getReasoningMessage().content.length,
  onPreActing: (event) => event.getToolCall().name,
  onToolStart: (_name, args) => args.a,
  onFinish: (answer) => answer.length,
}

export const create = (task) => createPlain(task, { store, hooks })
export const createAgent = (task, options) => createPlainAgent(task, { store, hooks, ...options })
