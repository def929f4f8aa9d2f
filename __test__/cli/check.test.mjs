import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { Agent, SqliteStore } from 'runspool'
import { scripted } from 'runspool/testing'
import { anyTool, ROOT, tempDir } from '../support/index.mjs'

const PAY = `{ name: 'pay', description: '', parameters: {}, execute() {} }`
const ESM = `import { Agent } from 'runspool'\n`
const CJS = `const { Agent } = require('runspool')\n`

/** A project whose store has two sessions that wait to pay, of the agents "agent" and "old". */
async function project() {
  const cwd = tempDir()
  mkdirSync(join(cwd, 'node_modules'))
  symlinkSync(ROOT, join(cwd, 'node_modules', 'runspool'), 'junction')
  const store = new SqliteStore(join(cwd, 'agent.db'))
  for (const name of ['agent', 'old']) {
    const [llm, tools] = [
      scripted([{ toolCalls: [{ name: 'pay' }] }]),
      [anyTool('pay', undefined, { requireApproval: true })],
    ]
    await new Agent({ name, llm, tools, store }).run('Go', { sessionId: `${name}\u001b` })
  }
  store.close()
  const cli = (...args) =>
    new Promise((resolve) => {
      const done = (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr })
      execFile(process.execPath, [join(ROOT, 'dist', 'cli', 'main.js'), 'check', ...args], { cwd }, done)
    })
  const check = (file, source, ...more) => {
    writeFileSync(join(cwd, file), source)
    return cli('agent.db', '--agent', file, ...more)
  }
  return { cwd, cli, check }
}

test('it exits with 1 on a problem, and says whose sessions it passed over', async () => {
  const { check } = await project()
  const source = `${ESM}export default new Agent(); setInterval(() => {}, 1000)`
  const { code, stdout } = await check('a.mjs', source, '--skip', 'old')
  assert.equal(code, 1)
  assert.deepEqual(stdout.split('\n'), [
    'agent\\u001b: The run needs the tool "pay", which this agent lacks. Resume with it in `tools`.',
    'Checked 1 unfinished session of "agent", and found problems in 1.',
    'Skipped 1 unfinished session of "old".',
    '',
  ])
  const { checked, problems, others } = JSON.parse((await check('a.mjs', source, '--json')).stdout)
  assert.deepEqual([checked, problems[0].sessionId, others], [1, 'agent\u001b', { old: 1 }])
  assert.equal((await check('a.mjs', source, '--prefix', 'x')).code, 0)
})

test('a session whose agent is gone fails the check, even one with only an input queued', async () => {
  const { cwd, check } = await project()
  const store = new SqliteStore(join(cwd, 'agent.db'))
  await new Agent({ name: 'mailer', store }).send('Remind me', { at: new Date(Date.now() + 86_400_000) })
  await store.close()
  const source = `${ESM}export default new Agent({ tools: [${PAY}] })`
  const { code, stdout } = await check('a.mjs', source)
  assert.equal(code, 1)
  assert.match(stdout, /^No agent would carry on 1 unfinished session of "old"\. .*--skip/m)
  assert.equal((await check('a.mjs', source, '--json', '--skip', 'old')).code, 1)
  assert.equal((await check('a.mjs', source, '--skip', 'old', '--skip', 'mailer')).code, 0)
})

test('it takes an agent in each way that a module can export one', async () => {
  const { check } = await project()
  const agent = `new Agent({ tools: [${PAY}] })`
  const modules = {
    'named #1.mjs': `${ESM}export const billing = ${agent}; export default billing`,
    'factory.mjs': `${ESM}export default async (store) => new Agent({ store, tools: [${PAY}] })`,
    'resume-tools.mjs': `${ESM}export const agent = new Agent(); export const resumeTools = [${PAY}]`,
    'whole.cjs': `${CJS}module.exports = ${agent}`,
    'fields.cjs': `${CJS}Object.assign(exports, { agent: ${agent} })`,
    'compiled.js': `${CJS}Object.defineProperty(exports, '__esModule', { value: true }); exports.default = () => ${agent}`,
  }
  for (const [file, source] of Object.entries(modules)) {
    const { code, stdout, stderr } = await check(file, source, '--skip', 'old')
    assert.deepEqual([code, stderr], [0, ''], file)
    assert.match(stdout, /^Checked 1 unfinished session of "agent", and found no problem/, file)
  }
  const typed = await check('typed.mts', `${ESM}export const agent: Agent = ${agent}`, '--skip', 'old')
  if (process.features.typescript) assert.equal(typed.code, 0)
  else assert.match(typed.stderr, /cannot run this TypeScript\. Name the compiled file/)
})

test('a wrong file or database is explained', async () => {
  const { cwd, cli, check } = await project()
  assert.equal((await cli('agent.db')).code, 2)
  const failures = [
    [await cli('agent.db', '--agent', 'none.mjs'), /There is no file "none.mjs"/],
    [await cli('agent.db', '--agent', 'agent.db'), /must be a module/],
    [await check('throws.mjs', 'throw new Error("No key")'), /could not be loaded: No key\./],
    [await check('empty.mjs', ''), /exports no Agent/],
    [await check('two.mjs', `${ESM}export const a = new Agent(), b = new Agent()`), /two agents named "agent"/],
    [await cli('none.db', '--agent', 'two.mjs'), /none\.db/],
  ]
  for (const [{ code, stderr }, expected] of failures) {
    assert.match(stderr, expected)
    assert.equal(code, 1)
  }
  assert.ok(!existsSync(join(cwd, 'none.db')))
})

test("it leaves a file of the first release as it was, though the agent's own store is on it", async () => {
  const { cwd, check } = await project()
  const fixture = join(ROOT, '__test__', 'fixtures', 'v1', 'sessions.sqlite')
  cpSync(fixture, join(cwd, 'agent.db'))
  const source = `import { Agent, SqliteStore } from 'runspool'
    export default new Agent({ store: new SqliteStore('agent.db') })`
  assert.match((await check('a.mjs', source)).stdout, /^waiting\/approval: .*"pay"/m)
  const renamed = await check('b.mjs', `${ESM}export default new Agent({ name: 'renamed' })`)
  assert.equal(renamed.code, 1)
  assert.match(renamed.stdout, /^No agent would carry on \d+ unfinished sessions of "agent"/m)
  assert.ok(readFileSync(join(cwd, 'agent.db')).equals(readFileSync(fixture)))
})
