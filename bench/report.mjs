// Figures as Markdown, for the terminal and the docs alike.
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { lead, METRICS } from './floors.mjs'
import { labelOf, OURS } from './workloads.mjs'

/** Whole from 10 up, and with two digits below. */
export const number = (value) =>
  value.toLocaleString('en-US', value >= 10 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 2 })

/** Rounded down, so that no ratio reads as more than it is. */
export const times = (ratio) => `${ratio >= 10 ? Math.floor(ratio) : (Math.floor(ratio * 10) / 10).toFixed(1)}x`

export const verdict = (reached) => (reached ? 'reached' : '**not reached**')

export function table(head, rows) {
  const widths = head.map((_, at) => Math.max(3, ...[head, ...rows].map((row) => row[at].length)))
  const line = (cells) => `| ${cells.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |`
  return [head, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n')
}

export function figuresTable(medians, adapters) {
  const rows = Object.entries(medians).flatMap(([workload, byAdapter]) =>
    Object.entries(METRICS)
      .filter(([metric]) => workload === 'fanout' || metric === 'cpuMs' || metric === 'mainThreadMs')
      .map(([metric, name]) => {
        const cell = (adapter) => {
          const value = byAdapter[adapter]?.[metric]
          const ahead = OURS.includes(adapter) && lead(medians, adapter, workload, metric)
          return value === undefined ? 'failed' : `${number(value)}${ahead ? ` (${times(ahead.times)})` : ''}`
        }
        return [`${workload}: ${name}, ${metric === 'peakMiB' ? 'MiB' : 'ms'}`, ...adapters.map(cell)]
      }),
  )
  return table(['', ...adapters.map(labelOf)], rows)
}

export function floorsTable(floors) {
  const row = ({ adapter, workload, metric, floor, rival, times: ratio, ms, reached }) => [
    adapter,
    `${workload}: ${METRICS[metric]}`,
    rival ? `${floor === 1 ? '' : `${floor}x `}below ${labelOf(rival)}` : `at most ${floor} ms`,
    rival ? times(ratio) : `${number(ms)} ms`,
    verdict(reached),
  ]
  return table(['Adapter', 'Figure', 'Floor', 'Measured', ''], floors.map(row))
}

/** Names only the floors that were missed, since the figures' table holds the rest. */
export function floorsSummary(floors) {
  const missed = floors.filter(({ reached }) => !reached)
  if (missed.length === 0) return `All ${floors.length} floors in \`bench/floors.mjs\` are reached.`
  const reached = `${floors.length - missed.length} of the ${floors.length} floors in \`bench/floors.mjs\` are reached.`
  return `${reached} These are not:\n\n${floorsTable(missed)}`
}

export function headline(medians) {
  const span = (adapter, metric) => {
    const ratios = Object.keys(medians).map((workload) => lead(medians, adapter, workload, metric).times)
    return `${times(Math.min(...ratios))} to ${times(Math.max(...ratios))}`
  }
  const claim = (adapter) =>
    `${span(adapter, 'cpuMs')} less CPU and ${span(adapter, 'mainThreadMs')} less main-thread time`
  return [
    'On five workloads, against the best of five JavaScript frameworks on each, runspool uses',
    `${claim('runspool')}. With SQLite and six hooks on, it uses`,
    `${claim('runspool-full')}.`,
  ].join('\n')
}

/** Replaces what stands between `<!-- bench:NAME -->` and `<!-- /bench -->` in a page, for each name it has. */
export function fillIn(page, sections) {
  if (!existsSync(page)) return
  const filled = readFileSync(page, 'utf8').replace(
    /(<!-- bench:(\w+) -->).*?(<!-- \/bench -->)/gs,
    (old, open, name, close) => (name in sections ? `${open}\n${sections[name]}\n${close}` : old),
  )
  writeFileSync(page, filled)
}
