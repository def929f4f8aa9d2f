// Each public function that takes arguments, with right ones by name. `Class#method` is called on `instances.Class`.
import { EventEmitter } from 'node:events'
import { join } from 'node:path'
import * as runspool from 'runspool'
import { scripted } from 'runspool/testing'
import { data, nullable, open, real } from './spoil.mjs'

const fn = () => 'ok'
const sessionId = 's'
const llm = { model: 'm', chat: () => ({ content: 'ok' }), contextWindow: 1000 }
const tool = {
  name: 't',
  description: 'd',
  parameters: data({ type: 'object' }),
  execute: fn,
  requireApproval: false,
  sequential: true,
  idempotent: true,
  deferred: false,
  timeoutMs: 1,
}
const message = { role: 'user', content: [{ text: 'Hi', type: 'text' }], id: 'm', metadata: data() }
const reply = { role: 'assistant', content: 'Hi' }
const context = { agentName: 'a', runId: 'r', testId: 't', sessionId, metadata: data() }
const budget = { maxTokens: 1000, maxToolCalls: 1, maxDurationMs: 1000 }
const signal = new AbortController().signal
const output = data({ type: 'object' })
const going = { signal, llm, tools: [tool], onInterrupt: 'hold', budget, maxIterations: 1, output }
const generate = {
  temperature: real(1),
  topP: real(1),
  maxTokens: 1,
  stop: ['.'],
  toolChoice: { name: 't' },
  reasoningEffort: 'low',
  extraBody: data(),
}
const traits = {
  retry: { maxRetries: 1, baseDelayMs: 1, maxDelayMs: 1 },
  contextWindow: 1,
  pricing: { input: real(1), output: real(1), cachedInput: real(1), cacheWrite: real(1) },
}
const headers = open({ 'x-a': 'b' })
const provider = { model: 'm', apiKey: 'k', baseURL: 'http://127.0.0.1', headers, idleTimeoutMs: 1, maxConcurrent: 1 }
const hook = { onFinish: fn, name: 'h', safeForSubAgent: true, onPreActing: fn }
const definition = {
  name: 'c',
  description: 'd',
  systemPrompt: 'p',
  tools: ['t'],
  llm,
  maxIterations: 1,
  strategy: 'react',
  output,
}
const plan = { maxPlanSteps: 1, replanThreshold: 1, confirmPlan: true }
const page = { prefix: 'p', limit: 1 }
const lease = open({ sessionId, token: 't' })
const query = open(page)
const STORE = {
  acquire: { lease },
  renew: { leases: [lease] },
  release: { lease },
  append: {
    append: open({
      lease,
      expectedSeq: 0,
      records: ['r'],
      status: 'idle',
      waits: nullable([open({ id: 'w', since: 1, data: 'd' })]),
      durable: false,
    }),
  },
  read: { sessionId, after: 0 },
  list: { query },
  pending: { query },
  request: { sessionId, request: 'r' },
  delete: { lease },
  addToInbox: { item: open({ sessionId, agentName: 'a', id: 'i', topic: 't', data: 'd' }) },
  readInbox: { sessionId, limitPerTopic: 1 },
  removeFromInbox: { sessionId, id: 'i' },
  claimDue: { claim: open({ agentName: 'a', tokens: ['t'], deadlines: [open({ kind: 'k', afterMs: 1 })] }) },
  deleteFinished: { query: open({ updatedBefore: 1, prefix: 'p', limit: 1, unlessTopics: ['t'] }) },
}
const policy = {
  deadlines: { approval: { afterMs: 1, decision: data({ approved: false }) } },
  heartbeatTimeoutMs: 1,
  maxAttempts: 1,
  recheckMs: 1,
}

const methods = (owner, rows) =>
  Object.fromEntries(Object.entries(rows).map(([name, row]) => [`${owner}#${name}`, row]))
/** Keeps a stand-in whole, as any instance of a class is. */
const instance = (fields) => Object.assign(new EventEmitter(), fields)
export const pool = instance({ query: () => Promise.reject(new Error('There is no server.')) })
export const temporal = instance({ workflow: { start: fn } })

/** Called by a run or by Temporal, with what those make; or, for errors, with what a caller chooses. */
export const EXEMPT = [
  'AgentError',
  'LLMNetworkError',
  'runspoolSession',
  'TraceLogger#onEvent',
  'TraceLogger#onSessionChanged',
  'ToolCallEvaluator#onToolEnd',
  'ToolCallEvaluator#onToolError',
  // They take any value.
  'PreActingEvent#setResult',
  'PostActingEvent#setResult',
  'ToolContext#progress',
]

export async function rowsFor(dir, agent) {
  const notebook = new runspool.ErrorNotebook({ storageDir: dir })
  const memoryManager = new runspool.MemoryManager(dir)
  const recorder = new runspool.Agent({ llm: scripted(['ok']) })
  const trajectory = await recorder.sessions.trajectory((await recorder.run('Hi')).sessionId)
  const options = {
    name: 'a',
    llm,
    generateOptions: generate,
    deps: fn,
    systemPrompt: 'p',
    tools: [tool],
    maxToolResultBytes: 1,
    offloadToolResults: true,
    holdTokens: true,
    hooks: [hook],
    onToolApproval: fn,
    store: new runspool.MemoryStore(),
    sessionId,
    maxIterations: 1,
    maxConsecutiveFailCount: 1,
    budget,
    compaction: { maxTokens: 1, keepTurns: 1, llm },
    subAgents: [definition],
    subAgentsDir: dir,
    skillsDir: [dir],
    description: 'd',
    handoffs: [],
    maxSubAgentDepth: 1,
    subAgentHooks: hook,
    memoryManager,
    notebook,
  }
  const run = { input: [message], options: { sessionId, context, requestId: 'r', ...going } }
  const resume = { sessionId: 'none', options: { decisions: open({ w: data() }), by: 'b', ...going } }
  const listening = { eventName: 'e', listener: fn }
  const ctx = open({ agentName: 'a' })
  const notes = { forRun: { ctx }, forScope: { name: 'n' }, search: { query: 'q', limit: 1 } }

  return {
    Agent: { options },
    ReActAgent: { options: { toolRegistry: new runspool.ToolRegistry() } },
    PlannerAgent: { options: { maxPlanSteps: 1 } },
    PlanSolveAgent: { options: plan },
    FusionAgent: { options: { ...plan, routing: 'auto' } },
    OrchestratorAgent: { options: { maxRounds: 1, maxParallelNodes: 1, maxTotalNodes: 1, subAgents: [definition] } },
    ...methods('Agent', {
      run,
      stream: run,
      resume,
      resumeStream: resume,
      send: {
        input: [message],
        options: { sessionId, context, requestId: 'r', budget, maxIterations: 1, whenBusy: 'queue', at: new Date() },
      },
      work: { options: { concurrency: 1, runOptions: fn, maxAttempts: 1, deadlines: policy.deadlines, onError: fn } },
      workOff: { sessionId, options: { runOptions: fn, maxAttempts: 1, onError: fn, onRun: fn, lingerMs: 1, signal } },
      asTool: { options: { name: 't', description: 'd', parameters: output, requireApproval: true, output } },
      compact: { sessionId },
      attach: { sessionId },
      cancel: { sessionId },
      drain: { sessionId, options: { drainMs: 1, cutOff: 'in_doubt' } },
      reportError: { error: new Error('A test reports this.'), ctx },
      use: { hook },
      on: listening,
      once: listening,
      withContext: { ctx: context },
      interrupt: { reason: 'r', payload: open({}), options: { timeoutMs: 1 } },
      continue: { decision: open({}), id: 'w' },
      addPendingCitation: { citation: { id: 'c', title: 't', text: 't', url: 'u', chunkSource: 's', score: real(1) } },
      addPendingAttachment: { attachment: { name: 'n', mime: 'm', contentString: 'c' } },
      setToolRegistry: { registry: nullable(new runspool.ToolRegistry()) },
      setLLMService: { service: nullable(llm) },
      close: { options: { drainMs: 1, cutOff: 'in_doubt' } },
    }),
    ...methods('Run', { steer: { input: message } }),
    ...methods('Worker', { stop: { options: { drainMs: 1 } } }),
    ...methods('Sessions', {
      create: { options: { id: 'new', messages: [message] } },
      list: {
        options: {
          ...page,
          status: 'idle',
          queued: true,
          agentName: 'a',
          updatedAfter: new Date(),
          updatedBefore: new Date(),
          order: 'id',
        },
      },
      pending: { options: { ...page, kinds: ['timer'], agentName: 'a' } },
      result: { sessionId, options: { runId: 'r', signal } },
      decide: { sessionId, decisions: open({ w: data() }), options: { by: 'b' } },
      signal: { sessionId, name: 'n', payload: data(), options: { requestId: 'r' } },
      withdraw: { sessionId, runId: 'r' },
      trajectory: { sessionId, options: { after: 1, requests: 'changes' } },
      follow: { sessionId, options: { after: 1, signal } },
      digest: { sessionId: 'none', runId: 'r', endSeq: 1 },
      steer: { sessionId, input: message },
      rewind: { sessionId: 'none', options: { beforeMessageId: 'm' } },
      fork: { sessionId: 'none', options: { at: 1, id: 'copy' } },
      prune: { options: { updatedBefore: new Date(0), prefix: 'p' } },
      ...Object.fromEntries(
        ['get', 'messages', 'stats', 'queued', 'cancel', 'delete'].map((name) => [name, { sessionId }]),
      ),
    }),
    ...methods('ToolContext', {
      step: { name: 'n', fn },
      elicit: { message: 'm', payload: data() },
      sleep: { msOrDate: real(1) },
      waitFor: { name: 'n', options: { timeoutMs: 1 } },
      interrupt: { reason: 'r', payload: data(), options: { timeoutMs: 1 } },
    }),

    OpenAIProvider: { options: { ...provider, ...traits, ...generate, api: 'chat' } },
    AnthropicProvider: { options: { ...provider, ...traits, ...generate } },
    FallbackProvider: { options: { primary: llm, fallbacks: [llm] } },
    tool: { definition: tool },
    clientTool: { definition: { name: 't', description: 'd', parameters: output } },
    isWait: { wait: open({ id: 'w', kind: 'review' }), kind: 'review' },
    decisionFor: { wait: open({ id: 'w', kind: 'review' }), decision: open({}) },
    toolResult: { options: { content: 'c', isError: true, ask: { kind: 'k', payload: data() } } },
    ToolRegistry: { tools: [tool] },
    ...methods('ToolRegistry', {
      register: { tool },
      remove: { name: 't' },
      has: { name: 't' },
      getTool: { name: 't' },
    }),
    ...methods('SubAgentManager', { register: { definition }, registerFromDirectory: { dir } }),

    PostReasoningEvent: {
      agent,
      modelName: 'm',
      generateOptions: nullable(generate),
      reasoningMessage: nullable(reply),
    },
    ...methods('HookEvent', { setSystemMessage: { message: nullable('m') }, appendSystemContent: { content: 'c' } }),
    ...methods('InputEvent', { setMessages: { messages: [message] }, reject: { reason: 'r' } }),
    ...methods('PreReasoningEvent', {
      setInputMessages: { messages: [message] },
      setGenerateOptions: { changes: generate },
      setActiveTools: { names: ['t'] },
    }),
    ...methods('PostReasoningEvent', {
      setReasoningMessage: { message: nullable(reply) },
      stopAgent: { reason: 'r' },
      gotoReasoning: { messages: [message] },
    }),
    ...methods('PreActingEvent', { setArgs: { args: data() }, deny: { reason: 'r' } }),
    ...methods('PostActingEvent', { stopAgent: { reason: 'r' }, finish: { answer: 'a' } }),

    MemoryStore: { options: { maxSessions: 1 } },
    SqliteStore: { path: join(dir, 'other.db'), options: { leaseMs: 1, create: true } },
    'SqliteStore#backup': { path: join(dir, 'backup.db') },
    PostgresStore: { options: { pool, schema: 's', leaseMs: 30, pollMs: 1, create: true } },
    ...methods('BuiltinStore', STORE),
    ...methods('PostgresStore', STORE),

    writeTrace: {
      path: join(dir, 'trace.html'),
      options: { title: 't', sessions: [{ store: options.store, sessionId }], runId: 'r', children: 'c', parent: 'p' },
    },
    TraceLogger: { options: { sessionId, outputDir: dir } },
    ...methods('TraceLogger', { createChildTrace: { name: 'n', runId: 'r' }, flush: { sessionId } }),
    ErrorNotebook: { options: { storageDir: dir, maxEntries: 1, scope: fn } },
    ...methods('ErrorNotebook', {
      ...notes,
      add: { entry: { sessionId, category: 'c', description: 'd', cause: 'c', suggestion: 's' } },
      remove: { id: 'i' },
    }),
    MemoryManager: { storageDir: dir, options: { scope: fn } },
    ...methods('MemoryManager', {
      ...notes,
      add: { memory: { name: 'n', description: 'd', content: 'c' } },
      get: { name: 'n' },
      remove: { name: 'n' },
    }),
    createReflectionHook: {
      options: {
        llm,
        notebook,
        memoryManager,
        maxErrorIterations: 1,
        maxMemoryIterations: 1,
        onReflectionComplete: fn,
      },
    },

    scripted: { replies: [{ content: 'c', thinking: 't', toolCalls: [{ name: 't', id: 'i' }], stopReason: 's' }] },
    replay: { trajectory: trajectory.map(instance), options: { normalize: (request) => request } },
    caseFrom: { trajectory: trajectory.map(instance), options: { name: 'n' } },
    evaluate: {
      agent: new runspool.Agent({ llm }),
      options: {
        cases: [
          {
            name: 'n',
            inputs: ['Hi'],
            expectedTools: ['t'],
            recorded: {
              tools: [{ name: 't', content: 'c', isError: false, ask: { kind: 'k' }, turn: 1 }],
              decisions: [{ kind: 'approval', name: 't', decision: open({}), turn: 1 }],
            },
          },
        ],
        scorers: open({ s: () => 1 }),
        liveTools: ['t'],
        repeats: 1,
        concurrency: 1,
        baseline: open({ cases: [open({ name: 'n', scores: open({ s: real(1) }) })] }),
        minScores: open({ s: real(1) }),
        timeoutMs: 1,
        runOptions: () => ({}),
        onProgress: fn,
        signal,
      },
    },
    toolsCalled: { options: { tools: [{ name: 't' }], ordered: true, allowExtra: true } },
    answerEquals: { options: { normalize: fn } },
    answerContains: { options: { texts: ['t'] } },
    withinLimits: { limits: { ...budget, maxIterations: 1, maxCostUsd: real(1) } },
    judge: { options: { llm, criteria: 'c' } },
    crashTest: {
      options: {
        input: 'Go',
        trial: () => ({ createAgent: (store) => new runspool.Agent({ llm, store }), check: fn }),
        decide: fn,
      },
    },
    checkSessions: { agent, options: { prefix: 'p', tools: [] } },
    storeSuite: { options: { open: fn, leaseMs: 1 } },
    testContext: { overrides: { agentName: 'a', iteration: 1, agent, signal, step: fn } },
    agUiHandler: { agent, options: { authorize: fn, runOptions: fn, allowEdits: true, onError: fn, maxBodyBytes: 1 } },
    toNodeHandler: { handler: fn },
    studioHandler: { agent, options: { authorize: fn } },
    chatHandler: { agent, options: { authorize: fn, runOptions: fn, onError: fn, maxBodyBytes: 1, clientVersion: 7 } },
    fromAISDK: {
      model: instance({ specificationVersion: 'v3', modelId: 'm', doStream: fn }),
      options: { ...traits, providerOptions: open({ p: open({}) }), headers, idleTimeoutMs: 1, enforceOutput: true },
    },
    connectMcp: {
      servers: open({
        a: { command: join(dir, 'missing'), args: ['a'], env: headers, tools: ['t'], prefix: 'p', timeoutMs: 1 },
      }),
    },
    otelHooks: { options: { captureContent: true, providerName: 'p' } },
    createActivities: { agent, options: { runOptions: fn, drainMs: 1, cutOff: 'in_doubt' } },
    workflowIdOf: { sessionId },
    SessionClient: { options: { client: temporal, taskQueue: 'q', agent, ...policy } },
    ...methods('SessionClient', {
      start: {
        input: message,
        options: { sessionId, context, output, requestId: 'r', budget, maxIterations: 1, ...policy },
      },
      resume: { sessionId, options: { budget, maxIterations: 1, ...policy } },
      decide: { sessionId, decisions: open({ w: data() }), options: { by: 'b' } },
      steer: { sessionId, input: message },
      ...Object.fromEntries(['waits', 'cancel', 'result'].map((name) => [name, { sessionId }])),
    }),
  }
}
