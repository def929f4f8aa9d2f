// One model that plays every agent of a tree.
import { scripted } from 'runspool/testing'

const usage = { promptTokens: 10, completionTokens: 5, totalTokens: 15 }

/** A reply of tool calls, each `[name, args]`. */
export const calling = (...calls) => ({ toolCalls: calls.map(([name, args]) => ({ name, args })) })
export const planning = (...steps) => calling(['submit_plan', { steps }])
export const spawning = (...names) => calling(...names.map((name) => ['spawn_subagent', { name, input: `Be ${name}` }]))
export const submitting = (...jobs) => calling(['submit_jobs', { jobs }])
export const job = (id, ...needs) => ({ id, agent: 'worker', input: id, depends_on: needs })
export const child = (name, more) => ({ name, description: `The ${name}`, systemPrompt: `You are ${name}.`, ...more })

/** The text of a message, with that of its tool results. */
export const textOf = ({ content }) => content.map((block) => block.text ?? (block.content && textOf(block))).join('')
export const lastText = ({ messages }) => textOf(messages.at(-1))
export const toolNames = ({ tools }) => tools.map(({ name }) => name)
/** A reply that repeats the results of the calls before it. */
export const echo = ({ messages }) =>
  messages
    .slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1)
    .map(textOf)
    .join(' + ')

/**
 * `parts` has the replies of each agent by its name; the last repeats. The turn is read from the history, so the
 * same script serves after a restart. `asked(name)` gives the requests of an agent.
 */
export function cast(parts, traits) {
  const asked = []
  const llm = scripted(async (request, ctx) => {
    asked.push([ctx.agentName, request])
    const replies = parts[ctx.agentName]
    const next = replies[request.messages.filter(({ role }) => role === 'assistant').length] ?? replies.at(-1)
    const reply = typeof next === 'function' ? await next(request, ctx) : next
    return reply instanceof Error ? reply : { usage, ...(typeof reply === 'string' ? { content: reply } : reply) }
  })
  return {
    llm: Object.assign(llm, traits),
    asked: (name = 'agent') => asked.filter(([asker]) => asker === name).map(([, request]) => request),
  }
}

export const approving = (...waits) => ({
  decisions: Object.fromEntries(waits.map(({ id }) => [id, { approved: true }])),
})
/** A plan as `description:status`. */
export const progressOf = (plan) => plan.map(({ description, status }) => `${description}:${status}`).join(' ')
