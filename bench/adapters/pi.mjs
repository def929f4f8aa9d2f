import { Agent } from '@earendil-works/pi-agent-core'
import { openAICompletionsApi } from '@earendil-works/pi-ai/api/openai-completions.lazy'
import { createModels, createProvider } from '@earendil-works/pi-ai/models'
import { DESCRIPTION, SCHEMA, SYSTEM } from './task.mjs'

export function create({ baseURL: baseUrl, model: id, add, onToken, onToolEnd }) {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 }
  const limits = { contextWindow: 2_000_000, maxTokens: 32_000, reasoning: false, input: ['text'] }
  const model = { id, name: id, api: 'openai-completions', provider: 'bench', baseUrl, cost, ...limits }
  const auth = { apiKey: { name: 'bench', resolve: async () => ({ auth: { apiKey: 'none' } }) } }
  const models = createModels()
  models.setProvider(
    createProvider({ id: 'bench', name: 'bench', baseUrl, models: [model], api: openAICompletionsApi(), auth }),
  )
  const execute = async (_id, args) => ({ content: [{ type: 'text', text: add(args) }], details: {} })
  const tools = [{ name: 'add', label: 'add', description: DESCRIPTION, parameters: SCHEMA, execute }]
  return async (prompt) => {
    // A pi agent is one conversation.
    const agent = new Agent({
      initialState: { systemPrompt: SYSTEM, model, tools },
      streamFn: models.streamSimple.bind(models),
    })
    agent.subscribe(({ type, assistantMessageEvent: update }) => {
      if (type === 'message_update' && update.type === 'text_delta') onToken(update.delta)
      else if (type === 'tool_execution_end') onToolEnd()
    })
    await agent.prompt(prompt)
    return agent.state.messages
      .at(-1)
      .content.map((block) => block.text ?? '')
      .join('')
  }
}
