// What agents have learnt, kept on disk: a notebook of mistakes, and memories.
import { resolve } from 'node:path'
import * as check from '../check.js'
import { describe, warn } from '../errors.js'
import type { AgentContext } from '../hooks.js'
import { callerJson } from '../json.js'
import type {
  Finding,
  Memory,
  MemoryList,
  MemoryLookup,
  NotebookEntry,
  NoteFolder,
  NoteOp,
  Recalled,
} from '../protocol.js'
import { host, job } from '../runtime/dispatcher.js'
import { addon } from '../runtime/native.js'
import { currentScope } from '../runtime/scope.js'

/** Keeps tenants apart: a run reads and writes only the sub-folder that this names. `forScope` opens one by name. */
export type Scope = (ctx: AgentContext) => string

const DEFAULT_SEARCH_LIMIT = 5
const MAX_REMEMBERED_WARNINGS = 1000
const warned = new Set<string>()

/** A file that cannot be read is met on every run, and named once. */
function warnOnce(messages: string[]): void {
  for (const message of messages) {
    if (warned.has(message)) continue
    if (warned.size >= MAX_REMEMBERED_WARNINGS) warned.clear()
    warned.add(message)
    warn(message)
  }
}

function perform<T>(op: NoteOp): Promise<T> {
  return job((target) => addon.notes(host(), target, callerJson(op, 'The argument')))
}

/** @internal A folder of notes, and the rule that gives each run its part of it. */
export class Shelf {
  constructor(
    readonly top: NoteFolder,
    readonly scope?: Scope,
  ) {}

  named(name: string): Shelf {
    check.filled(name, 'name')
    return new Shelf({ ...this.top, scopes: [...this.top.scopes, name] })
  }

  /** Throws rather than fall back on a folder that tenants would share. */
  of(ctx: AgentContext | undefined): Shelf {
    const { scope } = this
    if (!scope || !ctx) return this
    const name = scope(ctx)
    check.filled(name, 'What scope returned')
    return this.named(name)
  }

  /** For a tool or a hook, that of its run. */
  get folder(): NoteFolder {
    return this.of(this.scope && currentScope()?.run?.root.observerContext).top
  }
}

const entryShape = check.having(
  {
    category: check.string,
    description: check.filled,
    cause: check.string,
    suggestion: check.string,
    sessionId: check.string,
  },
  ['category', 'description', 'cause', 'suggestion'],
)

/** The mistakes of earlier runs, in one JSON file a scope. Any number of processes may share it. */
export class ErrorNotebook {
  /** @internal */
  shelf: Shelf

  /** `storageDir` is '.runspool/notebook'. Past `maxEntries` (200) in a scope, the entry seen longest ago goes. */
  constructor(options: { storageDir?: string; maxEntries?: number; scope?: Scope } = {}) {
    check.shape({ storageDir: check.filled, maxEntries: check.positive, scope: check.func })(options, 'options')
    const { storageDir = '.runspool/notebook', maxEntries, scope } = options
    this.shelf = new Shelf({ dir: resolve(storageDir), scopes: [], maxEntries }, scope)
  }

  /** The notebook of the runs for which `scope` gives this name. */
  forScope(name: string): ErrorNotebook {
    return Object.assign(new ErrorNotebook(), { shelf: this.shelf.named(name) })
  }

  /** @internal */
  forRun(ctx: AgentContext): ErrorNotebook {
    return Object.assign(new ErrorNotebook(), { shelf: this.shelf.of(ctx) })
  }

  /** An entry with the category and description of an earlier one is counted, and brings its advice up to date. */
  async add(entry: NotebookEntry): Promise<void> {
    entryShape(entry, 'entry')
    const { category, description, cause, suggestion, sessionId } = entry
    const { folder } = this.shelf
    await perform({ op: 'addEntry', folder, entry: { category, description, cause, suggestion, sessionId } })
  }

  /** The one that was last added comes last. */
  async getAll(): Promise<(NotebookEntry & { id: string; count: number })[]> {
    return perform<Finding[]>({ op: 'entries', folder: this.shelf.folder })
  }

  /** Up to `limit` (5) entries that bear on `query`, best first. */
  async search(
    query: string,
    limit: number = DEFAULT_SEARCH_LIMIT,
  ): Promise<(NotebookEntry & { id: string; count: number })[]> {
    check.string(query, 'query')
    check.count(limit, 'limit')
    return perform<Finding[]>({ op: 'searchEntries', folder: this.shelf.folder, query, limit })
  }

  /** false if there is no such entry. */
  async remove(id: string): Promise<boolean> {
    check.filled(id, 'id')
    return perform({ op: 'removeEntry', folder: this.shelf.folder, id })
  }
}

const memoryShape = check.having({ name: check.filled, description: check.string, content: check.string }, [
  'name',
  'description',
  'content',
])

/**
 * One Markdown file a memory, which a person may edit. A file that cannot be read is named in a process warning and
 * left alone. Any number of processes may share the folder.
 */
export class MemoryManager {
  /** @internal */
  shelf: Shelf

  constructor(storageDir = '.runspool/memory', options: { scope?: Scope } = {}) {
    check.filled(storageDir, 'storageDir')
    check.shape({ scope: check.func })(options, 'options')
    this.shelf = new Shelf({ dir: resolve(storageDir), scopes: [] }, options.scope)
  }

  /** The memories of the runs for which `scope` gives this name. */
  forScope(name: string): MemoryManager {
    return Object.assign(new MemoryManager(), { shelf: this.shelf.named(name) })
  }

  /** @internal */
  forRun(ctx: AgentContext): MemoryManager {
    return Object.assign(new MemoryManager(), { shelf: this.shelf.of(ctx) })
  }

  /** Replaces the memory of the same name. */
  async add(memory: Memory): Promise<void> {
    memoryShape(memory, 'memory')
    const { name, description, content } = memory
    await perform({ op: 'addMemory', folder: this.shelf.folder, memory: { name, description, content } })
  }

  /** The memory of exactly this name. */
  async get(name: string): Promise<Memory | undefined> {
    check.filled(name, 'name')
    return (await read<MemoryLookup>({ op: 'getMemory', folder: this.shelf.folder, name })).memory
  }

  /** In order of name. */
  async getAll(): Promise<Memory[]> {
    return (await read<MemoryList>({ op: 'memories', folder: this.shelf.folder })).memories
  }

  /** Up to `limit` (5) memories that bear on `query`, best first. */
  async search(query: string, limit: number = DEFAULT_SEARCH_LIMIT): Promise<Memory[]> {
    check.string(query, 'query')
    check.count(limit, 'limit')
    return (await read<MemoryList>({ op: 'searchMemories', folder: this.shelf.folder, query, limit })).memories
  }

  /** false if there is no such memory. */
  async remove(name: string): Promise<boolean> {
    check.filled(name, 'name')
    return perform({ op: 'removeMemory', folder: this.shelf.folder, name })
  }
}

async function read<T extends { warnings: string[] }>(op: NoteOp): Promise<T> {
  const result = await perform<T>(op)
  warnOnce(result.warnings)
  return result
}

/** @internal The notes for a run's system prompt. It never rejects: a run is better off without notes than stopped. */
export async function recall(
  { notebook, memoryManager }: { notebook?: ErrorNotebook; memoryManager?: MemoryManager },
  query: string,
  ctx: AgentContext,
): Promise<string | undefined> {
  if (!notebook && !memoryManager) return undefined
  try {
    const folders = { notebook: notebook?.shelf.of(ctx).top, memories: memoryManager?.shelf.of(ctx).top }
    return (await read<Recalled>({ op: 'recall', query, ...folders })).text
  } catch (thrown) {
    warnOnce([`A run goes without notes, since they could not be recalled: ${describe(thrown)}`])
    return undefined
  }
}
