import { ChatOpenAI } from '@langchain/openai'
import { createAgent, tool } from 'langchain'
import { z } from 'zod'
import { DESCRIPTION, MAX_STEPS, SYSTEM } from './task.mjs'

export function create({ baseURL, model, add, onToken, onToolEnd }) {
  const schema = z.object({ a: z.number(), b: z.number() })
  const agent = createAgent({
    model: new ChatOpenAI({
      model,
      apiKey: 'none',
      streaming: true,
      useResponsesApi: false,
      configuration: { baseURL },
    }),
    systemPrompt: SYSTEM,
    tools: [tool(async (args) => add(args), { name: 'add', description: DESCRIPTION, schema })],
  })
  const options = {
    streamMode: ['messages', 'values'],
    recursionLimit: MAX_STEPS * 2,
    callbacks: [{ handleToolEnd: onToolEnd }],
  }
  return async (prompt) => {
    let state
    for await (const [mode, data] of await agent.stream({ messages: [{ role: 'user', content: prompt }] }, options)) {
      if (mode === 'values') state = data
      else if (data[0].type === 'ai') onToken(data[0].content)
    }
    return state.messages.at(-1).text
  }
}
