// Tests that each run in a process of their own, with a cap on memory and time.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { unless } from '../support/needs.mjs'

/** The system enforces these. CPU time does not grow when the machine is busy. */
const CPU_SECONDS = 90
const DATA_MIB = 4096
const skip = unless(process.platform === 'linux', "needs Linux's limits on a process")

/**
 * Gives a `test` for the file at `url`, which is started again for each case.
 * A case also fails if the process ever had more than `residentMiB` in memory.
 */
export function cappedTests(url, residentMiB) {
  const chosen = process.env.RUNSPOOL_CAPPED_CASE
  return (name, body) => {
    if (chosen === undefined) test(name, { skip }, (t) => launch(t, fileURLToPath(url), name, residentMiB))
    else if (chosen === name) setImmediate(perform, body)
  }
}

async function launch(t, file, name, residentMiB) {
  const command = `ulimit -t ${CPU_SECONDS} && ulimit -d ${DATA_MIB << 10} && exec "$@"`
  const options = { env: { ...process.env, RUNSPOOL_CAPPED_CASE: name }, timeout: 600_000, killSignal: 'SIGKILL' }
  const { stdout, stderr } = await promisify(execFile)('sh', ['-c', command, 'sh', process.execPath, file], options)
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(stdout)
  t.diagnostic(`${maxRSS >> 10} MiB, ${((userCPUTime + systemCPUTime) / 1e6).toFixed(1)} s of CPU`)
  assert.equal(stderr, '')
  assert.ok(maxRSS >> 10 <= residentMiB, `it took ${maxRSS >> 10} MiB`)
}

async function perform(body) {
  const cleanUps = []
  try {
    await body({ after: (cleanUp) => cleanUps.unshift(cleanUp) })
  } finally {
    for (const cleanUp of cleanUps) await cleanUp()
  }
  console.log(JSON.stringify(process.resourceUsage()))
}
