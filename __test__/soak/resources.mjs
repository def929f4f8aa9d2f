// What a process holds over time, as Linux reports it.
import { readdirSync, readFileSync } from 'node:fs'

/** How far the last quarter's median may lie above the second quarter's. The first quarter is the warm-up. */
const MOST = {
  'resident MiB': (before) => before * 1.1,
  threads: (before) => before + 2,
  descriptors: (before) => before * 1.2 + 8,
}

export function sample(pid) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8')
  const field = (name) => Number(new RegExp(`^${name}:\\s+(\\d+)`, 'm').exec(status)[1])
  return {
    'resident MiB': Math.round(field('VmRSS') / 1024),
    threads: field('Threads'),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  }
}

/** A sentence for each resource that is still growing at the end. */
export function growing(samples) {
  return Object.entries(MOST).flatMap(([name, most]) => {
    const [before, after] = [1, 3].map((quarter) => {
      const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4)
      return part.map((it) => it[name]).sort((a, b) => a - b)[part.length >> 1]
    })
    return after <= most(before) ? [] : `Not level: ${name} went from ${before} to ${after}.`
  })
}
