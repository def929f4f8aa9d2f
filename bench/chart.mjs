// The chart of docs/performance.md: a panel for each workload, and a bar of CPU time for each adapter.
import { number } from './report.mjs'
import { labelOf, OURS } from './workloads.mjs'

const [COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW, MARGIN] = [2, 420, 104, 250, 19, 20]
const STYLE = `
  text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 14px; font-weight: 600 }
  .page { fill: #fff } .ours { fill: #0b62d6 } .other { fill: #59636e } .all { opacity: .35 }
  @media (prefers-color-scheme: dark) {
    text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #58a6ff } .other { fill: #9198a1 }
  }`

const bar = (kind, x, y, width) => `<rect class="${kind}" x="${x}" y="${y}" width="${width.toFixed(1)}" height="13"/>`

function panel(workload, byAdapter) {
  const scale = BAR_WIDTH / Math.max(...Object.values(byAdapter).map(({ cpuMs }) => cpuMs))
  const rows = Object.entries(byAdapter).flatMap(([adapter, { cpuMs, mainThreadMs }], at) => {
    const [y, kind] = [24 + at * ROW, OURS.includes(adapter) ? 'ours' : 'other']
    return [
      `<text x="${LABEL_WIDTH - 8}" y="${y + 11}" text-anchor="end">${labelOf(adapter)}</text>`,
      bar(`${kind} all`, LABEL_WIDTH, y, cpuMs * scale),
      bar(kind, LABEL_WIDTH, y, mainThreadMs * scale),
      `<text x="${Math.round(LABEL_WIDTH + cpuMs * scale + 6)}" y="${y + 11}">${number(cpuMs)}</text>`,
    ]
  })
  return [`<text class="title" x="${LABEL_WIDTH}" y="14">${workload}</text>`, ...rows]
}

const LEGEND = [
  `<text class="title" x="${LABEL_WIDTH}" y="14">CPU time in ms; shorter is better</text>`,
  bar('other', LABEL_WIDTH, 24, 24),
  `<text x="${LABEL_WIDTH + 30}" y="35">on the main thread</text>`,
  bar('other all', LABEL_WIDTH, 24 + ROW, 24),
  `<text x="${LABEL_WIDTH + 30}" y="${35 + ROW}">on other threads</text>`,
  `<text x="${LABEL_WIDTH}" y="${35 + ROW * 2}">Each workload has its own linear scale.</text>`,
]

export function chart(medians) {
  const panels = [...Object.entries(medians).map(([workload, byAdapter]) => panel(workload, byAdapter)), LEGEND]
  const panelHeight = 24 + Math.max(...Object.values(medians).map((it) => Object.keys(it).length)) * ROW + MARGIN
  const [width, height] = [COLUMNS * PANEL_WIDTH + MARGIN, Math.ceil(panels.length / COLUMNS) * panelHeight + MARGIN]
  const placed = panels.flatMap((parts, at) => {
    const [x, y] = [MARGIN / 2 + (at % COLUMNS) * PANEL_WIDTH, MARGIN + Math.floor(at / COLUMNS) * panelHeight]
    return [`<g transform="translate(${x} ${y})">`, ...parts, '</g>']
  })
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    '<title>CPU time of each framework on each workload</title>',
    `<style>${STYLE}\n</style>`,
    `<rect class="page" width="${width}" height="${height}"/>`,
    ...placed,
    '</svg>\n',
  ].join('\n')
}
