// What every measuring process shares: it reaches only loopback, has a model server beside it, and meters itself.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

for (const name of Object.keys(process.env)) {
  if (/^(OPENAI|ANTHROPIC|LANGSMITH|LANGCHAIN|MASTRA|OTEL)_/.test(name)) delete process.env[name]
}
// No peer may report home.
Object.assign(process.env, {
  OPENAI_AGENTS_DISABLE_TRACING: '1',
  MASTRA_TELEMETRY_DISABLED: '1',
  MASTRA_OFFLINE: '1',
  MASTRA_AUTO_REFRESH_PROVIDERS: 'false',
  LANGSMITH_TRACING: 'false',
  DO_NOT_TRACK: '1',
})
const { fetch } = globalThis
globalThis.fetch = (input, init) =>
  String(input.url ?? input).startsWith('http://127.0.0.1:')
    ? fetch(input, init)
    : Promise.reject(new Error('the benchmark stays on loopback'))

/** Starts the model server in a process that ends with this one, and gives its base URL. */
export async function startModelServer() {
  const script = fileURLToPath(new URL('model-server.mjs', import.meta.url))
  const server = spawn(process.execPath, [script], { stdio: ['pipe', 'pipe', 'inherit'] })
  process.on('exit', () => server.kill())
  const [port] = await once(server.stdout, 'data')
  return `http://127.0.0.1:${Number.parseInt(port, 10)}/v1`
}

/** The name that makes the model server play this scenario. */
export const modelFor = ({ steps, tokens, delay = 0 }) => `bench-steps${steps}-tokens${tokens}-delay${delay}`

/** Gives a function that throws unless it is given the server's whole answer. */
export function answerCheck(tokens) {
  const expected = Array.from({ length: tokens }, (_, i) => `w${i}`).join(' ')
  return (answer) => {
    if (answer?.trim() !== expected) throw new Error(`wrong answer: ${answer?.slice(0, 80)}`)
  }
}

/** Gives a function that reads what this process has spent since now. CPU is user plus system, of all threads. */
export function startMeter() {
  const [cpu, main, time] = [process.cpuUsage(), process.threadCpuUsage(), performance.now()]
  const ms = ({ user, system }) => (user + system) / 1000
  return () => ({
    cpuMs: ms(process.cpuUsage(cpu)),
    mainThreadMs: ms(process.threadCpuUsage(main)),
    wallMs: performance.now() - time,
    peakMiB: process.resourceUsage().maxRSS / 1024,
  })
}

/** Prints a measurement as a line of JSON, and ends the process. */
export function finish(result) {
  const rounded = (_, value) => (typeof value === 'number' ? Math.round(value * 1000) / 1000 : value)
  process.stdout.write(`${JSON.stringify(result, rounded)}\n`, () => process.exit(0))
}
