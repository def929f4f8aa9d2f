import { createRequire } from 'node:module'
import { DESCRIPTION, MAX_STEPS, SCHEMA, SYSTEM } from './task.mjs'

// RUNSPOOL_DIR, an absolute path, measures another build.
export const runspool = createRequire(import.meta.url)(process.env.RUNSPOOL_DIR ?? '../..')

export function createAgent({ baseURL, model, add, onToken, onToolEnd }, options = {}) {
  const agent = new runspool.Agent({
    llm: new runspool.OpenAIProvider({ baseURL, model, apiKey: 'none' }),
    systemPrompt: SYSTEM,
    maxIterations: MAX_STEPS,
    tools: [{ name: 'add', description: DESCRIPTION, parameters: SCHEMA, execute: add }],
    ...options,
  })
  agent.use({ onToolEnd }).on('agent.token', ({ data }) => onToken(data))
  return agent
}

export function create(task, options) {
  const agent = createAgent(task, options)
  return async (prompt) => (await agent.run(prompt)).answer
}
