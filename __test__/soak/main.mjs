// npm run soak -- --seconds 1200 --seed 1 --runs 200
import { parseArgs } from 'node:util'
import { growing } from './resources.mjs'
import { soak } from './soak.mjs'

/** In less time than this, V8's heap is still finding its size. */
const LEVEL_AFTER_SECONDS = 300

const option = (value) => ({ type: 'string', default: String(value) })
const { values } = parseArgs({ options: { seconds: option(1200), seed: option(1), runs: option(200) } })
const [seconds, seed, runs] = ['seconds', 'seed', 'runs'].map((name) => {
  if (!/^[1-9]\d*$/.test(values[name])) throw new Error(`--${name} must be a whole number, 1 or more.`)
  return Number(values[name])
})

const printRow = (cells) => console.log(cells.map((cell) => String(cell).padStart(14)).join(''))
function onSample(sample, count) {
  if (count === 1) printRow(Object.keys(sample))
  if (count % 10 === 0) printRow(Object.values(sample))
}

console.log(`${runs} runs at a time for ${seconds} s, seed ${seed}. Resources are the worker's that is never killed.`)
const { counts, outcomes, faults, violations, samples, dir } = await soak({ seconds, seed, runs, onSample })

const listed = (figures) => Object.entries(figures).map(([name, count]) => `${name}: ${count}`)
console.log(`\nWork\n  ${listed(counts).join('\n  ')}`)
console.log(`How each call of stream or resumeStream ended\n  ${listed(outcomes).join('\n  ')}`)
console.log(`Faults\n  ${listed(faults).join('\n  ')}`)
console.log(`Violations: ${violations.length}`)
if (violations.length > 0) console.log(`  ${violations.slice(0, 20).join('\n  ')}\n  The database is in ${dir}`)

const leaks = seconds < LEVEL_AFTER_SECONDS ? undefined : growing(samples)
if (!leaks) console.log(`Resources are judged only over ${LEVEL_AFTER_SECONDS} s or more.`)
else console.log(leaks.join('\n') || 'Memory, threads and descriptors are level.')
process.exitCode = violations.length > 0 || leaks?.length > 0 ? 1 : 0
