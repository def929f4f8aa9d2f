// What each release stored must open whole, and go on. scripts/fixtures.mjs wrote the fixtures.
import assert from 'node:assert/strict'
import { cpSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import pg from 'pg'
import { Agent, SqliteStore } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { scripted } from 'runspool/testing'
import { contentOfNotes, contentOfStore, openNotes, TENANT } from '../support/formats/content.mjs'
import { SESSIONS, stageFor } from '../support/formats/sessions.mjs'
import { ROOT, tempDir } from '../support/index.mjs'
import { skip, startPostgres } from '../support/postgres.mjs'

const FIXTURES = join(ROOT, '__test__', 'fixtures')
const VERSIONS = readdirSync(FIXTURES).filter((name) => /^v\d/.test(name))
const read = (...path) => readFileSync(join(FIXTURES, ...path), 'utf8')

/** `actual` without the fields that a later release has added. */
function asKnownTo(expected, actual) {
  if (![expected, actual].every((it) => typeof it === 'object' && it !== null)) return actual
  if (Array.isArray(actual)) return actual.map((item, at) => asKnownTo(expected[at], item))
  return Object.fromEntries(Object.keys(expected).map((key) => [key, asKnownTo(expected[key], actual[key])]))
}

function assertWhole(actual, expected) {
  for (const key of Object.keys(expected)) {
    assert.deepEqual({ [key]: asKnownTo(expected[key], actual[key]) }, { [key]: expected[key] })
  }
}

function copyOf(version) {
  const dir = tempDir()
  cpSync(join(FIXTURES, version), dir, { recursive: true })
  return dir
}

async function checkStore(t, store, expected) {
  await t.test('reads as it did', async () => assertWhole(await contentOfStore(store), expected))

  for (const { id } of expected.list) {
    const { status = 'waiting_for_user', waits = [], input, decision, ran = [], answer } = SESSIONS[id]
    await t.test(`${id} goes on`, async (t) => {
      const stage = stageFor(t, id, store)
      const agent = await SESSIONS[id].agent(stage)
      const info = await agent.sessions.get(id)
      assert.deepEqual([info.status, info.pending.map(({ kind }) => kind)], [status, waits])

      const decisions = decision && Object.fromEntries(info.pending.map((wait) => [wait.id, decision]))
      const result = await (input ? agent.run(input) : agent.resume(id, { decisions }))
      assert.deepEqual([result.status, result.answer, stage.ran], ['succeeded', answer, ran])
      const before = expected[`${id} trajectory`]
      assertWhole({ before: (await agent.sessions.trajectory(id)).slice(0, before.length) }, { before })
    })
  }

  await t.test('takes a new session, and has no wait left', async () => {
    const agent = new Agent({ llm: scripted(['Hello']), store })
    const { sessionId } = await agent.run('Hi')
    assert.equal((await agent.sessions.messages(sessionId)).length, 2)
    assert.deepEqual((await agent.sessions.pending()).waits, [])
  })
}

for (const version of VERSIONS) {
  test(`${version}: the SQLite store`, async (t) => {
    const store = new SqliteStore(join(copyOf(version), 'sessions.sqlite'))
    await checkStore(t, store, JSON.parse(read(version, 'sqlite.json'))).finally(() => store.close())
  })

  test(`${version}: the PostgreSQL dump`, { skip }, async (t) => {
    const { url: connectionString, close } = await startPostgres()
    t.after(close)
    const pool = new pg.Pool({ connectionString })
    await pool.query(read(version, 'postgres.sql')).finally(() => pool.end())
    const store = new PostgresStore({ connectionString })
    await checkStore(t, store, JSON.parse(read(version, 'postgres.json'))).finally(() => store.close())
  })

  test(`${version}: the notebook and the memories read as they did, are recalled, and take changes`, async () => {
    const notes = openNotes(copyOf(version))
    const expected = JSON.parse(read(version, 'notes.json'))
    assertWhole(await contentOfNotes(notes), expected)

    const llm = scripted(['No'])
    await new Agent({ llm, ...notes }).run('May I deploy on a Friday?')
    for (const advice of [/Wait for Monday/, /Never on Fridays/]) assert.match(JSON.stringify(llm.requests), advice)

    const [{ id, count, ...mistake }] = expected["tenant's notebook"]
    await notes.notebook.forScope(TENANT).add(mistake)
    expected["tenant's notebook"][0].count++
    for (const memory of expected.memories) await notes.memoryManager.add(Object.assign(memory, { content: 'New' }))
    assertWhole(await contentOfNotes(notes), expected)
  })
}

test('the fixtures hold every kind of record and of wait that this release writes', () => {
  const variantsOf = (name) => {
    const protocol = join(ROOT, 'src', 'protocol')
    const source = readdirSync(protocol, { recursive: true })
      .filter((file) => file.endsWith('.rs'))
      .map((file) => readFileSync(join(protocol, file), 'utf8'))
      .join('')
    const [body] = new RegExp(`^pub enum ${name} \\{.*?^\\}`, 'ms').exec(source)
    return body.match(/(?<=^ {4})[A-Z]\w+/gm).map((it) => it.replace(/\B[A-Z]/g, '_$&').toLowerCase())
  }
  for (const file of ['sessions.sqlite', 'postgres.sql']) {
    const stored = VERSIONS.map((version) => read(version, file)).join('')
    const missing = (name, pattern) =>
      variantsOf(name).filter((kind) => !new RegExp(`${pattern}"${kind}"`).test(stored))
    const kinds = [
      ...missing('Entry', '"entry":\\{?'),
      ...missing('WaitKind', '"kind":'),
      ...missing('Source', '"source":'),
      ...missing('Closing', '"outcome":'),
      ...missing('Recovery', '"recovery":'),
      ...missing('UserCode', '"code":'),
      ...missing('RunSource', '"source":'),
      ...missing('InputOutcome', '"outcome":\\{?'),
      ...missing('BufferChange', '"buffered":\\{?'),
      ...missing('Sent', '\\{'),
      ...['snapshot', 'packed', 'by'].filter((field) => !stored.includes(`"${field}":`)),
    ]
    assert.deepEqual(kinds, [], `No ${file} has ${kinds.join(', ')}. See docs/compatibility.md for adding fixtures.`)
  }
})

test('the fixtures name no path of the machine that wrote them', () => {
  for (const path of readdirSync(FIXTURES, { recursive: true })) {
    if (statSync(join(FIXTURES, path)).isFile())
      assert.doesNotMatch(read(path), /\/(tmp|home|root|usr|var|Users)\/|file:\/\//, path)
  }
})
