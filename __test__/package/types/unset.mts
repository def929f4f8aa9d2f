// An option may be `undefined`, as a variable of the environment or the last page's cursor is.
import { Agent, AnthropicProvider, OpenAIProvider, PlanSolveAgent, SqliteStore } from 'runspool'

declare const maybe: string | undefined
declare const signal: AbortSignal | undefined

new AnthropicProvider({ model: 'm', apiKey: maybe })
// @ts-expect-error A required option may not.
new OpenAIProvider({ model: maybe })
const agent = new Agent({ llm: new OpenAIProvider({ model: 'm', apiKey: maybe, baseURL: maybe }) })
new Agent({ name: maybe, systemPrompt: maybe, store: maybe === undefined ? undefined : new SqliteStore(maybe) })
new PlanSolveAgent({ systemPrompt: maybe })
new SqliteStore('agent.db', { leaseMs: maybe?.length })

await agent.run('Go', { sessionId: maybe, signal })
await agent.resume('s', { by: maybe })
await agent.send('Go', { sessionId: maybe, requestId: maybe })
await agent.sessions.list({ prefix: maybe, cursor: (await agent.sessions.list()).cursor })
await agent.sessions.pending({ cursor: maybe })
await agent.sessions.result('s', { runId: maybe, signal })
await agent.sessions.decide('s', {}, { by: maybe })
// @ts-expect-error A misspelt option is still refused.
await agent.run('Go', { sessionID: maybe })
