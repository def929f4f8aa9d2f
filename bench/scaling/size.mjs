// What an install puts on the disk, in MB of files.
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { BENCH, npm, ROOT } from '../setup.mjs'

/** A package's nested dependencies are counted as packages of their own. */
function bytesIn(dir) {
  const bytesOf = (entry) => (entry.isDirectory() ? bytesIn : (file) => statSync(file).size)(join(dir, entry.name))
  const entries = readdirSync(dir, { withFileTypes: true }).filter(({ name }) => name !== 'node_modules')
  return entries.reduce((sum, entry) => sum + bytesOf(entry), 0)
}

/** Of `packages` as they are installed in `dir`, with all that they depend on. */
export function installedMB(node, packages, dir = BENCH) {
  const selector = packages.map((name) => `:root > [name="${name}"], :root > [name="${name}"] *`).join(', ')
  const paths = new Set(JSON.parse(npm(node, dir, 'query', selector)).map(({ path }) => path))
  return [...paths].reduce((sum, path) => sum + bytesIn(path), 0) / 1e6
}

/** Packs this checkout, and installs the tarball into an empty app. */
export function runspoolMB(node) {
  const app = mkdtempSync(join(tmpdir(), 'runspool-size-'))
  try {
    npm(node, ROOT, 'pack', '--ignore-scripts', '--pack-destination', app)
    const [tarball] = readdirSync(app)
    writeFileSync(join(app, 'package.json'), '{}')
    npm(node, app, 'install', '--ignore-scripts', '--no-audit', '--no-fund', `./${tarball}`)
    return installedMB(node, ['runspool'], app)
  } finally {
    rmSync(app, { recursive: true, force: true })
  }
}
