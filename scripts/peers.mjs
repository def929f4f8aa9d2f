// Installs the optional peers and other heavy test dependencies, and links them where runspool's own files find them.
// They have package.json files of their own, since a git install would install every devDependency of the root.
// `--link` only links again what is installed, after an install in the root has swept the links away.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

const root = fileURLToPath(new URL('..', import.meta.url))
const wanted = process.argv.slice(2).filter((argument) => argument !== '--link')
const onlyLinks = process.argv.includes('--link')

for (const name of wanted.length > 0 ? wanted : readdirSync(join(root, '__test__'))) {
  const dir = join(root, '__test__', name)
  if (!existsSync(join(dir, 'package.json'))) continue
  const options = { cwd: dir, stdio: 'inherit', shell: process.platform === 'win32' }
  if (!onlyLinks) execFileSync('npm', ['ci', '--no-audit', '--no-fund'], options)
  for (const dependency of Object.keys(JSON.parse(readFileSync(join(dir, 'package.json'))).dependencies ?? {})) {
    if (!existsSync(join(dir, 'node_modules', dependency))) continue
    const link = join(root, 'node_modules', dependency)
    mkdirSync(dirname(link), { recursive: true })
    rmSync(link, { recursive: true, force: true })
    symlinkSync(join(dir, 'node_modules', dependency), link, 'junction')
  }
}
