import { existsSync } from 'node:fs'

/** For a test's `skip`: says what is missing. In CI nothing may be missing, so there it throws. */
export function unless(isPresent, cure) {
  if (isPresent) return false
  if (process.env.RUNSPOOL_REQUIRE_ALL) throw new Error(`A test cannot run: ${cure}`)
  return cure
}

/** For a test's `skip`, if it needs these packages. */
export function withoutPeers(...names) {
  const missing = names.filter((name) => !existsSync(new URL(`../../node_modules/${name}`, import.meta.url)))
  return unless(missing.length === 0, `needs ${missing.join(', ')}: run \`npm run peers\``)
}
