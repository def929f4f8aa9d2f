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
  StoredInbox,
  StoredSession,
  StoredWaitPage,
  StoreQuery,
  WaitKind,
} from '../generated/protocol.js'
import * as check from '../util/check.js'

/**
 * A store keeps sessions, whose records are opaque text. One that was only acquired does not exist for `read` and
 * `list`. A method that rejects fails its run with 'storage'. `runspool/testing` has the test suite for this contract.
 */
export interface SessionStore {
  /**
   * runspool calls `renew`, and looks for the work of other processes, this often. The default is 500. Keep it under a
   * third of the time for which a lease lasts.
   */
  readonly pollMs?: number
  /**
   * Takes the session, new or not, and gives its number of records, or null if a live holder has it. Requests that were
   * left for an earlier holder are dropped.
   */
  acquire(lease: Lease): Promise<number | null>
  /** Keeps all the leases of one process alive, and hands over, once, the requests that were left for them. */
  renew(leases: Lease[]): Promise<Renewal>
  /** Frees the session if the lease still holds it. A session that was only acquired leaves nothing behind. */
  release(lease: Lease): Promise<void>
  /**
   * Writes the records, the status and the open waits, all or nothing. It writes nothing and gives false unless the
   * lease holds and `expectedSeq` is the log's end.
   */
  append(append: Append): Promise<boolean>
  /** Gives the session with its records past the first `after`. A 'running' one with no live holder is 'crashed'. */
  read(sessionId: string, after: number): Promise<StoredSession | null>
  /** Lists sessions in the byte order of their ids. */
  list(query: StoreQuery): Promise<SessionPage>
  /** Lists the `data` of open waits, oldest first. */
  pending(query: StoreQuery): Promise<StoredWaitPage>
  /** Leaves a request to cancel or steer for the session's holder. Gives false if nobody holds the session. */
  request(sessionId: string, request: string): Promise<boolean>
  /** Removes the session with all that it has, and so frees it. Gives false unless the lease holds. */
  delete(lease: Lease): Promise<boolean>

  /**
   * Adds an item to a session's inbox so that it outlasts a power cut. It needs no lease, and makes an 'idle' session
   * with no records if there is none.
   *
   * This method and the four after it are optional, and `send`, `work`, `prune` and the newer filters need them all. A
   * store that has them honours every field of `Append`, `StoredWait` and `StoreQuery`. Times are by the store's clock.
   */
  addToInbox?(item: NewInboxItem): Promise<Admission>
  /** Gives the first `limitPerTopic` items of each topic, by due time and then in the order added. */
  readInbox?(sessionId: string, limitPerTopic: number): Promise<StoredInbox>
  /** Removes an item so that it stays removed after a power cut. Gives false if there is no such item. */
  removeFromInbox?(sessionId: string, id: string): Promise<boolean>
  /**
   * Takes the agent's due sessions that have no live holder, those due longest first, as `acquire` would. Each gains a
   * try, and stays due until its schedule is replaced. `Schedule` says when a session is due.
   */
  claimDue?(claim: Claim): Promise<Claimed>
  /**
   * Deletes sessions that succeeded, failed or were stopped by a cancel, and counts them. It spares any that is held
   * or has a due time.
   */
  deleteFinished?(query: FinishedQuery): Promise<number>
}

const { count, string } = check
const all = (fields: Record<string, check.Check>, optional: Record<string, check.Check> = {}): check.Check =>
  check.having({ ...fields, ...optional }, Object.keys(fields))
const strings = check.arrayOf(string)

/** @internal */
export const STATUSES = ['idle', 'running', 'crashed', 'failed', 'succeeded', 'waiting_for_user', 'interrupted']
/** @internal */
export const WAIT_KINDS = Object.keys({
  interrupt: 0,
  approval: 0,
  review: 0,
  question: 0,
  tool_in_doubt: 0,
  timer: 0,
  signal: 0,
  client_tool: 0,
  elicitation: 0,
} satisfies Record<WaitKind, 0>)
/** @internal */
export const sessionStatus: check.Check = check.oneOf(...STATUSES)
const lease = all({ sessionId: string, token: string })
const waits = check.optional(check.arrayOf(all({ id: string, since: count, data: string }, { kind: string })))
const append = all(
  {
    lease,
    expectedSeq: count,
    records: strings,
    status: sessionStatus,
    waits: (value, name) => value === null || waits(value, name),
    durable: check.boolean,
  },
  {
    agentName: string,
    stoppedBy: check.oneOf('cancel', 'shutdown'),
    schedule: all({ claimable: check.boolean, topics: strings, tries: count }, { dueAt: count }),
    taken: strings,
    requestIds: check.arrayOf(all({ id: string, takenBy: string })),
    freedRequestIds: strings,
  },
)
/** @internal */
export const sessionOrder: check.Check = check.oneOf('id', 'recent')
const query = all(
  { prefix: string, limit: count },
  {
    cursor: string,
    status: sessionStatus,
    agentName: string,
    updatedAfter: count,
    updatedBefore: count,
    order: sessionOrder,
    kinds: strings,
    topics: strings,
  },
)
const item = all(
  { sessionId: string, agentName: string, id: string, topic: string, data: string },
  { dueAt: count, requestId: string, onlyIfFree: check.boolean },
)
const claim = all(
  { agentName: string, tokens: strings, deadlines: check.arrayOf(all({ kind: string, afterMs: count })) },
  { crashedTryLimit: count, sessionId: string },
)

const REQUIRED = {
  acquire: { lease },
  renew: { leases: check.arrayOf(lease) },
  release: { lease },
  append: { append },
  read: { sessionId: string, after: count },
  list: { query },
  pending: { query },
  request: { sessionId: string, request: string },
  delete: { lease },
}
const OPTIONAL = {
  addToInbox: { item },
  readInbox: { sessionId: string, limitPerTopic: count },
  removeFromInbox: { sessionId: string, id: string },
  claimDue: { claim },
  deleteFinished: { query: all({ updatedBefore: count, prefix: string, limit: count, unlessTopics: strings }) },
}
const PARAMETERS = { ...REQUIRED, ...OPTIONAL } satisfies Record<
  Exclude<keyof SessionStore, 'pollMs'>,
  Record<string, check.Check>
>

/** @internal */
export const STORE_METHODS = Object.keys(REQUIRED) as (keyof typeof REQUIRED)[]
/** @internal */
export const OPTIONAL_STORE_METHODS = Object.keys(OPTIONAL) as (keyof typeof OPTIONAL)[]

/** @internal Names the optional methods that the store does not have. */
export function lacking(store: SessionStore): string[] {
  return OPTIONAL_STORE_METHODS.filter((method) => typeof store[method] !== 'function')
}

/** @internal A store with only some of the optional methods counts as one of the first release, as it does in the core. */
export function hasInbox(store: SessionStore): boolean {
  return lacking(store).length === 0
}

/** @internal Checks what a method of one of this package's stores is given. */
export function checkStoreCall(method: keyof typeof PARAMETERS, ...args: unknown[]): void {
  for (const [at, [name, test]] of Object.entries(PARAMETERS[method]).entries()) test(args[at], name)
}

const storeMethods = check.having(
  { pollMs: check.positive, ...Object.fromEntries(STORE_METHODS.map((method) => [method, check.func])) },
  STORE_METHODS,
)

/** @internal */
export const sessionStore: check.Check = (value, name) => {
  if (typeof value === 'string') {
    throw check.invalid(`${name} must be a store, but it is a string. Pass new SqliteStore(path), or a PostgresStore.`)
  }
  storeMethods(value, name)
}
