// All that the public API tells of a store, a notebook and a memory folder, as JSON.
import { join } from 'node:path'
import { Agent, ErrorNotebook, MemoryManager } from 'runspool'

export const TENANT = 'Acme/Ø'

export async function contentOfStore(store) {
  const { sessions } = new Agent({ store })
  const content = { list: (await sessions.list()).sessions, inbox: (await sessions.pending()).waits }
  for (const { id } of content.list) {
    content[`${id} info`] = [await sessions.get(id)]
    content[`${id} messages`] = await sessions.messages(id)
    content[`${id} trajectory`] = await sessions.trajectory(id)
  }
  return JSON.parse(JSON.stringify(content))
}

export function openNotes(dir) {
  return {
    notebook: new ErrorNotebook({ storageDir: join(dir, 'notebook') }),
    memoryManager: new MemoryManager(join(dir, 'memory')),
  }
}

export async function contentOfNotes({ notebook, memoryManager }) {
  return {
    notebook: await notebook.getAll(),
    "tenant's notebook": await notebook.forScope(TENANT).getAll(),
    memories: await memoryManager.getAll(),
    "tenant's memories": await memoryManager.forScope(TENANT).getAll(),
  }
}
