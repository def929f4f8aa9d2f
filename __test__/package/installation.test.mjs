import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { cpSync, readdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { build } from 'rolldown'
import { ROOT, tempDir } from '../support/index.mjs'

const evaluate = (cwd, source) => spawnSync(process.execPath, ['-e', source], { cwd, encoding: 'utf8' })

test('without its peer each integration loads, and says what to install once it is used', () => {
  const app = tempDir()
  const copy = join(app, 'node_modules', 'runspool')
  for (const path of ['package.json', 'index.js', 'dist'])
    cpSync(join(ROOT, path), join(copy, path), { recursive: true })
  for (const file of readdirSync(ROOT)) if (file.endsWith('.node')) symlinkSync(join(ROOT, file), join(copy, file))

  assert.equal(
    evaluate(app, "for (const it of ['ag-ui', 'ai-sdk', 'mcp', 'node', 'otel', 'studio']) require('runspool/' + it)")
      .stderr,
    '',
  )
  assert.match(evaluate(app, "require('runspool/otel').otelHooks()").stderr, /npm install @opentelemetry\/api\n/)
  assert.match(
    evaluate(app, "require('runspool/mcp').connectMcp({})").stderr,
    /npm install @modelcontextprotocol\/client\n/,
  )
})

test('a subpath that has no use for the addon does not load it', () => {
  const loadsAddon = (path) =>
    evaluate(ROOT, `require('${path}'); console.log(Object.keys(require.cache).some((it) => it.endsWith('.node')))`)
  const paths = ['runspool', 'runspool/node', 'runspool/otel', 'runspool/postgres']
  assert.deepEqual(
    paths.map((path) => loadsAddon(path).stdout.trim()),
    ['true', 'false', 'false', 'false'],
  )
})

test('bundled into an app, runspool says how to keep it out of the bundle', async () => {
  const app = tempDir()
  const output = { file: join(app, 'build', 'server', 'main.cjs'), format: 'cjs', codeSplitting: false }
  await build({ input: join(ROOT, 'index.js'), platform: 'node', logLevel: 'silent', output })
  assert.match(evaluate(app, "require('./build/server/main.cjs')").stderr, /^AgentError: .*--external:runspool/m)
})
