// The demo's agent. Its one tool changes a file, so it asks a person first.
import { appendFile, mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import { Agent, tool } from 'runspool'

export const TASK = 'Add "Renew the TLS certificate" to my to-do list.'

export function createAgent(llm, folder) {
  const addTodo = tool({
    name: 'add_todo',
    description: "Adds an item to the user's to-do list.",
    parameters: { type: 'object', properties: { item: { type: 'string' } }, required: ['item'] },
    async execute({ item }, ctx) {
      const file = join(folder, 'todo.txt')
      const { approved } = await ctx.interrupt('Add this item?', { item, file })
      if (!approved) return 'Failed: the item was not added, because permission was denied.'
      await mkdir(folder, { recursive: true })
      await appendFile(file, `${item}\n`)
      return 'The item was added.'
    },
  })

  return new Agent({
    name: 'demo',
    llm,
    systemPrompt: 'You keep a to-do list. After using a tool, tell the user in one sentence what happened.',
    tools: [addTodo],
    maxIterations: 4,
  })
}
