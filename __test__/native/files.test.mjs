// What file systems do differently: odd and long paths, and on Windows files in use and second names.
import assert from 'node:assert/strict'
import { execSync } from 'node:child_process'
import { closeSync, existsSync, mkdirSync, openSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { Agent, MemoryManager, SqliteStore, TraceLogger } from 'runspool'
import { scripted } from 'runspool/testing'
import { calling, echo } from '../support/cast.mjs'
import { tempDir } from '../support/index.mjs'

const memory = (content) => ({ name: 'units', description: '', content })

function opened(t, path) {
  const store = new SqliteStore(path)
  t.after(() => store.close())
  return store
}

for (const [what, parts] of Object.entries({
  'spaces and other scripts': ['Zoë 数据 #1 100%'],
  'more than 260 characters': ['a', 'b', 'c'].map((letter) => letter.repeat(90)),
})) {
  test(`a store, its backup, a trace and a memory work in a path with ${what}`, async (t) => {
    const dir = join(tempDir(), ...parts)
    const [store, hooks] = [opened(t, join(dir, 'agent.db')), new TraceLogger({ outputDir: dir })]
    await new Agent({ llm: scripted(['Done']), store, hooks }).run('Go', { sessionId: 'con' })
    assert.ok(existsSync(await hooks.flush()))
    // The second replaces the first.
    for (let round = 0; round < 2; round++) await store.backup(join(dir, 'copy.db'))
    assert.equal((await new Agent({ store: opened(t, join(dir, 'copy.db')) }).sessions.get('con')).status, 'succeeded')

    const memories = new MemoryManager(dir)
    for (const content of ['Miles', 'Metres']) await memories.add(memory(content))
    assert.deepEqual(await memories.get('units'), memory('Metres'))
  })
}

describe('on Windows', { skip: process.platform !== 'win32' && 'needs Windows' }, () => {
  /** This is libuv's flag for sharing a file with nobody. */
  const UV_FS_O_EXLOCK = 0x10000000

  /** Keeps the file to itself for a moment, as a virus scanner does. */
  function scan(path) {
    const file = openSync(path, UV_FS_O_EXLOCK)
    setTimeout(() => closeSync(file), 300)
  }

  test('a file that another program has open for a moment is still read, replaced and removed', async (t) => {
    const dir = tempDir()
    const memories = new MemoryManager(dir)
    await memories.add(memory('Miles'))
    scan(join(dir, 'units.md'))
    await memories.add(memory('Metres'))
    scan(join(dir, 'units.md'))
    assert.deepEqual(await memories.get('units'), memory('Metres'))
    scan(join(dir, 'units.md'))
    assert.equal(await memories.remove('units'), true)

    const [store, hooks] = [opened(t, join(dir, 'agent.db')), new TraceLogger({ outputDir: dir })]
    await new Agent({ llm: scripted(['Done']), store, hooks }).run('Go')
    scan(await hooks.flush())
    await hooks.flush()
    await store.backup(join(dir, 'copy.db'))
    scan(join(dir, 'copy.db'))
    await store.backup(join(dir, 'copy.db'))
  })

  test("a skill's hidden file is not read by its short name", async (t) => {
    const dir = join(tempDir(), 'tax')
    mkdirSync(dir)
    writeFileSync(join(dir, 'SKILL.md'), '---\nname: tax\ndescription: For tax\n---\nDo tax.\n')
    writeFileSync(join(dir, '.env'), 'PRIVATE')
    const [file] = /\S*ENV~\S+/.exec(execSync('dir /x /a', { cwd: dir, encoding: 'utf8' })) ?? []
    if (!file) return t.skip('this volume has no short names')
    assert.ok(existsSync(join(dir, file)))
    const llm = scripted([calling(['load_skill', { name: 'tax', file }]), echo])
    assert.match((await new Agent({ llm, skillsDir: dir }).run('Go')).answer, /has no such file/)
  })
})
