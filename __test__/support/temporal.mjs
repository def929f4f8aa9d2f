// Temporal's dev server on a loopback port, with no UI and nothing on disk.
import './isolate.mjs'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { unless, withoutPeers } from './needs.mjs'
import { freePort } from './postgres.mjs'

const isInstalled = process.env.PATH.split(delimiter).some((folder) => existsSync(join(folder, 'temporal')))

/** For the `skip` option of a test: false, or the reason. */
export const skip =
  withoutPeers('@temporalio/client', '@temporalio/worker') ||
  unless(isInstalled, "needs `temporal` on the PATH: conda-forge's temporalio-cli")

/** Gives `{ address, client, close }`. `config` is the server's dynamic configuration. */
export async function startTemporal(config = {}) {
  const { Client, Connection } = await import('@temporalio/client')
  const port = await freePort()
  const flags = ['--headless', '--ip', '127.0.0.1', '--port', String(port), '--disable-config-file']
  // The version check would call home.
  for (const [key, value] of Object.entries({ 'frontend.enableServerVersionCheck': false, ...config })) {
    flags.push('--dynamic-config-value', `${key}=${value}`)
  }
  const env = { PATH: process.env.PATH, HOME: '/nonexistent' }
  const server = spawn('temporal', ['server', 'start-dev', ...flags], { env, stdio: ['ignore', 'pipe', 'pipe'] })
  const abandon = () => server.kill('SIGKILL')
  process.on('exit', abandon)
  await new Promise((resolve, reject) => {
    let log = ''
    const read = (text) => {
      log = log.slice(-4000) + text
      if (log.includes(`:${port}`)) resolve()
    }
    server.stdout.on('data', read)
    server.stderr.on('data', read)
    server.on('error', reject).on('close', () => reject(new Error(`Temporal did not start:\n${log}`)))
  })

  const address = `127.0.0.1:${port}`
  const connection = await Connection.connect({ address, connectTimeout: '2 minutes' })
  return {
    address,
    client: new Client({ connection }),
    async close() {
      await connection.close()
      if (abandon()) await once(server, 'exit')
      process.off('exit', abandon)
    },
  }
}
