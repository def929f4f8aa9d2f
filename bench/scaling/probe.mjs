// node --expose-gc probe.mjs PROBE ADAPTER SIZE: one checked measurement of how runspool grows, as a line of JSON.
import { setTimeout as sleep } from 'node:timers/promises'
import { answerCheck, finish, modelFor, startMeter, startModelServer } from '../harness.mjs'
import { WORKLOADS } from '../workloads.mjs'

const [probe, adapter, size] = process.argv.slice(2)
const baseURL = await startModelServer()
const { createAgent } = await import(`../adapters/${adapter}.mjs`)
const PROMPT = 'Add the numbers.'

function agentFor(scenario, { onToken = () => {}, onToolEnd = () => {} } = {}) {
  const task = { baseURL, model: modelFor(scenario), add: ({ a, b }) => String(a + b), onToken, onToolEnd }
  const agent = createAgent(task, { maxIterations: scenario.steps + 1 })
  const check = answerCheck(scenario.tokens)
  const run = async (options) => check((await agent.run(PROMPT, options)).answer)
  return { agent, check, run }
}

async function inARow(count, run) {
  for (let i = 0; i < count; i++) await run()
}

/** Finalizers run a turn after the collection. */
async function settledMiB() {
  for (let i = 0; i < 2; i++) await sleep(20, globalThis.gc())
  const { rss, heapUsed } = process.memoryUsage()
  return { rss: rss / 2 ** 20, heap: heapUsed / 2 ** 20 }
}

const PROBES = {
  /**
   * The fanout workload with `runs` at once. The tokens are spread out in proportion, so that each size has as many
   * a second, and the model server keeps up.
   */
  async crowd(runs) {
    const { fanout } = WORKLOADS
    await inARow(fanout.warmUps, agentFor({ ...fanout, delay: 0 }).run)
    const { run } = agentFor({ ...fanout, delay: Math.ceil((fanout.delay * runs) / fanout.runs) })
    const { rss } = await settledMiB()
    const meter = startMeter()
    await Promise.all(Array.from({ length: runs }, () => run()))
    const { cpuMs, peakMiB } = meter()
    return { cpuMsPerRun: cpuMs / runs, kiBPerRun: ((peakMiB - rss) * 1024) / runs }
  },

  /** One run of `steps` steps: the main thread's time for a step, in the first and in the last quarter. */
  async session(steps) {
    await inARow(200, agentFor(WORKLOADS.loop).run)
    const marks = []
    const meter = startMeter()
    await agentFor({ steps, tokens: 50 }, { onToolEnd: () => marks.push(meter().mainThreadMs) }).run()
    const quarter = Math.floor(steps / 4)
    const from = (at) => (marks[at + quarter] - marks[at]) / quarter
    return { firstMs: from(0), lastMs: from(steps - quarter - 1) }
  },

  /** Resumes a session of `steps` steps that has only its answer left to give. Gives the median of several forks. */
  async resume(steps) {
    const { agent, check } = agentFor({ steps, tokens: 50 })
    const stopped = await agent.run(PROMPT, { maxIterations: steps }).catch((error) => error)
    if (stopped.code !== 'max_iterations') throw new Error(`the run did not stop short: ${stopped.message}`)
    const times = []
    for (let i = 0; i < 7; i++) {
      const fork = await agent.sessions.fork(stopped.sessionId)
      const meter = startMeter()
      check((await agent.resume(fork, { maxIterations: steps + 1 })).answer)
      times.push(meter().cpuMs)
    }
    return { cpuMs: times.sort((a, b) => a - b)[3] }
  },

  /** `runs` runs of one step in a row: the memory that is held halfway, and at the end. */
  async soak(runs) {
    const { run } = agentFor({ steps: 1, tokens: 5 })
    await inARow(runs / 4, run)
    // The process grows once after its first forced collection, which must not fall in the measured half.
    await settledMiB()
    await inARow(runs / 4, run)
    const halfway = await settledMiB()
    await inARow(runs / 2, run)
    return { halfwayMiB: halfway.rss, endMiB: (await settledMiB()).rss }
  },

  /** An answer of `tokens` tokens, to a stream that nobody reads and to one that is read slowly: the heap each holds. */
  async reader(tokens) {
    const { agent, check } = agentFor({ steps: 0, tokens })
    async function heldBy(read) {
      const before = await settledMiB()
      const stream = agent.stream(PROMPT)
      const events = stream[Symbol.asyncIterator]()
      let isRunning = true
      const result = stream.result.finally(() => {
        isRunning = false
      })
      while (read && isRunning) await sleep(10, await events.next())
      const { answer } = await result
      check(answer)
      const { heap } = await settledMiB()
      await events.return()
      return { mib: heap - before.heap, answerMiB: answer.length / 2 ** 20 }
    }
    const [absent, slow] = [await heldBy(false), await heldBy(true)]
    return { absentMiB: absent.mib, slowMiB: slow.mib, answerMiB: slow.answerMiB }
  },
}

finish(await PROBES[probe](Number(size)))
