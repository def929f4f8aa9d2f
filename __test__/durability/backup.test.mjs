import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import {
  chmodSync,
  copyFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, test } from 'node:test'
import { Agent, SqliteStore } from 'runspool'
import { scripted } from 'runspool/testing'
import { anyTool, runScript, tempDir, unless } from '../support/index.mjs'
import { until } from '../support/processes.mjs'
import { sqlite } from '../support/steering.mjs'

const llm = scripted(({ messages }) => (messages.length > 1 ? 'Done.' : { toolCalls: [{ name: 'work' }] }))
const agentOn = (store, execute) => new Agent({ llm, store, tools: [anyTool('work', execute)] })
const statuses = async (agent) => (await agent.sessions.list()).sessions.map(({ id, status }) => `${id} ${status}`)

function opened(t, path) {
  const store = new SqliteStore(path, { create: false })
  t.after(() => store.close())
  return store
}

/** Opens the store in another process, which closes it again, and gives the ids of the sessions that it saw. */
async function seenElsewhere(path) {
  const source = `
    import { Agent, SqliteStore } from 'runspool'
    const store = new SqliteStore(process.argv[1])
    const { sessions } = await new Agent({ store }).sessions.list()
    store.close()
    console.log(JSON.stringify(sessions.map(({ id }) => id)))`
  return JSON.parse((await runScript(source, { args: [path] })).stdout)
}

describe('an app that touches the files of its open store', () => {
  const onLinux = { skip: process.platform !== 'linux' && 'needs locks that belong to an open file' }
  const touches = {
    copies: (file) => copyFileSync(file, `${file}.copy`),
    reads: (file) => readFileSync(file),
  }
  for (const [verb, touch] of Object.entries(touches)) {
    test(`loses no commit if it ${verb} them`, onLinux, async (t) => {
      const { path, store } = sqlite(t)
      const agent = agentOn(store)
      await agent.run('Go', { sessionId: 'before' })
      for (const suffix of ['', '-wal', '-shm']) touch(path + suffix)
      assert.deepEqual(await seenElsewhere(path), ['before'])

      await agent.run('Go', { sessionId: 'later' })
      assert.deepEqual(await seenElsewhere(path), ['before', 'later'])
    })
  }

  test('leaves one file once two stores of one process have closed, in either order', async (t) => {
    for (const order of ['shift', 'pop']) {
      const { path, store, open } = sqlite(t)
      await agentOn(store).run('Go')
      const stores = [store, open()]
      await agentOn(stores[1]).run('Go')
      while (stores.length > 0) stores[order]().close()
      assert.deepEqual(readdirSync(dirname(path)), ['sessions.db'])
    }
  })

  const displacements = {
    'removes the write-ahead log': (path) => rmSync(`${path}-wal`),
    'removes the database': (path) => rmSync(path),
    'puts another file in its place': (path) => {
      copyFileSync(path, `${path}.new`)
      renameSync(`${path}.new`, path)
    },
  }
  for (const [what, displace] of Object.entries(displacements)) {
    test(`is told, before a tool runs, if it ${what}`, { skip: process.platform === 'win32' }, async (t) => {
      const { path, store } = sqlite(t)
      let effects = 0
      const agent = agentOn(store, () => ++effects)
      await agent.run('Go')
      displace(path)
      await assert.rejects(agent.run('Go'), { code: 'storage', message: /removed or replaced.*backup\(\)/ })
      assert.equal(effects, 1)
    })

    test(`is told if it ${what} before the store's first use`, { skip: process.platform === 'win32' }, async (t) => {
      const { path, store } = sqlite(t)
      // Nothing tells when an unused store has opened its files, but it has long since once another process has read them.
      await until(() => existsSync(`${path}-wal`))
      await seenElsewhere(path)
      displace(path)
      await assert.rejects(agentOn(store).run('Go'), { code: 'storage', message: /removed or replaced/ })
    })
  }
})

describe('SqliteStore.backup', () => {
  test('copies a run at work, which goes on, and which the copy shows as crashed', async (t) => {
    const { store } = sqlite(t)
    const name = process.platform === 'win32' ? "it's a copy#.db" : "it's a copy?.db"
    const copy = join(tempDir(), 'nightly', name)
    await agentOn(store).run('Go', { sessionId: 'done' })
    const { answer } = await agentOn(store, () => store.backup(copy)).run('Go', { sessionId: 'working' })
    assert.equal(answer, 'Done.')
    assert.deepEqual(readdirSync(dirname(copy)), [name])

    const restored = agentOn(opened(t, copy))
    assert.deepEqual(await statuses(restored), ['done succeeded', 'working crashed'])
    assert.deepEqual(await restored.sessions.messages('done'), await agentOn(store).sessions.messages('done'))
    assert.equal((await restored.resume('working', { onInterrupt: 'return' })).pending[0].kind, 'tool_in_doubt')
  })

  const withSqlite3 = { skip: unless(spawnSync('sqlite3', ['-version']).status === 0, 'needs sqlite3') }
  test('gives whole logs while many runs write', withSqlite3, async (t) => {
    const { store } = sqlite(t)
    const agent = agentOn(store)
    const dir = tempDir()
    const copies = []
    const chat = async (user) => {
      for (let turn = 0; turn < 10; turn++) {
        await agent.run('Go', { sessionId: `${user}-${turn}` })
        if (user === 0) await store.backup(copies[copies.push(join(dir, `${turn}.db`)) - 1])
      }
    }
    await Promise.all(Array.from({ length: 8 }, (_, user) => chat(user)))

    const query = 'PRAGMA integrity_check; SELECT sum(seq) = (SELECT count(*) FROM records) FROM sessions'
    for (const copy of copies) assert.equal(String(spawnSync('sqlite3', [copy, query]).stdout), 'ok\n1\n')
  })

  test("replaces an earlier backup, and keeps the store's permissions", async (t) => {
    const { path, store } = sqlite(t)
    const copy = join(tempDir(), 'copy.db')
    await store.backup(copy)
    await agentOn(store).run('Go', { sessionId: 'new' })
    chmodSync(path, 0o600)
    await store.backup(copy)
    assert.equal(statSync(copy).mode, statSync(path).mode)
    assert.deepEqual(await statuses(agentOn(opened(t, copy))), ['new succeeded'])
  })

  test('writes over nothing else', async (t) => {
    const { path, store } = sqlite(t)
    const other = sqlite(t)
    await agentOn(other.store).run('Go', { sessionId: 'kept' })
    const notes = join(tempDir(), 'notes.txt')
    writeFileSync(notes, 'Keep this.')

    const refusals = [
      [path, /is open/],
      [other.path, /is open/],
      [notes, /not a runspool store/],
      [dirname(notes), /folder/],
      ['', /path/],
    ]
    for (const [target, message] of refusals) {
      await assert.rejects(store.backup(target), { code: 'invalid_argument', message })
    }
    await assert.rejects(store.backup(join(notes, 'copy.db')), { code: 'storage', message: /Cannot back/ })
    assert.equal(readFileSync(notes, 'utf8'), 'Keep this.')
    assert.deepEqual(readdirSync(dirname(notes)), ['notes.txt'])
    assert.deepEqual(await statuses(agentOn(other.store)), ['kept succeeded'])

    store.close()
    await assert.rejects(store.backup(`${notes}.db`), { code: 'storage', message: /closed/ })
  })
})
