// A throwaway PostgreSQL cluster on a loopback port.
import { execFile, execFileSync, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { promisify } from 'node:util'
import { unless } from './needs.mjs'

const DEBIAN = '/usr/lib/postgresql'
const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : []
const folders = [...versions.map((version) => join(DEBIAN, version, 'bin')), ...process.env.PATH.split(delimiter)]
/** The folder of PostgreSQL's programs. */
export const bin = folders.find((folder) =>
  ['initdb', 'postgres'].every((program) => existsSync(join(folder, program))),
)

/** For the `skip` option of a test: false, or the reason. */
export const skip = unless(
  bin && !process.env.RUNSPOOL_WITHOUT_POSTGRES,
  'needs PostgreSQL: apt-get install postgresql',
)

/**
 * Gives `{ url, stop, start, restart, close }`. `stop` and `restart` take `{ crash: true }` for a shutdown with no
 * checkpoint. `url` is the superuser's, with its password.
 */
export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), 'runspool-postgres-'))
  const data = join(folder, 'data')
  const password = randomUUID()
  writeFileSync(join(folder, 'password'), password)
  // PostgreSQL refuses to run as root.
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']))
  const user = process.getuid?.() === 0 ? { uid: id('-u'), gid: id('-g') } : undefined
  if (user) for (const path of [folder, join(folder, 'password')]) chownSync(path, user.uid, user.gid)
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } }
  const setup = ['-D', data, '-U', 'postgres', '-A', 'scram-sha-256', '--pwfile=password', '-E', 'UTF8', '--no-sync']
  await promisify(execFile)(join(bin, 'initdb'), setup, options)

  const port = await freePort()
  let server
  const abandon = () => server?.kill('SIGQUIT')
  process.on('exit', abandon)

  function start() {
    const flags = ['-D', data, '-h', '127.0.0.1', '-p', String(port), '-k', '', '-F']
    server = spawn(join(bin, 'postgres'), flags, { ...options, stdio: ['ignore', 'ignore', 'pipe'] })
    return new Promise((resolve, reject) => {
      let log = ''
      server.stderr.on('data', (text) => {
        log = log.slice(-4000) + text
        if (log.includes('ready to accept connections')) resolve()
      })
      server.on('error', reject).on('close', () => reject(new Error(`PostgreSQL did not start:\n${log}`)))
    })
  }

  async function stop({ crash = false } = {}) {
    if (server.kill(crash ? 'SIGQUIT' : 'SIGINT')) await once(server, 'exit')
  }

  await start()
  return {
    url: `postgres://postgres:${password}@127.0.0.1:${port}/postgres`,
    start,
    stop,
    restart: (how) => stop(how).then(start),
    async close() {
      await stop({ crash: true })
      process.off('exit', abandon)
      rmSync(folder, { recursive: true, force: true })
    },
  }
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}
