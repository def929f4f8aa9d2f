// The packages of a release, made with this machine's binary in place of each platform's.
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { llmsText, pagesIn } from '../../scripts/llms.mjs'
import { layOut, PLATFORMS, thisPlatform } from '../../scripts/release/packages.mjs'
import { ROOT, tempDir } from '../support/index.mjs'

const BINARY = join(ROOT, `runspool.${process.platform}-${process.arch}.node`)
const HERE = thisPlatform()
const manifestIn = (...path) => JSON.parse(readFileSync(join(...path, 'package.json')))
const run = (command, args, cwd = ROOT) => spawnSync(command, args, { cwd, encoding: 'utf8' })
const assemble = (...args) => run(process.execPath, ['scripts/release/assemble.mjs', ...args])

/** A project that has every platform's package, each with a few bytes for a binary. */
function installAll() {
  const app = tempDir()
  for (const platform of PLATFORMS) writeFileSync(join(app, `runspool.${platform}.node`), 'not a library')
  const modules = join(app, 'node_modules')
  layOut(app, modules)

  /** Loads runspool in a process that takes itself for `platform`, and gives the error, if any. */
  function load(platform, { hasProc = true, musl = '/lib/ld-musl-x86_64.so.1' } = {}) {
    const [os, cpu, abi] = platform.split('-')
    const source = `
      const fs = require('node:fs'), { readFileSync } = fs
      Object.defineProperties(process, { platform: { value: '${os}' }, arch: { value: '${cpu}' } })
      fs.readFileSync = (path, ...rest) => {
        if (path !== '/proc/self/maps') return readFileSync(path, ...rest)
        if (!${hasProc}) throw new Error('ENOENT')
        return '7f00-7f01 r-xp 00000000 08:01 42 ${abi === 'musl' ? musl : '/usr/lib/libc.so.6'}'
      }
      if (!${hasProc}) process.report.getReport = () => ({ header: ${abi === 'gnu' ? "{ glibcVersionRuntime: '2.36' }" : '{}'} })
      try { new (require('runspool').MemoryStore)() } catch (error) { console.log(error.message) }`
    const { stdout, stderr } = run(process.execPath, ['-e', source], app)
    return stdout + stderr
  }

  function mend(platform) {
    const path = join(modules, `@runspool/${platform}`, `runspool.${platform}.node`)
    rmSync(path)
    symlinkSync(BINARY, path)
  }
  return { modules, load, mend }
}

test('the assembled tarballs install, and run an agent', () => {
  const dir = tempDir()
  symlinkSync(BINARY, join(dir, `runspool.${HERE}.node`))
  const out = join(dir, 'packages')
  const assembled = assemble(dir, out, HERE)
  assert.equal(assembled.status, 0, assembled.stderr)
  const dependency = join(ROOT, 'node_modules', '@standard-schema', 'spec')
  const tried = run('sh', ['scripts/release/try.sh', out, HERE, '--offline', '--ignore-scripts', dependency])
  assert.equal(tried.status, 0, tried.stdout + tried.stderr)
})

test('only the published manifest lists the platforms, and it has no binary or script of its own', () => {
  const { modules } = installAll()
  const { version, optionalDependencies } = manifestIn(ROOT)
  assert.equal(optionalDependencies, undefined)
  const published = manifestIn(modules, 'runspool')
  assert.deepEqual(
    published.optionalDependencies,
    Object.fromEntries(PLATFORMS.map((it) => [`@runspool/${it}`, version])),
  )
  assert.equal(published.scripts, undefined)
  assert.deepEqual(
    readdirSync(join(modules, 'runspool')).filter((file) => file.endsWith('.node')),
    [],
  )

  const fitOf = (platform) =>
    ['os', 'cpu', 'libc'].flatMap((key) => manifestIn(modules, `@runspool/${platform}`)[key] ?? [])
  assert.deepEqual(['linux-x64-gnu', 'linux-arm64-musl', 'win32-arm64-msvc'].map(fitOf), [
    ['linux', 'x64', 'glibc'],
    ['linux', 'arm64', 'musl'],
    ['win32', 'arm64'],
  ])
})

test('assembling refuses a missing binary, an unknown platform and a used folder', () => {
  const dir = tempDir()
  writeFileSync(join(dir, 'runspool.darwin-x64.node'), '')
  mkdirSync(join(dir, 'used'))
  for (const [args, fault] of [
    [[join(dir, 'new')], /lacks runspool\.linux-x64-gnu\.node/],
    [[join(dir, 'new'), 'linux-x64'], /linux-x64 is not one of/],
    [[join(dir, 'used'), 'darwin-x64'], /exists/],
  ]) {
    const { status, stderr } = assemble(dir, ...args)
    assert.equal(status, 1)
    assert.match(stderr, fault)
  }
})

test('publishing refuses to start without a registry, or with a package missing', () => {
  const publish = (...args) => run(process.execPath, ['scripts/release/publish.mjs', tempDir(), ...args]).stderr
  assert.match(publish(), /^Usage/)
  assert.match(publish('http://127.0.0.1:1/'), /lacks runspool-linux-x64-gnu-.*nothing was published/)
})

test('the main package has the manual, and an llms.txt whose paths lead to every page of it', () => {
  const dir = join(installAll().modules, 'runspool')
  const paths = readFileSync(join(dir, 'llms.txt'), 'utf8').match(/(?<=\]\()[^)]+/g)
  assert.deepEqual(paths.toSorted(), ['API.md', 'README.md', ...pagesIn(ROOT)])
  for (const path of paths) assert.ok(existsSync(join(dir, path)), path)
})

test("llms.txt has each page's title and first sentence, by folder and in the README's order", () => {
  const dir = tempDir()
  mkdirSync(join(dir, 'docs', 'reference'), { recursive: true })
  const pages = {
    'README.md': '# x\n\nIt runs. See [Z](docs/z.md) and [A](docs/a.md).\n',
    'docs/a.md': '\uFEFF# A\r\n\r\n```sh\r\n# no\r\n\r\nls\r\n```\r\n\r\nCall `a. b` of\r\n[Z](z.md). More.\r\n',
    'docs/z.md': '# Z\n\n## Part\nStart so:\n\n- one\n',
    'docs/reference/r.md': '# R\n\n| only | a table |\n',
  }
  for (const [path, text] of Object.entries(pages)) writeFileSync(join(dir, path), text)
  const expected = ['## Docs', '', '- [Z](docs/z.md): Start so.', '- [A](docs/a.md): Call `a. b` of Z.', '']
  assert.deepEqual(llmsText(dir).split('\n').slice(6, 14), [
    ...expected,
    '## Reference',
    '',
    '- [R](docs/reference/r.md)',
  ])
  writeFileSync(join(dir, 'docs', 'a.md'), 'Text alone.')
  assert.throws(() => llmsText(dir), /docs\/a\.md has no title/)
})

test('the workflow builds and tries every platform', () => {
  const workflow = readFileSync(join(ROOT, '.github', 'workflows', 'release.yml'), 'utf8')
  assert.deepEqual(workflow.match(/(?<=\{ platform: )[\w-]+/g).sort(), [...PLATFORMS, ...PLATFORMS].sort())
})

test('each platform loads its own package, with or without /proc', () => {
  const { load, mend } = installAll()
  for (const platform of PLATFORMS)
    assert.match(load(platform), new RegExp(`package @runspool/${platform} does not load`))
  mend('linux-x64-musl')
  assert.equal(load('linux-x64-musl'), '')
  assert.equal(load('linux-x64-musl', { musl: '/usr/lib/libc.so' }), '')
  assert.equal(load('linux-x64-musl', { hasProc: false }), '')
  assert.match(load('linux-x64-gnu', { hasProc: false }), /@runspool\/linux-x64-gnu does not load/)
})

test('a package that is missing, stale or not made is named with its cure, and a built binary comes first', () => {
  const { modules, load, mend } = installAll()
  assert.match(load('freebsd-x64'), /runspool\.freebsd-x64\.node is missing.*with Rust installed/)

  mend('darwin-x64')
  const dir = join(modules, '@runspool/darwin-x64')
  writeFileSync(join(dir, 'package.json'), JSON.stringify({ ...manifestIn(dir), version: '0.0.1' }))
  assert.match(load('darwin-x64'), /@runspool\/darwin-x64 has version 0\.0\.1 instead of .*Install again/)
  rmSync(dir, { recursive: true })
  assert.match(load('darwin-x64'), /@runspool\/darwin-x64 is missing.*--omit=optional/)

  symlinkSync(BINARY, join(modules, 'runspool', 'runspool.darwin-x64.node'))
  assert.equal(load('darwin-x64'), '')
})

test("the addon has the package's version, by which it passes over another release's snapshots", () => {
  const [, version] = readFileSync(join(ROOT, 'Cargo.toml'), 'utf8').match(/^version = "(.*)"/m)
  assert.equal(version, manifestIn(ROOT).version)
})
