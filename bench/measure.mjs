// node measure.mjs ADAPTER WORKLOAD: one checked measurement in this fresh process, as a line of JSON.
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import { answerCheck, finish, modelFor, startMeter, startModelServer } from './harness.mjs'
import { ADAPTERS, WORKLOADS } from './workloads.mjs'

const [adapter, workload] = process.argv.slice(2)
if (!ADAPTERS.includes(adapter) || !Object.hasOwn(WORKLOADS, workload)) {
  console.error(`Usage: node measure.mjs ${ADAPTERS.join('|')} ${Object.keys(WORKLOADS).join('|')}`)
  process.exit(2)
}
const { runs, steps, tokens, warmUps, delay = 0, together = false, resultBytes = 0 } = WORKLOADS[workload]
const baseURL = await startModelServer()
const checkAnswer = answerCheck(tokens)
const lag = monitorEventLoopDelay({ resolution: 1 })

let meter = startMeter()
let seen = { tokens: 0, toolEnds: 0 }
const { create } = await import(`./adapters/${adapter}.mjs`)

function scenario(stepCount, delayMs) {
  const run = create({
    baseURL,
    model: modelFor({ steps: stepCount, tokens, delay: delayMs }),
    add: ({ a, b }) => String(a + b).padEnd(resultBytes, ' lorem ipsum'),
    onToken: (text) => void (text && seen.tokens++),
    onToolEnd: () => void seen.toolEnds++,
  })
  return async () => checkAnswer(await run('Add the numbers.'))
}

const run = scenario(steps, delay)
if (warmUps) {
  const warmUp = scenario(Math.min(steps, 10), 0)
  for (let i = 0; i < warmUps; i++) await warmUp()
  if (together) lag.enable()
  await sleep(50)
  seen = { tokens: 0, toolEnds: 0 }
  meter = startMeter()
}
if (together) await Promise.all(Array.from({ length: runs }, run))
else for (let i = 0; i < runs; i++) await run()

const spent = meter()
if (seen.tokens !== runs * (steps * 3 + tokens) || seen.toolEnds !== runs * steps) {
  throw new Error(`wrong counts: ${JSON.stringify(seen)}`)
}
finish({ adapter, workload, ...spent, lagP99Ms: together ? lag.percentile(99) / 1e6 : undefined })
