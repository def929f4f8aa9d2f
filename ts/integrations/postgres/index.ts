import type { Loose } from '../../contracts/messages.js'
import type { SessionStore } from '../../contracts/session-store.js'
import { checkStoreCall } from '../../contracts/session-store.js'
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
} from '../../generated/protocol.js'
import { boolean, filled, func, having, invalid, is, positive, shape } from '../../util/check.js'
import { Database, openPool, type PostgresPool } from './database.js'
import { isText, Reader } from './reads.js'
import { checkMigrated, migrate, VERSION, versionToRead } from './schema.js'

export type { PostgresPool }

/** Where the store is, and how its leases are timed. */
export type PostgresStoreOptions = (
  | {
      /** The store uses this pool of yours. It stays yours to end, and to listen to for 'error'. */
      pool: PostgresPool
      connectionString?: undefined
    }
  | {
      /** The store opens a pool of its own on this postgres:// URL. That needs the package `pg`. */
      connectionString: string
      pool?: undefined
    }
) & {
  /** The store makes this schema and keeps it for itself. The default is 'runspool'. */
  schema?: string
  /** A process that died or froze keeps its sessions this long, by the database's clock. The default is 30,000. */
  leaseMs?: number
  /** The store renews leases and looks for others' work this often: 500 by default, at most a third of `leaseMs`. */
  pollMs?: number
  /** With false, the store makes and migrates nothing: a missing schema is an error, and so is a write to an older one. */
  create?: boolean
}

const checkOptions = shape({
  pool: having({ query: func }, ['query']),
  connectionString: filled,
  // PostgreSQL would cut a longer name short.
  schema: is(
    'a name of 1 to 63 bytes',
    (name) => typeof name === 'string' && /^[^\0]+$/.test(name) && Buffer.byteLength(name) <= 63,
  ),
  leaseMs: positive,
  pollMs: positive,
  create: boolean,
})

/**
 * Keeps sessions in PostgreSQL, for any number of processes and machines. It makes its schema on first use, and
 * migrates an older one on its first write; after that its role only needs to read and write the tables. It holds no
 * connection between operations and leaves no state on one, so it works behind a pooler in transaction mode.
 *
 * A page of open waits takes the same time at any size if its prefix is empty, matches few waits, or ends at one of the
 * id's first three separators (`/ : . _ - | # @`), as "acme/" and "tenant:42:" do.
 */
export class PostgresStore implements SessionStore {
  readonly pollMs: number
  readonly #database: Database
  readonly #lease: string
  readonly #creates: boolean
  readonly #endPool?: () => Promise<void>
  readonly #working = new Set<Promise<unknown>>()
  #migrated?: Promise<void>
  #version = 0
  #closed?: Promise<void>
  #swept = false

  constructor(options: Loose<PostgresStoreOptions>) {
    checkOptions(options, 'options')
    if ((options.pool === undefined) === (options.connectionString === undefined)) {
      throw invalid('PostgresStore needs one of options.pool and options.connectionString, and not both.')
    }
    const { schema = 'runspool', leaseMs = 30_000, pollMs = Math.min(500, Math.ceil(leaseMs / 3)) } = options
    if (pollMs > Math.ceil(leaseMs / 3)) {
      throw invalid('options.pollMs must be at most a third of options.leaseMs, or leases would lapse while in use.')
    }
    this.pollMs = pollMs
    this.#creates = options.create ?? true
    this.#lease = `${leaseMs / 1000} seconds`
    if (options.pool) {
      this.#database = new Database(options.pool, schema)
    } else {
      const pool = openPool(options.connectionString)
      this.#database = new Database(pool, schema)
      this.#endPool = () => pool.end()
    }
  }

  async acquire(lease: Lease): Promise<number | null> {
    checkStoreCall('acquire', lease)
    const { sessionId, token } = lease
    const seq = await this.#write(async () => {
      if (!this.#swept) {
        this.#swept = true
        await this.#call('sweep', [])
      }
      return this.#call<string | null>('acquire', [sessionId, token, this.#lease])
    })
    return seq === null ? null : Number(seq)
  }

  async renew(leases: Lease[]): Promise<Renewal> {
    checkStoreCall('renew', leases)
    const rows = await this.#write((database) =>
      database.query<{ holder: string; request: string | null }>(
        `SELECT holder, request FROM ${database.schema}.renew($1, $2, $3) ORDER BY place`,
        [leases.map((lease) => lease.sessionId), leases.map((lease) => lease.token), this.#lease],
      ),
    )
    const renewal: Renewal = { lost: [], requests: [] }
    for (const { holder: token, request } of rows) {
      if (request === null) renewal.lost.push(token)
      else renewal.requests.push({ token, request })
    }
    return renewal
  }

  async release(lease: Lease): Promise<void> {
    checkStoreCall('release', lease)
    const { sessionId, token } = lease
    await this.#write(() => this.#call('release', [sessionId, token]))
  }

  async append(append: Append): Promise<boolean> {
    checkStoreCall('append', append)
    const { lease, expectedSeq, records, status, waits, durable, schedule, requestIds } = append
    const values = [
      [lease.sessionId, lease.token, this.#lease, expectedSeq, records, status, durable],
      [waits?.map(({ id }) => Buffer.from(id)), waits?.map(({ since }) => since), waits?.map(({ data }) => data)],
      [waits?.map(({ kind }) => kind ?? ''), append.agentName, append.stoppedBy],
      [schedule?.claimable, schedule?.dueAt, schedule?.topics, schedule?.tries],
      [append.taken, requestIds?.map(({ id }) => id), requestIds?.map(({ takenBy }) => takenBy)],
      [append.freedRequestIds],
    ]
    return this.#write(() => this.#call('write', values.flat()))
  }

  async read(sessionId: string, after: number): Promise<StoredSession | null> {
    checkStoreCall('read', sessionId, after)
    return this.#read((reader) => reader.read(sessionId, after))
  }

  async list(query: StoreQuery): Promise<SessionPage> {
    checkStoreCall('list', query)
    return this.#read((reader) => reader.list(query))
  }

  async pending(query: StoreQuery): Promise<StoredWaitPage> {
    checkStoreCall('pending', query)
    return this.#read((reader) => reader.pending(query))
  }

  async request(sessionId: string, request: string): Promise<boolean> {
    checkStoreCall('request', sessionId, request)
    return this.#write(() => this.#call('request', [sessionId, request]))
  }

  async delete(lease: Lease): Promise<boolean> {
    checkStoreCall('delete', lease)
    const { sessionId, token } = lease
    return this.#write(() => this.#call('remove', [sessionId, token]))
  }

  async addToInbox(item: NewInboxItem): Promise<Admission> {
    checkStoreCall('addToInbox', item)
    const { sessionId, agentName, id, topic, dueAt, data, requestId, onlyIfFree = false } = item
    const values = [sessionId, agentName, id, topic, dueAt, data, requestId, onlyIfFree]
    return this.#write(() => this.#callForJson('add_to_inbox', values))
  }

  async readInbox(sessionId: string, limitPerTopic: number): Promise<StoredInbox> {
    checkStoreCall('readInbox', sessionId, limitPerTopic)
    return this.#read((reader) => reader.inbox(sessionId, limitPerTopic))
  }

  async removeFromInbox(sessionId: string, id: string): Promise<boolean> {
    checkStoreCall('removeFromInbox', sessionId, id)
    return isText(sessionId + id) && this.#write(() => this.#call<boolean>('remove_from_inbox', [sessionId, id]))
  }

  async claimDue(claim: Claim): Promise<Claimed> {
    checkStoreCall('claimDue', claim)
    const { agentName, tokens, crashedTryLimit, deadlines, sessionId } = claim
    const columns = [deadlines.map(({ kind }) => kind), deadlines.map(({ afterMs }) => afterMs)]
    return this.#write(() =>
      this.#callForJson('claim_due', [agentName, tokens, this.#lease, crashedTryLimit, ...columns, sessionId]),
    )
  }

  async deleteFinished(query: FinishedQuery): Promise<number> {
    checkStoreCall('deleteFinished', query)
    const { updatedBefore, prefix, limit, unlessTopics } = query
    if (!isText(prefix)) return 0
    return Number(await this.#write(() => this.#call('delete_finished', [updatedBefore, prefix, limit, unlessTopics])))
  }

  /** Finishes the operations under way, then ends the pool if it is the store's own. Later operations fail. */
  close(): Promise<void> {
    this.#closed ??= Promise.allSettled(this.#working).then(() => this.#endPool?.())
    return this.#closed
  }

  #write<T>(operation: (database: Database) => Promise<T>): Promise<T> {
    return this.#track(async () => {
      this.#migrated ??= (this.#creates ? migrate : checkMigrated)(this.#database).catch((error: unknown) => {
        // The server may only have been starting: the next operation tries again.
        this.#migrated = undefined
        throw error
      })
      await this.#migrated
      this.#version = VERSION
      return operation(this.#database)
    })
  }

  /** A reader leaves an older schema as it is, since the release that made it may still be at work there. */
  #read<T>(operation: (reader: Reader) => Promise<T>): Promise<T> {
    return this.#track(async () => {
      // Another process may migrate an older schema at any time, so a read of one counts only if it is still that after.
      for (let version = await this.#currentVersion(); ; version = this.#version) {
        const read = operation(new Reader(this.#database, version))
        await Promise.allSettled([read])
        if ((await this.#currentVersion()) === version) return read
      }
    })
  }

  async #currentVersion(): Promise<number> {
    const found = this.#version < VERSION ? await versionToRead(this.#database, this.#creates) : VERSION
    this.#version = Math.max(this.#version, found)
    return this.#version
  }

  async #track<T>(operation: () => Promise<T>): Promise<T> {
    if (this.#closed) throw this.#database.error('it is closed', 'Close a store only after the agents that use it.')
    const work = operation()
    this.#working.add(work)
    try {
      return await work
    } finally {
      this.#working.delete(work)
    }
  }

  /** Calls one of the schema's functions. */
  async #call<T>(name: string, values: unknown[], cast = ''): Promise<T> {
    const parameters = values.map((_, at) => `$${at + 1}`).join(', ')
    const sql = `SELECT ${this.#database.schema}.${name}(${parameters})${cast} AS result`
    const [row] = await this.#database.query<{ result: T }>(sql, values)
    return row?.result as T
  }

  /** The result comes as text, since an app may have changed how its pool parses JSON. */
  async #callForJson<T>(name: string, values: unknown[]): Promise<T> {
    return JSON.parse(await this.#call(name, values, '::text'))
  }
}
