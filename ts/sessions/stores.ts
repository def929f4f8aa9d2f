import { resolve } from 'node:path'
import type { Loose } from '../contracts/messages.js'
import { checkStoreCall, OPTIONAL_STORE_METHODS, type SessionStore, STORE_METHODS } from '../contracts/session-store.js'
import type {
  Admission,
  Append,
  Claim,
  Claimed,
  FinishedQuery,
  Lease,
  NewInboxItem,
  Renewal,
  SessionPage,
  StoreCall,
  StoredInbox,
  StoredSession,
  StoredWaitPage,
  StoreQuery,
} from '../generated/protocol.js'
import { addon, type NativeStore } from '../runtime/native/addon.js'
import { host, job } from '../runtime/native/dispatcher.js'
import { bridgeTo } from '../runtime/native/store-bridge.js'
import * as check from '../util/check.js'
import { callerJson } from '../util/json.js'

const DEFAULT_MAX_SESSIONS = 1000
const DEFAULT_LEASE_MS = 30_000

/** A store that is written in Rust. Agents reach it directly; its methods are for wrapping it and for testing it. */
export class BuiltinStore implements SessionStore {
  readonly #native: NativeStore

  /** @internal */
  constructor(native: NativeStore) {
    this.#native = native
  }

  /** @internal */
  get native(): NativeStore {
    return this.#native
  }

  acquire(lease: Lease): Promise<number | null> {
    return this.#call({ method: 'acquire', args: [lease] })
  }

  renew(leases: Lease[]): Promise<Renewal> {
    return this.#call({ method: 'renew', args: [leases] })
  }

  async release(lease: Lease): Promise<void> {
    await this.#call({ method: 'release', args: [lease] })
  }

  append(append: Append): Promise<boolean> {
    return this.#call({ method: 'append', args: [append] })
  }

  read(sessionId: string, after: number): Promise<StoredSession | null> {
    return this.#call({ method: 'read', args: [sessionId, after] })
  }

  list(query: StoreQuery): Promise<SessionPage> {
    return this.#call({ method: 'list', args: [query] })
  }

  pending(query: StoreQuery): Promise<StoredWaitPage> {
    return this.#call({ method: 'pending', args: [query] })
  }

  request(sessionId: string, request: string): Promise<boolean> {
    return this.#call({ method: 'request', args: [sessionId, request] })
  }

  delete(lease: Lease): Promise<boolean> {
    return this.#call({ method: 'delete', args: [lease] })
  }

  addToInbox(item: NewInboxItem): Promise<Admission> {
    return this.#call({ method: 'addToInbox', args: [item] })
  }

  readInbox(sessionId: string, limitPerTopic: number): Promise<StoredInbox> {
    return this.#call({ method: 'readInbox', args: [sessionId, limitPerTopic] })
  }

  removeFromInbox(sessionId: string, id: string): Promise<boolean> {
    return this.#call({ method: 'removeFromInbox', args: [sessionId, id] })
  }

  claimDue(claim: Claim): Promise<Claimed> {
    return this.#call({ method: 'claimDue', args: [claim] })
  }

  deleteFinished(query: FinishedQuery): Promise<number> {
    return this.#call({ method: 'deleteFinished', args: [query] })
  }

  async #call<T>(call: StoreCall): Promise<T> {
    checkStoreCall(call.method, ...call.args)
    return job((target) => this.#native.call(target, callerJson(call, `The argument of ${call.method}()`)))
  }
}

/**
 * Keeps every named or waiting session, and the latest `maxSessions` (1,000) others. Going on with a dropped one fails
 * with 'session_not_found'. The store warns if the process exits while it holds a wait.
 */
export class MemoryStore extends BuiltinStore {
  constructor(options: Loose<{ maxSessions?: number }> = {}) {
    check.shape({ maxSessions: check.count })(options, 'options')
    super(addon.NativeStore.memory(host(), options.maxSessions ?? DEFAULT_MAX_SESSIONS))
  }
}

/** Processes may share the file. A holder that died is replaced at once, and a frozen one after `leaseMs` (30 s). */
export class SqliteStore extends BuiltinStore {
  /** With `create: false`, a missing file is an error. The file is opened in the background. */
  constructor(path: string, options: Loose<{ leaseMs?: number; create?: boolean }> = {}) {
    check.filled(path, 'path')
    if (path === ':memory:') throw check.invalid('path must name a file. For sessions in memory, use MemoryStore.')
    check.shape({ leaseMs: check.positive, create: check.boolean })(options, 'options')
    super(addon.NativeStore.sqlite(host(), path, options.leaseMs ?? DEFAULT_LEASE_MS, options.create ?? true))
  }

  /**
   * Writes a consistent copy of the store to `path`, while runs work. The copy is one file that opens as a store.
   * It replaces an earlier backup, and refuses any other file and a store that is open.
   */
  async backup(path: string): Promise<void> {
    check.filled(path, 'path')
    await job((target) => this.native.backup(target, resolve(path)))
  }

  /** Finishes the writes under way and lets go of the file. Runs that still use it fail with 'storage'. */
  close(): void {
    this.native.close()
  }
}

/** @internal Rust reaches its own stores directly, unless a subclass overrides a method. */
export function nativeStoreOf(store: SessionStore): NativeStore {
  const isUnchanged = [...STORE_METHODS, ...OPTIONAL_STORE_METHODS].every(
    (method) => store[method] === BuiltinStore.prototype[method],
  )
  return store instanceof BuiltinStore && isUnchanged ? store.native : bridgeTo(host(), store)
}
