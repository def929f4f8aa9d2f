// Finds the addon: the one that was built in the package's own folder, or else that of the platform's package.
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { AgentError, describe } from '../../util/errors.js'

const BUILD =
  'Install runspool from a tarball that was packed on this platform, or from its git URL with Rust installed ' +
  'and without --ignore-scripts. In a checkout, run `npm run build`.'
const REINSTALL =
  'Install again on this platform, without --omit=optional. If node_modules or the lockfile came from another ' +
  'platform, remove them first.'
const UNBUNDLE =
  "A bundler has moved runspool's code away from it. Keep runspool out of the bundle: " +
  "`serverExternalPackages: ['runspool']` in Next.js, `--external:runspool` in esbuild."

const root = join(__dirname, '..', '..', '..')

/** @internal */
export function loadBinary<Addon>(): Addon {
  const file = `runspool.${process.platform}-${process.arch}.node`
  try {
    return require(join(root, file))
  } catch (cause) {
    if (!existsSync(join(root, 'dist', 'runtime'))) throw failure(file, problemOf(cause), UNBUNDLE, { cause })
    // Only a published manifest lists the platforms' packages.
    const name = `@runspool/${platform()}`
    const version = isMissing(cause) && require(join(root, 'package.json')).optionalDependencies?.[name]
    if (!version) throw failure(file, problemOf(cause), BUILD, { cause })
    return loadPackage(name, version)
  }
}

function loadPackage<Addon>(name: string, version: string): Addon {
  let found: string
  try {
    found = require(`${name}/package.json`).version
    // The addon and the JavaScript speak a private protocol, which any release may change.
    if (found === version) return require(resolvePackage(name))
  } catch (cause) {
    throw failure(`package ${name}`, problemOf(cause), isMissing(cause) ? REINSTALL : BUILD, { cause })
  }
  throw failure(`package ${name}`, `has version ${found} instead of ${version}`, REINSTALL)
}

/** Spells out each name, since the tools that trace a deployment's files cannot follow a computed one. */
function resolvePackage(name: string): string {
  const resolvers: Record<string, () => string> = {
    '@runspool/linux-x64-gnu': () => require.resolve('@runspool/linux-x64-gnu'),
    '@runspool/linux-x64-musl': () => require.resolve('@runspool/linux-x64-musl'),
    '@runspool/darwin-x64': () => require.resolve('@runspool/darwin-x64'),
    '@runspool/win32-x64-msvc': () => require.resolve('@runspool/win32-x64-msvc'),
    '@runspool/linux-arm64-gnu': () => require.resolve('@runspool/linux-arm64-gnu'),
    '@runspool/linux-arm64-musl': () => require.resolve('@runspool/linux-arm64-musl'),
    '@runspool/darwin-arm64': () => require.resolve('@runspool/darwin-arm64'),
    '@runspool/win32-arm64-msvc': () => require.resolve('@runspool/win32-arm64-msvc'),
  }
  return resolvers[name]?.() ?? require.resolve(name)
}

/** Names the platform as napi-rs does. */
function platform(): string {
  const abi =
    process.platform === 'linux' ? (usesMusl() ? '-musl' : '-gnu') : process.platform === 'win32' ? '-msvc' : ''
  return `${process.platform}-${process.arch}${abi}`
}

/**
 * Asks what this process has loaded, since a system may have both C libraries. musl's file has its loader's name on
 * Alpine, and is a plain libc.so elsewhere.
 */
function usesMusl(): boolean {
  try {
    return /\/ld-musl-|\/libc\.so$/m.test(readFileSync('/proc/self/maps', 'latin1'))
  } catch {
    // The report works without /proc, but is much slower.
    const report = process.report.getReport() as { header: { glibcVersionRuntime?: string } }
    return report.header.glibcVersionRuntime === undefined
  }
}

function isMissing(cause: unknown): boolean {
  return (cause as { code?: string }).code === 'MODULE_NOT_FOUND'
}

function problemOf(cause: unknown): string {
  return isMissing(cause) ? 'is missing' : `does not load (${describe(cause)})`
}

function failure(what: string, problem: string, hint: string, options?: { cause: unknown }): AgentError {
  return new AgentError('internal', `runspool's native binary ${what} ${problem} in ${root}. ${hint}`, options)
}
