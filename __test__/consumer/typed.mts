// Compiled by scripts/check-package.mjs in a project that has installed runspool and no optional peer.
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { AGENT_EVENT, Agent, AgentError, type AgentHooks, OpenAIProvider, ReActAgent, tool } from 'runspool'
import { scripted, testContext } from 'runspool/testing'

declare const city: StandardSchemaV1<unknown, { city: string }>

const weather = tool({
  name: 'weather',
  description: 'The weather in a city',
  parameters: city,
  // @ts-expect-error The arguments have the schema's type.
  requireApproval: (args) => args.town === '',
  execute: async (args, ctx) => (await ctx.interrupt<{ sky: string }>(args.city.toUpperCase())).sky,
})
const hooks: AgentHooks = { onToolEnd: (_name, result, _id, { durationMs }) => result.length / durationMs }

export async function main(): Promise<string> {
  const agent: Agent = new ReActAgent({ llm: new OpenAIProvider({ model: 'm' }), tools: [weather], hooks })
  agent.on(AGENT_EVENT.TOKEN, ({ data }) => process.stdout.write(data))
  agent.getEventBus().emit('mine')
  await weather.execute({ city: 'Oslo' }, testContext())
  // @ts-expect-error No such option.
  new Agent({ model: 'm' })

  for await (const event of agent.stream('Oslo?', { llm: scripted(['Rain']) })) {
    if (event.type === 'agent.interrupt') agent.continue({ sky: 'grey' }, event.id)
    // @ts-expect-error Only some events have data.
    event.data
  }
  try {
    const result = await agent.run('Where?', { output: city })
    // @ts-expect-error Only a run that succeeded has an answer.
    result.answer.length
    return result.status === 'succeeded' ? result.output.city : result.partialAnswer
  } catch (error) {
    return error instanceof AgentError ? error.code : 'unknown'
  }
}
