// Compiled, never run.
import { createAnthropic } from '@ai-sdk/anthropic'
import { MeterProvider } from '@opentelemetry/sdk-metrics'
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node'
import { toStandardJsonSchema } from '@valibot/to-json-schema'
import { createAnthropic as createAnthropicV4 } from 'ai-sdk-v4-anthropic'
import { type } from 'arktype'
import { Agent, type Tool, tool } from 'runspool'
import { agUiHandler } from 'runspool/ag-ui'
import { fromAISDK } from 'runspool/ai-sdk'
import { connectMcp } from 'runspool/mcp'
import { otelHooks } from 'runspool/otel'
import * as v from 'valibot'
import { z } from 'zod'

/** Unlike an assignment, this fails for `any`. */
type Same<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false
type Parsed = { size: number; unit: string }
const about = { name: 'measure', description: 'Measures' }
const lengthOf = (text: string): number => text.length

const zod = z.object({ size: z.string().transform(lengthOf), unit: z.string().default('m') })
const valibot = toStandardJsonSchema(
  v.object({ size: v.pipe(v.string(), v.transform(lengthOf)), unit: v.optional(v.string(), 'm') }),
)
const ark = type({ size: type('string').pipe(lengthOf), unit: 'string = "m"' })

const tools: Tool[] = [
  tool({ ...about, parameters: zod, execute: (args) => true satisfies Same<typeof args, Parsed> }),
  tool({ ...about, parameters: valibot, execute: (args) => true satisfies Same<typeof args, Parsed> }),
  tool({ ...about, parameters: ark, execute: (args) => true satisfies Same<typeof args, Parsed> }),
  tool({
    ...about,
    parameters: zod,
    execute() {},
    requireApproval: (args) => true satisfies Same<typeof args, Parsed>,
  }),
  tool<Parsed>({
    ...about,
    parameters: { type: 'object' },
    execute: (args) => true satisfies Same<typeof args, Parsed>,
  }),
  // @ts-expect-error The schema has no such field.
  tool({ ...about, parameters: zod, execute: ({ weight }) => weight }),
  // @ts-expect-error The schema makes it a number.
  tool({ ...about, parameters: zod, execute: (args: { size: string }) => args }),
]

const agent = new Agent({
  llm: fromAISDK(createAnthropic()('claude-sonnet-4-5')),
  tools: [...tools, ...(await connectMcp({ files: { command: 'server' }, web: { url: 'http://127.0.0.1' } })).tools],
  hooks: otelHooks({ tracerProvider: new NodeTracerProvider(), meterProvider: new MeterProvider() }),
})
agent.setLLMService(fromAISDK(createAnthropicV4()('claude-sonnet-4-5')))
agUiHandler(agent, { authorize: (request, { threadId }) => request.headers.get(threadId) })

const results = [
  await agent.run('', { output: zod }),
  await agent.stream('', { output: valibot }).result,
  await agent.resume('', { output: ark }),
] as const
for (const result of results) {
  true satisfies Same<typeof result.output, Parsed | undefined>
  if (result.status === 'succeeded') true satisfies Same<typeof result.output, Parsed>
}

// @ts-expect-error A model's name is not a model.
fromAISDK('anthropic/claude-sonnet-4-5')
// @ts-expect-error Nothing is served without `authorize`.
agUiHandler(agent, {})
