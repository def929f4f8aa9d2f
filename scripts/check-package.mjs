// Installs runspool outside the checkout as a user would, from a tarball and from git, and uses it there.
// It packs a copy of the working tree. RUNSPOOL_PROFILE=dev saves the release build.
import assert from 'node:assert/strict'
import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { after, afterEach, before, test } from 'node:test'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { pagesIn } from './llms.mjs'

const root = fileURLToPath(new URL('..', import.meta.url))
const { devDependencies, exports } = JSON.parse(readFileSync(join(root, 'package.json')))
const ADDON = `runspool.${process.platform}-${process.arch}.node`
const scratch = mkdtempSync(join(tmpdir(), 'runspool-package-'))
const source = join(scratch, 'source')
const gitUrl = `git+${pathToFileURL(source)}`

// Every build shares the checkout's compiled dependencies.
const env = { ...process.env, CARGO_TARGET_DIR: resolve(root, process.env.CARGO_TARGET_DIR ?? 'target') }
// npm 12 refuses a git dependency without this.
env.npm_config_allow_git = 'all'

function run(cwd, command, ...args) {
  // These may compile for minutes, and the report comes only at the end.
  if (command === 'npm') console.error(`npm ${args.join(' ')}`)
  const { status, stdout, stderr, error } = spawnSync(command, args, { cwd, env, encoding: 'utf8' })
  assert.equal(status, 0, `${command} ${args.join(' ')}\n${error ?? stdout + stderr}`)
  return stdout
}

/** A new project that holds the programs of __test__/consumer, and has installed this. */
function install(...args) {
  const dir = mkdtempSync(join(scratch, 'app-'))
  cpSync(join(root, '__test__', 'consumer'), dir, { recursive: true })
  writeFileSync(join(dir, 'package.json'), '{ "private": true }')
  run(dir, 'npm', 'install', '--no-audit', '--no-fund', ...args)
  return dir
}

/** It builds by the same script as a tarball does, so the quick profile spares minutes and hides nothing. */
function installFromGit(...flags) {
  env.RUNSPOOL_PROFILE = 'dev'
  return install(...flags, gitUrl)
}

afterEach(() => {
  env.RUNSPOOL_PROFILE = process.env.RUNSPOOL_PROFILE
})

function assertWorks(app) {
  assert.equal(run(app, process.execPath, 'run.mjs').trim(), '2 + 3 is 5')
  const profileDir = join(env.CARGO_TARGET_DIR, env.RUNSPOOL_PROFILE === 'dev' ? 'debug' : 'release')
  const library = ['librunspool.so', 'librunspool.dylib'].map((name) => join(profileDir, name)).find(existsSync)
  const installed = readFileSync(join(app, 'node_modules', 'runspool', ADDON))
  assert.ok(installed.equals(readFileSync(library)), `the binary is not the one in ${profileDir}`)
}

before(() => {
  const files = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: root })
  for (const file of String(files).split('\0')) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(source, file))
  }
  run(source, 'git', 'init', '--quiet')
  run(source, 'git', 'add', '--all')
  run(
    source,
    'git',
    '-c',
    'user.name=check',
    '-c',
    'user.email=check@localhost',
    'commit',
    '--no-gpg-sign',
    '-qm',
    'Copy',
  )
})
after(() => rmSync(scratch, { recursive: true, force: true }))

test("installing a checkout's own dependencies builds nothing", () => {
  run(source, 'npm', 'ci', '--no-audit', '--no-fund')
  assert.equal(existsSync(join(source, ADDON)), false)
})

test('a tarball', async (t) => {
  rmSync(join(source, 'node_modules'), { recursive: true, force: true })
  // npm 12 gives an object by name, and earlier versions give a list.
  const [{ filename, files, unpackedSize }] = Object.values(JSON.parse(run(source, 'npm', 'pack', '--json')))
  const app = install(join(source, filename), `@types/node@${devDependencies['@types/node']}`)
  const installed = join(app, 'node_modules', 'runspool')

  await t.test('holds what runs, the manual, the examples, and nothing else', () => {
    const expected =
      /^(dist\/.+\.(js|d\.ts)|docs\/.+\.(md|png|svg)|examples\/.+\.(m?js|jsx|json|html|css|md|txt|yml)|index\.(js|d\.ts)|package\.json|(README|API)\.md|llms\.txt|LICENSE)$/
    assert.deepEqual(
      files.map(({ path }) => path).filter((path) => !expected.test(path)),
      [ADDON],
    )
  })

  await t.test('has every page of the manual, and lists each in llms.txt', () => {
    const index = readFileSync(join(installed, 'llms.txt'), 'utf8')
    for (const page of pagesIn(source)) {
      assert.ok(existsSync(join(installed, page)) && index.includes(`](${page})`), `${page} is missing`)
    }
  })

  await t.test('is under 25 MB when installed', () => {
    // A quick build's binary is several times the size of the one that is shipped.
    const bytes = unpackedSize - (env.RUNSPOOL_PROFILE === 'dev' ? files.find(({ path }) => path === ADDON).size : 0)
    assert.ok(bytes < 25_000_000, `it has ${bytes} bytes`)
  })

  await t.test('runs no script, and brings one dependency', () => {
    const { packages } = JSON.parse(readFileSync(join(app, 'package-lock.json')))
    const { hasInstallScript, dependencies } = packages['node_modules/runspool']
    assert.deepEqual([hasInstallScript, Object.keys(dependencies)], [undefined, ['@standard-schema/spec']])
  })

  await t.test('passes publint, and has the right types for every subpath and resolution', () => {
    const linters = join(root, '__test__', 'integrations', 'node_modules', '.bin')
    assert.ok(existsSync(join(linters, 'attw')), 'publint and attw are missing: run `npm run peers -- integrations`')
    run(source, join(linters, 'publint'), 'run', '--strict', filename)
    run(source, join(linters, 'attw'), '--no-definitely-typed', filename)
  })

  await t.test('runs an agent', () => assertWorks(app))

  await t.test('gives `import` and `require` the same exports, by name', () => {
    run(app, process.execPath, 'same-exports.mjs')
  })

  await t.test('has types that hold under --strict, with no skipLibCheck', () => {
    cpSync(join(app, 'typed.mts'), join(app, 'typed.cts'))
    const subpaths = Object.keys(exports).filter((path) => exports[path].types)
    const everything = subpaths.map((path, at) => `export * as part${at} from 'runspool${path.slice(1)}'`)
    writeFileSync(join(app, 'everything.mts'), everything.join('\n'))
    const tsc = [join(source, 'node_modules', 'typescript', 'bin', 'tsc'), '--strict', '--noEmit', '--types', 'node']
    run(app, process.execPath, ...tsc, '--module', 'nodenext', 'typed.mts', 'typed.cts', 'everything.mts')
    run(app, process.execPath, ...tsc, '--module', 'preserve', '--exactOptionalPropertyTypes', 'typed.mts')
  })

  await t.test('loads no JavaScript dependency', () => {
    rmSync(join(app, 'node_modules', '@standard-schema'), { recursive: true })
    run(app, process.execPath, 'run.mjs')
  })

  const names = run(app, process.execPath, '-p', "Object.keys(require('runspool')).join()").trim()
  writeFileSync(join(app, 'every-name.mjs'), `import { ${names} } from 'runspool'`)

  await t.test('says how to get the binary if that is broken or missing', () => {
    writeFileSync(join(installed, ADDON), 'not a library')
    assert.throws(() => run(app, process.execPath, 'run.mjs'), /native binary .* does not load.*tarball/)
    rmSync(join(installed, ADDON))
    assert.throws(() => run(app, process.execPath, 'run.mjs'), /native binary .* is missing.*tarball/)
  })

  await t.test('says so too if nothing was built, since index.js lists every export', () => {
    rmSync(join(installed, 'dist'), { recursive: true })
    assert.throws(() => run(app, process.execPath, 'every-name.mjs'), /Error: runspool was not built/)
  })
})

test('a git install builds, and runs an agent', () => assertWorks(installFromGit()))

test('after a git install with --ignore-scripts, loading either works or says what to do', () => {
  const app = installFromGit('--ignore-scripts')
  // Some versions of npm prepare a git dependency whatever they are told.
  if (existsSync(join(app, 'node_modules', 'runspool', ADDON))) return assertWorks(app)
  assert.throws(() => run(app, process.execPath, 'run.mjs'), /runspool.* is missing.*without --ignore-scripts/)
})
