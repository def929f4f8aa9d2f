import assert from 'node:assert/strict'
import { readdirSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { test } from 'node:test'
import { anyTool, ROOT, tempDir, withoutPeers } from '../support/index.mjs'
import { EXEMPT, pool, rowsFor, temporal } from './rows.mjs'
import { right, spoiled } from './spoil.mjs'

const require = createRequire(import.meta.url)
const PEERS = {
  './temporal/workflow': '@temporalio/workflow',
  otelHooks: '@opentelemetry/api',
  createActivities: '@temporalio/activity',
  connectMcp: '@modelcontextprotocol/client',
}
const canLoad = (name) => !PEERS[name] || !withoutPeers(PEERS[name])
const subpaths = Object.keys(require('runspool/package.json').exports).filter((it) => !it.endsWith('.json'))
const api = Object.assign({}, ...subpaths.filter(canLoad).map((subpath) => require(join('runspool', subpath))))
const isClass = (value) => /^class\b/.test(String(value))

/** Gives `use` the event of this hook, or the context of a tool, while its run waits. */
async function insideRun(hook, use) {
  let outcome
  const visit = (it) => {
    outcome ??= use(it)
    return outcome.catch(() => {})
  }
  const llm = api.scripted([...(hook === 'onPostReasoning' ? [] : [{ toolCalls: [{ name: 't' }] }]), 'ok'])
  const tools = [anyTool('t', (_, ctx) => hook || visit(ctx))]
  const agent = new api.Agent({ llm, tools, hooks: hook ? { [hook]: visit } : [] })
  // An elicitation has no timeout.
  agent.on('agent.interrupt', ({ kind }) => kind === 'elicitation' && agent.continue({ action: 'cancel' }))
  await agent.run('Go').catch(() => {})
  return outcome
}

/** For each owner of methods, a way to use one. */
function ownersIn(dir, agent) {
  const given = (make) => (use) => use(make())
  const inHook = (hook) => (use) => insideRun(hook, use)
  const newAgent = () => new api.Agent({ llm: api.scripted(() => 'ok') })
  return {
    Agent: given(newAgent),
    Sessions: given(() => newAgent().sessions),
    Run: given(() => newAgent().stream('Go')),
    Worker: async (use) => {
      const worker = newAgent().work()
      await worker.stop()
      return use(worker)
    },
    ToolContext: inHook(),
    HookEvent: inHook('onInput'),
    ...Object.fromEntries(
      ['Input', 'PreReasoning', 'PostReasoning', 'PreActing', 'PostActing'].map((it) => [
        `${it}Event`,
        inHook(`on${it}`),
      ]),
    ),
    ToolRegistry: given(() => new api.ToolRegistry()),
    SubAgentManager: given(() => new api.SubAgentManager()),
    BuiltinStore: given(() => new api.MemoryStore()),
    SqliteStore: given(() => agent.getStore()),
    PostgresStore: given(() => new api.PostgresStore({ pool })),
    TraceLogger: given(() => new api.TraceLogger({ sessionId: 's', outputDir: dir })),
    ErrorNotebook: given(() => new api.ErrorNotebook({ storageDir: dir })),
    MemoryManager: given(() => new api.MemoryManager(dir)),
    SessionClient: given(() => new api.SessionClient({ client: temporal, taskQueue: 'q', agent })),
  }
}

async function setUp(t) {
  const [dir, written] = [tempDir(), tempDir()]
  const store = new api.SqliteStore(join(written, 'sessions.db'))
  t.after(() => store.close())
  const agent = new api.Agent({ store })
  const owners = ownersIn(join(written, 'notes'), agent)

  /** Gives what the call threw, or rejected with. */
  async function faultOf(name, args) {
    const [owner, method] = name.split('#')
    const call = async (on) => {
      const result = await (on ? on[method](...args) : isClass(api[name]) ? new api[name](...args) : api[name](...args))
      await result?.result
      if (name === 'Agent#work') await result.stop()
      if (result instanceof api.SqliteStore) result.close()
    }
    return (method ? owners[owner](call) : call()).catch((error) => error)
  }
  return { rows: await rowsFor(dir, agent), owners, faultOf }
}

test('each wrong argument is refused by name', async (t) => {
  const { rows, faultOf } = await setUp(t)
  let tried = 0
  for (const [name, samples] of Object.entries(rows)) {
    await t.test(name, async () => {
      const args = () => Object.values(right(samples))
      const failures = []
      const control = await faultOf(name, args())
      const isRefused = control?.code === 'invalid_argument' && name !== 'connectMcp' && canLoad(name)
      if (isRefused) failures.push(`the right arguments: ${control.message}`)
      for (const [at, [parameter, sample]] of Object.entries(samples).entries()) {
        for (const [how, wrong, names] of spoiled(sample, parameter)) {
          const fault = await faultOf(name, args().with(at, wrong))
          const isNamed = fault?.code === 'invalid_argument' && names.some((it) => fault.message.includes(it))
          if (!isNamed) failures.push(`${how}: ${fault ? `${fault.code}, ${fault.message}` : 'accepted'}`)
          tried++
        }
      }
      assert.ok(failures.length === 0, failures.join('\n'))
    })
  }
  t.diagnostic(`${tried} wrong calls of ${Object.keys(rows).length} functions`)
})

test('each public function that takes arguments has a row', async (t) => {
  const { rows, owners } = await setUp(t)
  const dist = join(ROOT, 'dist')
  const files = readdirSync(dist, { recursive: true }).filter((file) => file.endsWith('.d.ts'))
  const declarations = files.map((file) => readFileSync(join(dist, file), 'utf8')).join('\n')
  const isPublic = (name) => name in api || name in owners

  const taking = []
  for (const [, name] of declarations.matchAll(/^export declare function (\w+)(?:<.*?>)?\([^)]/gm)) {
    if (isPublic(name)) taking.push(name)
  }
  for (const [, owner, body] of declarations.matchAll(
    /^export (?:declare class|interface) (\w+).*\{\n([\s\S]*?)^\}/gm,
  )) {
    for (const [, member] of isPublic(owner) ? body.matchAll(/^ {4}(\w+)(?:<.*?>)?\([^)]/gm) : []) {
      taking.push(member === 'constructor' ? owner : `${owner}#${member}`)
    }
  }
  assert.ok(taking.length > 90, 'the declarations were not understood')
  assert.deepEqual(
    taking.filter((name) => !(name in rows) && !EXEMPT.includes(name)),
    [],
  )
})

test('a key named __proto__ is data, and pollutes nothing', async () => {
  const odd = () => JSON.parse('{"__proto__":{"polluted":true}}')
  assert.throws(() => new api.Agent(odd()), { code: 'invalid_argument', message: /options\.__proto__ is not known/ })

  const llm = api.scripted([{ toolCalls: [{ name: '__proto__', args: odd() }] }, 'ok'])
  const evaluator = new api.ToolCallEvaluator()
  const tools = [anyTool('__proto__', async (args, ctx) => [args, ctx.metadata, await ctx.interrupt('why', odd())])]
  const agent = new api.Agent({ llm, tools, hooks: evaluator })
  agent.on('agent.interrupt', ({ payload }) => agent.continue(payload))
  const { messages } = await agent.run('Go', { context: { metadata: odd() } })
  assert.equal(messages[2].content[0].content[0].text, JSON.stringify([odd(), odd(), odd()]))
  assert.deepEqual(Object.keys(evaluator.getStats().perTool), ['__proto__'])
  assert.equal({}.polluted, undefined)
})

test('a proxy that behaves is taken as the object that it stands for', async () => {
  const proxied = (value) => new Proxy(value, {})
  const agent = new api.Agent(proxied({ llm: proxied(api.scripted(['ok'])), tools: proxied([proxied(anyTool('t'))]) }))
  const { answer } = await agent.run(proxied([proxied({ role: 'user', content: 'Hi' })]), proxied({ maxIterations: 1 }))
  assert.equal(answer, 'ok')
})

test('a path in place of a store names the cure, and a URL is not shown', () => {
  const message = 'options.store must be a store, but it is a string. Pass new SqliteStore(path), or a PostgresStore.'
  for (const store of ['shop.db', 'postgres://ada:secret@localhost/shop']) {
    assert.throws(() => new api.Agent({ store }), { code: 'invalid_argument', message })
  }
})
