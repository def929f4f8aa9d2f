import { Agent } from '@mastra/core/agent'
import { createTool } from '@mastra/core/tools'
import { z } from 'zod'
import { DESCRIPTION, MAX_STEPS, SYSTEM } from './task.mjs'

export function create({ baseURL, model, add, onToken, onToolEnd }) {
  const inputSchema = z.object({ a: z.number(), b: z.number() })
  const agent = new Agent({
    id: 'bench',
    name: 'bench',
    instructions: SYSTEM,
    model: { providerId: 'bench', modelId: model, url: baseURL, apiKey: 'none' },
    hooks: { afterToolCall: onToolEnd },
    tools: {
      add: createTool({ id: 'add', description: DESCRIPTION, inputSchema, execute: async (args) => add(args) }),
    },
  })
  return async (prompt) => {
    const result = await agent.stream(prompt, { maxSteps: MAX_STEPS })
    for await (const part of result.fullStream) if (part.type === 'text-delta') onToken(part.payload.text)
    return (await result.steps).at(-1).text
  }
}
