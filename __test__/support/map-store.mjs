import { AgentError } from 'runspool'

const byBytes = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))

/** A SessionStore that is wholly JavaScript. Its leases never lapse. */
export class MapStore {
  pollMs = 10
  #sessions = new Map()
  #holders = new Map()

  async acquire({ sessionId, token }) {
    if (this.#holders.has(sessionId)) return null
    this.#holders.set(sessionId, { token, requests: [] })
    return this.#seq(sessionId)
  }

  async renew(leases) {
    const take = ({ sessionId, token }) =>
      this.#holders
        .get(sessionId)
        .requests.splice(0)
        .map((request) => ({ token, request }))
    return {
      lost: leases.filter((lease) => !this.#holds(lease)).map(({ token }) => token),
      requests: leases.filter((lease) => this.#holds(lease)).flatMap(take),
    }
  }

  async release(lease) {
    if (this.#holds(lease)) this.#holders.delete(lease.sessionId)
  }

  async append({ lease, expectedSeq, records, status, waits }) {
    if (!this.#holds(lease) || this.#seq(lease.sessionId) !== expectedSeq) return false
    const old = this.#sessions.get(lease.sessionId) ?? { records: [], waits: [] }
    const session = { records: old.records.concat(records), status, waits: waits ?? old.waits, updatedAt: Date.now() }
    this.#sessions.set(lease.sessionId, session)
    return true
  }

  async read(id, after) {
    const session = this.#sessions.get(id)
    return session ? { info: this.#info(id), seq: this.#seq(id), records: session.records.slice(after) } : null
  }

  async list(query) {
    const infos = this.#ids(query).map((id) => this.#info(id))
    const matching = infos.filter(({ status }) => !query.status || status === query.status)
    const [sessions, cursor] = page(
      query,
      matching.map((info) => [info.id, info]),
    )
    return { sessions, ...cursor }
  }

  async pending(query) {
    const keyed = (id) =>
      this.#sessions.get(id).waits.map((it) => [`${`${it.since}`.padStart(16)} ${id} ${it.id}`, it.data])
    const [waits, cursor] = page(query, this.#ids(query).flatMap(keyed))
    return { waits, ...cursor }
  }

  async request(id, request) {
    return this.#holders.get(id)?.requests.push(request) !== undefined
  }

  async delete(lease) {
    if (!this.#holds(lease)) return false
    this.#sessions.delete(lease.sessionId)
    return this.#holders.delete(lease.sessionId)
  }

  #holds({ sessionId, token }) {
    return this.#holders.get(sessionId)?.token === token
  }

  #seq(id) {
    return this.#sessions.get(id)?.records.length ?? 0
  }

  #ids({ prefix }) {
    return [...this.#sessions.keys()].filter((id) => id.startsWith(prefix))
  }

  #info(id) {
    const { status, updatedAt } = this.#sessions.get(id)
    return { id, updatedAt, status: status === 'running' && !this.#holders.has(id) ? 'crashed' : status }
  }
}

function page({ limit, cursor }, entries) {
  if (cursor !== undefined && !cursor.startsWith('after:')) throw new AgentError('invalid_argument', 'Bad cursor.')
  const rest = entries.filter(([key]) => cursor === undefined || byBytes(`after:${key}`, cursor) > 0)
  const taken = rest.sort(([a], [b]) => byBytes(a, b)).slice(0, limit)
  return [taken.map(([, value]) => value), rest.length > limit && { cursor: `after:${taken.at(-1)[0]}` }]
}
