// Run by scripts/check-package.mjs in a project that has installed runspool.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { Agent, AgentError } from 'runspool'
import { scripted, testContext } from 'runspool/testing'

const require = createRequire(import.meta.url)
const { exports, peerDependencies } = require('runspool/package.json')
const lacksPeer = ({ message }) => Object.keys(peerDependencies).some((peer) => message.includes(peer))

for (const path of Object.keys(exports).filter((path) => !path.endsWith('.json'))) {
  const name = `runspool${path.slice(1)}`
  let required
  try {
    required = require(name)
  } catch (error) {
    if (path !== '.' && lacksPeer(error)) continue
    throw error
  }
  const imported = await import(name)
  assert.notDeepEqual(Object.keys(required), [], name)
  for (const key of Object.keys(required)) assert.equal(imported[key], required[key], `${key} of ${name}`)
}

assert.ok(testContext().agent instanceof Agent)
assert.throws(() => scripted(null), AgentError)
