import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { test } from 'node:test'
import { ROOT } from '../support/index.mjs'

// `tsc --init` turns the flag on.
for (const flag of ['--strict', '--exactOptionalPropertyTypes']) {
  test(`under ${flag}, wrong deps and wrong decisions do not compile, and programs of the first release do`, () => {
    const args = [join(ROOT, 'node_modules/typescript/bin/tsc'), '-p', join(ROOT, '__test__/package/types'), flag]
    const { status, stdout } = spawnSync(process.execPath, args, { encoding: 'utf8' })
    assert.equal(status, 0, stdout)
  })
}
