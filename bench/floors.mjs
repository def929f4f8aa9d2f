// What runspool promises, each against the figures of the same run.
import { PEERS } from './workloads.mjs'

export const METRICS = {
  cpuMs: 'CPU',
  mainThreadMs: 'main-thread time',
  peakMiB: 'memory',
  lagP99Ms: 'event-loop lag p99',
}

/** How many times below the best peer each figure must be. */
const TIMES_BELOW_PEERS = {
  runspool: {
    loop: { cpuMs: 8, mainThreadMs: 15 },
    stream: { cpuMs: 10 },
    fanout: { cpuMs: 3.5, mainThreadMs: 12, peakMiB: 3 },
    long: { cpuMs: 6 },
    cold: { cpuMs: 8 },
  },
  'runspool-full': {
    loop: { cpuMs: 3, mainThreadMs: 6 },
    stream: { cpuMs: 8 },
    fanout: { cpuMs: 2.5 },
    long: { cpuMs: 3 },
    cold: { cpuMs: 6 },
  },
}
const BELOW_BARE = {
  loop: { cpuMs: 1, mainThreadMs: 1 },
  stream: { cpuMs: 1, mainThreadMs: 1 },
  fanout: { cpuMs: 1 },
  long: { cpuMs: 1 },
}
const MAX_LAG_MS = 20

/** The one of `rivals` with the lowest figure, and how many times lower `adapter`'s is. */
export function lead(medians, adapter, workload, metric, rivals = Object.keys(PEERS)) {
  const figure = (name) => medians[workload]?.[name]?.[metric]
  const [rival] = rivals.filter((name) => figure(name) !== undefined).sort((a, b) => figure(a) - figure(b))
  return rival && figure(adapter) !== undefined ? { rival, times: figure(rival) / figure(adapter) } : undefined
}

/** Every floor that these figures can judge. */
export function judge(medians) {
  const against = (rivals, adapter, floors) =>
    Object.entries(floors).flatMap(([workload, metrics]) =>
      Object.entries(metrics).flatMap(([metric, floor]) => {
        const found = lead(medians, adapter, workload, metric, rivals)
        return found ? { adapter, workload, metric, floor, ...found, reached: found.times >= floor } : []
      }),
    )
  const lagOf = (adapter) => {
    const ms = medians.fanout?.[adapter]?.lagP99Ms
    const floor = { adapter, workload: 'fanout', metric: 'lagP99Ms', floor: MAX_LAG_MS }
    return ms === undefined ? [] : [{ ...floor, ms, reached: ms <= MAX_LAG_MS }]
  }
  return [
    ...Object.entries(TIMES_BELOW_PEERS).flatMap(([adapter, floors]) => [
      ...against(Object.keys(PEERS), adapter, floors),
      ...lagOf(adapter),
    ]),
    ...against(['bare'], 'runspool', BELOW_BARE),
  ]
}
