// The size of a long session's trace, and how long Chromium takes to show it. Needs a build.
import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { cpus, tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { launch } from '../__test__/support/browser.mjs'

const { Agent, TraceLogger } = createRequire(import.meta.url)('..')
const OPENINGS = 5
const RESULT = 'A tool result of two hundred bytes. '.repeat(6).slice(0, 200)

async function traceOf(steps, outputDir) {
  const call = (at) => [{ type: 'tool_use', id: '', name: 'step', input: { at } }]
  const llm = {
    model: 'model',
    chat: (_, { iteration }) => ({ content: iteration <= steps ? call(iteration) : 'Done' }),
  }
  const tools = [{ name: 'step', description: 'One step', parameters: { type: 'object' }, execute: () => RESULT }]
  const trace = new TraceLogger({ outputDir })
  await new Agent({ llm, tools, hooks: trace, maxIterations: steps + 1 }).run('Go')
  return trace.flush()
}

/** To the frame after the one that has the rows: by the clock, and by the page's own use of the CPU. */
async function opening(browser, blank, path) {
  const page = await browser.newPage()
  // Another file first, so that the start of Chromium's renderer is not counted.
  await page.goto(pathToFileURL(blank).href)
  const devtools = await page.context().newCDPSession(page)
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' })
  const cpuMs = async () =>
    (await devtools.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'ThreadTime').value * 1000
  const before = await cpuMs()
  await page.goto(pathToFileURL(path).href)
  const wall = await page.evaluate(async () => {
    if (!document.querySelector('[role=treeitem]')) throw new Error('The page drew no rows')
    for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame)
    return performance.now()
  })
  const cpu = (await cpuMs()) - before
  await page.close()
  return { wall, cpu }
}

const dir = mkdtempSync(join(tmpdir(), 'runspool-trace-'))
const blank = join(dir, 'blank.html')
writeFileSync(blank, '')
const browser = await launch()
try {
  console.log(`Chromium ${browser.version()}, ${cpus().length} cores of ${cpus()[0].model}`)
  for (const steps of [500, 1000, 2000]) {
    const path = await traceOf(steps, dir)
    const times = []
    while (times.length < OPENINGS) times.push(await opening(browser, blank, path))
    const median = (key) => Math.round(times.map((time) => time[key]).sort((a, b) => a - b)[OPENINGS >> 1])
    const size = (statSync(path).size / 1e6).toFixed(2)
    console.log(
      `${steps} steps: ${size} MB, opens in ${median('wall')} ms, with ${median('cpu')} ms of main-thread CPU`,
    )
  }
} finally {
  await browser.close()
  rmSync(dir, { recursive: true })
}
