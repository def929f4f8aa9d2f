// A store of the first release is read as it is, and migrated by its first write.
import assert from 'node:assert/strict'
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import pg from 'pg'
import { Agent, SqliteStore } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { SESSIONS, stageFor } from '../support/formats/sessions.mjs'
import { ROOT, tempDir } from '../support/index.mjs'
import { skip, startPostgres } from '../support/postgres.mjs'

const FIXTURES = join(ROOT, '__test__', 'fixtures', 'v1')
const idsOf = ({ sessions }) => sessions.map(({ id }) => id)

/** Asks all that a reader can, with the filters that version 1 has no columns for. */
async function readAll(store) {
  const { sessions } = new Agent({ store })
  return {
    all: await sessions.list(),
    ofAgent: await sessions.list({ agentName: 'agent', limit: 5 }),
    ofOther: await sessions.list({ agentName: 'other' }),
    recent: await sessions.list({ order: 'recent', updatedAfter: new Date(1), limit: 5 }),
    approvals: await sessions.pending({ kinds: ['approval'], agentName: 'agent' }),
    nested: await sessions.pending({ prefix: 'nested/' }),
    stored: await store.pending({ prefix: '', limit: 100 }),
    one: await sessions.get('waiting/approval'),
    queued: await sessions.queued('waiting/approval'),
  }
}

async function check(t, open, version) {
  const reader = open({ create: false })
  const before = await readAll(reader)
  assert.deepEqual(await readAll(open()), before)
  assert.equal(await version(), 1)
  assert.deepEqual(
    [before.one.agentName, before.ofOther.sessions, before.approvals.waits.length > 1],
    ['agent', [], true],
  )

  const store = open()
  const claim = (agentName) =>
    store.claimDue({ agentName, tokens: before.all.sessions.map((_, at) => `${at}`), deadlines: [] })
  assert.deepEqual([(await claim('other')).sessions, await version()], [[], 2])
  // Only the migration works out when each session is due.
  const withoutDueTimes = JSON.stringify(await readAll(reader), (key, value) => (key === 'dueAt' ? undefined : value))
  assert.deepEqual(JSON.parse(withoutDueTimes), before)

  const crashed = idsOf(before.all).filter((id) => SESSIONS[id].status === 'crashed')
  const claimed = (await claim('agent')).sessions
  assert.ok(crashed.length > 0)
  assert.deepEqual(
    claimed
      .filter((it) => it.crashed)
      .map(({ lease }) => lease.sessionId)
      .sort(),
    crashed,
  )
  assert.ok(claimed.every(({ lease }) => SESSIONS[lease.sessionId].status !== 'interrupted'))

  // The others stay held, since each session needs an agent of its own.
  const id = crashed.find((id) => !SESSIONS[id].waits)
  await store.release(claimed.find(({ lease }) => lease.sessionId === id).lease)
  const agent = await SESSIONS[id].agent(stageFor(t, id, store))
  agent.work()
  assert.equal((await agent.sessions.result(id).finally(() => agent.close())).answer, SESSIONS[id].answer)
}

test('SQLite', async (t) => {
  const path = join(tempDir(), 'sessions.sqlite')
  cpSync(join(FIXTURES, 'sessions.sqlite'), path)
  const open = (options) => {
    const store = new SqliteStore(path, options)
    t.after(() => store.close())
    return store
  }
  // The file's header has the version at byte 60, until the write-ahead log has a later one.
  const version = async () => (readFileSync(`${path}-wal`).length > 0 ? 2 : readFileSync(path).readInt32BE(60))
  await check(t, open, version)
})

test('PostgreSQL', { skip }, async (t) => {
  const cluster = await startPostgres()
  const pool = new pg.Pool({ connectionString: cluster.url }).on('error', () => {})
  const app = new pg.Pool({ connectionString: cluster.url.replace(/\/\/.*@/, '//app:app@') }).on('error', () => {})
  t.after(() => Promise.all([pool.end(), app.end()]).finally(cluster.close))
  await pool.query(readFileSync(join(FIXTURES, 'postgres.sql'), 'utf8'))
  await pool.query(`CREATE ROLE app LOGIN PASSWORD 'app'; GRANT USAGE ON SCHEMA runspool TO app;
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA runspool TO app`)
  const version = async () => (await pool.query('SELECT max(version) FROM runspool.runspool_migrations')).rows[0].max
  const lease = { sessionId: 'old', token: 't' }
  await assert.rejects(new PostgresStore({ pool, create: false }).acquire(lease), { message: /older schema version 1/ })
  await check(t, (options) => new PostgresStore({ pool, ...options }), version)

  await t.test('a role that could use the tables can use the new ones', async () => {
    await new Agent({ store: new PostgresStore({ pool: app }) }).send('hi', { requestId: 'r' })
  })

  await t.test('what a process of the first release writes afterwards is found too', async () => {
    const context = { agentName: 'ø "old"', metadata: { text: '\0' } }
    const record = JSON.stringify({
      v: 1,
      at: 1,
      entry: { run_started: { run_id: 'r', context, limits: {}, answers: false } },
    })
    await app.query(`SELECT runspool.acquire('old', 't', '1 minute')`)
    await app.query(`SELECT runspool.append('old', 't', '1 minute', 0, $1, 'running', false, NULL, NULL, NULL)`, [
      [record],
    ])
    await app.query(`SELECT runspool.release('old', 't')`)
    const claim = { agentName: context.agentName, tokens: ['t'], deadlines: [] }
    assert.deepEqual((await new PostgresStore({ pool }).claimDue(claim)).sessions, [
      { lease, seq: 1, tries: 1, crashed: true },
    ])
  })
})

test('a read of PostgreSQL gives the new state, at whatever point of it another process migrates', {
  skip,
}, async (t) => {
  const cluster = await startPostgres()
  const pool = new pg.Pool({ connectionString: cluster.url }).on('error', () => {})
  t.after(() => pool.end().finally(cluster.close))
  const sessionId = 'waiting/approval'
  const item = { sessionId, agentName: 'agent', id: 'item', topic: 'input', data: '{}' }
  const reads = [
    (store) => store.read(sessionId, 0),
    (store) => store.readInbox(sessionId, 1).then(({ items }) => items),
    (store) => store.list({ prefix: '', limit: 5, agentName: 'agent' }),
    (store) => store.pending({ prefix: '', limit: 5, kinds: ['approval'] }),
  ]
  for (const read of reads) {
    for (let point = 1; ; point++) {
      await pool.query('DROP SCHEMA IF EXISTS runspool CASCADE')
      await pool.query(readFileSync(join(FIXTURES, 'postgres.sql'), 'utf8'))
      const other = new PostgresStore({ pool })
      let queries = 0
      async function query(...args) {
        if (++queries === point) await other.addToInbox(item)
        return pool.query(...args)
      }
      const found = await read(new PostgresStore({ pool: { query } }))
      if (queries < point) break
      assert.deepEqual(found, await read(other), `before query ${point}`)
    }
  }
})
