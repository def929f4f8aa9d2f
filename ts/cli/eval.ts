// This module carries out `runspool eval`, which has a module of the user's where other commands have a store.
import { writeFile } from 'node:fs/promises'
import { dirname, join, parse, resolve } from 'node:path'
import { Agent } from '../agent/agent.js'
import { type EvalOptions, evaluate } from '../testing/eval/evaluate.js'
import { prepareFile } from '../testing/eval/page.js'
import {
  type Baseline,
  type CaseReport,
  casesByName,
  changeOf,
  type EvalReport,
  earlierMeans,
  notesOf,
  scoreText,
  unrecordedText,
} from '../testing/eval/report.js'
import { invalid, isObject } from '../util/check.js'
import { quoted } from './database.js'
import { readBaseline, readCases } from './eval-files.js'
import { clip, printJson, printLine, printTable } from './terminal.js'
import { checkJsonOutput, type Flags, UsageError } from './usage.js'
import { loadUserModule } from './user-module.js'

const BAR_WIDTH = 24
const MAX_NAME = 48
const MAX_NOTE = 200

export async function evalCommand([file = '']: string[], flags: Flags): Promise<void> {
  // The endings keep a slip of the hand from replacing the module or a store.
  checkJsonOutput(flags.output)
  if (!/.\.html?$/i.test(flags.html ?? 'a.html')) throw new UsageError('--html takes the name of an .html file.')
  if (flags.baseline === '') throw new UsageError('--baseline takes the name of a file.')
  const [repeats, concurrency] = [countOf(flags, 'repeats'), countOf(flags, 'concurrency')]
  const fromFlag = flags.baseline === undefined ? undefined : readBaseline(flags.baseline)

  const { agent, ...given } = await loadEvaluation(file)
  const dir = dirname(resolve(file))
  const baseline =
    fromFlag ?? (typeof given.baseline === 'string' ? readBaseline(resolve(dir, given.baseline)) : given.baseline)
  const html = resolve(flags.html ?? given.html ?? join('.runspool', 'evals', `${parse(file).name}.html`))
  const options = {
    ...given,
    cases: readCases(given.cases, dir),
    repeats: repeats ?? given.repeats,
    concurrency: concurrency ?? given.concurrency,
    baseline,
    html,
    onProgress(progress) {
      showProgress(progress)
      return given.onProgress?.(progress)
    },
  } as EvalOptions
  if (flags.output) await prepareFile(flags.output)
  const report = await evaluate(agent, options).finally(clearProgress)

  if (flags.output) await writeFile(flags.output, `${JSON.stringify(report, null, 2)}\n`)
  if (flags.json) printJson(report)
  else printReport(report, baseline, html)
  if (report.problems.length > 0) process.exitCode = 1
}

function countOf(flags: Flags, name: 'repeats' | 'concurrency'): number | undefined {
  const text = flags[name]
  if (text === undefined) return undefined
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new UsageError(`--${name} takes a whole number, 1 or more.`)
  return Number(text)
}

type Evaluation = Omit<EvalOptions, 'baseline'> & { agent: Agent; baseline?: Baseline | string }

async function loadEvaluation(file: string): Promise<Evaluation> {
  const { default: given } = await loadUserModule(file)
  if (!isObject(given) || given.agent === undefined || given.cases === undefined) {
    throw invalid(`${quoted(file)} must have the default export { agent, cases, scorers }.`)
  }
  // The sandbox of this copy of the package would not hold the agent of another.
  if (!(given.agent instanceof Agent)) {
    throw invalid(`The agent of ${quoted(file)} is no Agent of this runspool. Run the project's own: npx runspool eval`)
  }
  return given as unknown as Evaluation
}

/** A terminal gets one line that is drawn again and again, and a log gets a line for each tenth. */
function showProgress({ done, total }: { done: number; total: number }): void {
  const filled = Math.floor((done / total) * BAR_WIDTH)
  const line = `[${'#'.repeat(filled).padEnd(BAR_WIDTH, '-')}] ${done}/${total} runs`
  const tenthOf = (count: number): number => Math.floor((count / total) * 10)
  if (process.stderr.isTTY) process.stderr.write(`\r${line}`)
  else if (tenthOf(done) > tenthOf(done - 1)) process.stderr.write(`${line}\n`)
}

function clearProgress(): void {
  if (process.stderr.isTTY) process.stderr.write('\r\x1b[K')
}

function printReport(report: EvalReport, baseline: Baseline | undefined, html: string): void {
  const scorers = Object.keys(report.scores)
  const earlier = casesByName(baseline)
  const cell = (now: string, before: string): string => (before === '-' || before === now ? now : `${before} -> ${now}`)
  const row = (now: CaseReport): string[] => {
    const before = earlier.get(now.name)
    const hasRisen = scorers.some((it) => changeOf(now, before, it) === 'rose')
    const change = report.regressions.includes(now.name) ? 'REGRESSED' : hasRisen ? 'improved' : before ? '' : 'new'
    const scores = scorers.map((it) => cell(scoreText(now, it), scoreText(before, it)))
    return [
      clip(now.name, MAX_NAME),
      ...scores,
      String(Math.round(now.stats.usage.totalTokens)),
      baseline ? change : '',
    ]
  }
  const means = earlierMeans(report, baseline)
  const last = ['Mean', ...scorers.map((it) => cell(scoreText(report, it), scoreText(means, it)))]
  printTable(['CASE', ...scorers, 'TOKENS', ''], [...report.cases.map(row), last])

  const notes = report.cases.flatMap(({ name, runs }) =>
    runs
      .flatMap(({ error, unrecorded }) => [
        ...(error ? [`had a run that failed: ${error.message}`] : []),
        ...unrecorded.map((it) => `has no recording for ${unrecordedText(it)}`),
      ])
      .map((note) => `${JSON.stringify(name)} ${clip(note, MAX_NOTE)}`),
  )
  const verdict = report.problems.length > 0 ? 'Failed' : 'Passed'
  const lines = [...new Set(notes), ...notesOf(report, baseline), ...report.problems]
  for (const line of ['', ...lines, `${verdict}. The report is ${html}`]) printLine(line)
}
