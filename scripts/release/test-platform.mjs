// Runs the core tests on runspool.PLATFORM.node, in the packages as they are published. What follows `--` starts that
// platform's Node, if it is not this one. A filter picks test files by a part of their path.
import { spawnSync } from 'node:child_process'
import * as fs from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { layOut, thisPlatform } from './packages.mjs'

const USAGE = 'Usage: node scripts/release/test-platform.mjs PLATFORM [FILTER...] [-- COMMAND...]'
/** The agent loop, and all that meets the system: sockets, files, locks, threads, crashes and the command line. */
const CORE = [
  'runs/agent',
  'runs/cancel',
  'providers/network',
  'providers/retries',
  'stores/stores',
  'stores/stored-formats',
  'durability/backup',
  'durability/crash',
  'durability/processes',
  'durability/shutdown',
  'work/crashes',
  'native/files',
  'native/lifetime',
  'builtin/notes',
  'builtin/trace-logger',
  'tools/skills',
  'cli/cli',
]

const root = fileURLToPath(new URL('../..', import.meta.url))
const args = process.argv.slice(2)
const command = args.includes('--') ? args.splice(args.indexOf('--')).slice(1) : []
const [built, ...filters] = args
const stage = fs.mkdtempSync(join(tmpdir(), 'runspool-platform-'))
const main = join(stage, 'runspool')

function install(platform) {
  const binary = join(root, `runspool.${built}.node`)
  if (!fs.existsSync(binary)) throw new Error(`${binary} is missing. Run scripts/release/build-binary.sh ${built}.`)
  const [binaries, packages] = [join(stage, 'binaries'), join(stage, 'node_modules')]
  fs.cpSync(binary, join(binaries, `runspool.${platform}.node`))
  layOut(binaries, packages, [platform])
  // The tests import the package that they are in, and node --test passes over what lies in node_modules.
  fs.renameSync(join(packages, 'runspool'), main)
  const filter = (path) => !path.endsWith('node_modules')
  for (const dir of ['__test__', 'src']) fs.cpSync(join(root, dir), join(main, dir), { recursive: true, filter })
  fs.symlinkSync(join(root, 'node_modules'), join(main, 'node_modules'), 'junction')
}

/** The tests start `process.execPath`, which must go through the emulator or the loader as well. */
function wrapNode() {
  const [wrapper, preload] = [join(stage, 'node'), join(stage, 'exec-path.cjs')]
  const words = [...command, '--require', preload].map((word) => `'${word.replaceAll("'", "'\\''")}'`)
  fs.writeFileSync(preload, `process.execPath = ${JSON.stringify(wrapper)}\n`)
  fs.writeFileSync(wrapper, `#!/bin/sh\nexec ${words.join(' ')} "$@"\n`, { mode: 0o755 })
  return wrapper
}

function run([program, ...before], files, stdio) {
  const flags = ['--test', '--test-reporter=spec', '--test-concurrency=1']
  const env = { ...process.env, RUNSPOOL_WITHOUT_POSTGRES: '1', RUNSPOOL_CRASH_SCENARIOS: 'reconciling' }
  const { status, error } = spawnSync(program, [...before, ...flags, ...files], { cwd: main, env, stdio })
  if (error) throw error
  return status ?? 1
}

/** Under Wine, Node starts its children itself, but cannot write to a pipe of the host's. */
function runUnderWine(files) {
  const log = join(stage, 'log')
  const output = fs.openSync(log, 'a')
  const status = run(command, files, ['ignore', output, output])
  process.stdout.write(fs.readFileSync(log))
  return status
}

function test() {
  const picked = CORE.filter((name) => filters.length === 0 || filters.some((it) => name.includes(it)))
  if (!built || picked.length === 0) throw new Error(USAGE)
  const files = picked.map((name) => `__test__/${name}.test.mjs`)
  const platform = built.replace(/^(win32-.*)-gnu$/, '$1-msvc')
  if (command.length === 0 && platform !== thisPlatform()) {
    throw new Error(`This Node is for ${thisPlatform()}. After --, give the command that starts one for ${built}.`)
  }
  install(platform)
  if (command.length === 0) return run([process.execPath], files, 'inherit')
  return platform.startsWith('win32') ? runUnderWine(files) : run([wrapNode()], files, 'inherit')
}

try {
  process.exitCode = test()
} catch ({ message }) {
  console.error(message)
  process.exitCode = 1
} finally {
  fs.rmSync(stage, { recursive: true, force: true })
}
