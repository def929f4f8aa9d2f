// Turns ts/ into the JavaScript of dist/. All that the main entry loads becomes two files, since loading its modules
// one by one took most of a cold start. The rest keep their paths and share those files, so each class exists once.
import { readdirSync } from 'node:fs'
import { join, relative } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'rolldown'

const root = fileURLToPath(new URL('..', import.meta.url))
const source = join(root, 'ts')
const main = join(source, 'index.ts')
const options = { cwd: root, platform: 'node', external: /^[^./\\](?!:)/, logLevel: 'warn' }

const files = readdirSync(source, { recursive: true })
  .filter((path) => /(?<!\.d)\.ts$/.test(path))
  .map((path) => join(source, path))
const importsOf = new Map()
const collect = { name: 'collect', moduleParsed: ({ id, importedIds }) => void importsOf.set(id, importedIds) }
await build({ ...options, input: files, plugins: [collect], write: false })

/** Gives these modules with all that they load. */
function loadedBy(...ids) {
  const found = new Set(ids)
  for (const id of found) for (const imported of importsOf.get(id) ?? []) found.add(imported)
  return found
}

const core = loadedBy(main)
core.delete(main)
const entries = files.filter((file) => !core.has(file))
// A subpath that does not need the addon must not load it, so what those share goes apart. Nothing else does, since
// each use of a name from another bundle calls a getter.
const addon = join(source, 'runtime', 'native', 'addon.ts')
const base = loadedBy(...entries.filter((file) => !loadedBy(file).has(addon)))
const groups = [
  { name: 'base', test: (id) => core.has(id) && base.has(id) },
  { name: 'core', test: (id) => core.has(id) && !base.has(id) },
]

await build({
  ...options,
  input: Object.fromEntries(entries.map((file) => [relative(source, file).slice(0, -3).replaceAll('\\', '/'), file])),
  preserveEntrySignatures: 'allow-extension',
  output: {
    dir: join(root, 'dist'),
    format: 'cjs',
    strict: true,
    exports: 'named',
    comments: false,
    // Beside runtime/native/binary.ts, which finds the addon from where it lies.
    chunkFileNames: 'runtime/native/[name].bundle.js',
    codeSplitting: { groups },
  },
})
