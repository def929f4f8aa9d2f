// The sessions of the stored-format fixtures: how each was written, and how it must go on.
// A released fixture is never written again, so what it was written with must stay here.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Agent, AgentError, clientTool, OrchestratorAgent, PlanSolveAgent, toolResult } from 'runspool'
import { createActivities } from 'runspool/temporal'
import { scripted } from 'runspool/testing'
import { APIS, signatureOf, startApi } from '../apis.mjs'
import {
  approving,
  calling,
  cast,
  child,
  echo,
  job,
  planning,
  spawning,
  submitting,
  textOf,
  toolNames,
} from '../cast.mjs'
import { anyTool, deferred, tempDir } from '../index.mjs'

const AWKWARD = 'Blåbær 🫐 "quoted" \\ \0 it\'s\n-- a line'
/** This is long enough to be packed. */
const RULES = AWKWARD.repeat(10)
const COUNT = { type: 'object', properties: { count: { type: 'number' } }, required: ['count'] }
const APPROVED = { approved: true }
const guarded = { requireApproval: true }
const allText = ({ messages }) => messages.map(textOf).join(' | ')
const start = (agent) => agent.run('Go', { onInterrupt: 'return' })

/**
 * Each has `agent(stage)`, and `write(agent, stage)` unless one run does it. The session is then in `status`, and
 * `waits` for these kinds. Given `input`, or resumed with `decision` for each wait, it gives `answer`, and
 * only `ran` is run for it.
 */
export const SESSIONS = {
  'idle/imported': {
    agent: (stage) => stage.agent({ agent: ['', allText] }),
    write: (agent, { id }) =>
      agent.sessions.create({
        id,
        messages: [
          { role: 'user', content: 'I am Ada', metadata: { from: 'import' } },
          { role: 'assistant', content: 'Noted' },
        ],
      }),
    status: 'idle',
    input: 'Who am I?',
    answer: 'I am Ada | Noted | Who am I?',
  },

  'idle/rewound': {
    agent: (stage) =>
      stage.agent(
        { agent: ['Noted', stage.isWriting ? calling(['pay']) : allText] },
        { tools: [stage.tool('pay', undefined, guarded)] },
      ),
    async write(agent, { id }) {
      await agent.run('I am Ada')
      await agent.run({ role: 'user', id: 'm', content: 'Pay' }, { requestId: 'm' })
      await agent.sessions.rewind(id, { beforeMessageId: 'm' })
    },
    status: 'idle',
    input: 'Who am I?',
    answer: 'I am Ada | Noted | Who am I?',
  },

  'finished/steered': {
    agent: (stage) =>
      stage.agent(
        {},
        {
          llm: scripted([
            new AgentError('rate_limited', 'Slow down'),
            { thinking: 'Look first', content: 'Looking', ...calling(['look', { at: 0.1 }], ['break'], ['none']) },
            'A draft',
            'No JSON',
            '{"count":3}',
          ]),
          systemPrompt: ({ metadata }) => `Serve ${metadata.tenant}.`,
          generateOptions: { temperature: 0.2, stop: ['END'] },
          tools: [
            stage.tool('look', async () => {
              await stage.elsewhere().sessions.steer(stage.id, 'Count them too')
              return AWKWARD
            }),
            stage.tool('break', () => Promise.reject(new Error('It broke'))),
          ],
          hooks: {
            name: 'editor',
            onPreReasoning(event, { iteration }) {
              if (iteration === 2)
                event.setInputMessages([...event.getInputMessages(), { role: 'user', content: 'Psst' }])
            },
            onPostReasoning(event) {
              if (textOf(event.getReasoningMessage()) === 'A draft')
                event.gotoReasoning({ role: 'user', content: 'Again' })
            },
            onPreActing: (event) => event.getToolCall().name === 'look' && event.setArgs({ at: 0.25 }),
            onPostActing: (event) =>
              event.isError() ? event.appendSystemContent('Careful.') : event.setSystemMessage('Count.'),
          },
        },
      ),
    write: (agent) =>
      agent.run(
        {
          role: 'user',
          content: [
            { type: 'text', text: AWKWARD },
            { type: 'image', mime: 'image/png', url: 'https://example.com/berries.png' },
            { type: 'file', mime: 'text/csv', name: 'berries.csv', data: 'YSxi' },
          ],
        },
        {
          context: { testId: 'berries', metadata: { tenant: 'acme' } },
          output: COUNT,
          budget: { maxToolCalls: 9 },
          maxIterations: 9,
        },
      ),
    status: 'succeeded',
    answer: '{"count":3}',
  },

  'finished/compacted': {
    agent: (stage) =>
      stage.agent(
        {},
        {
          llm: scripted((request) => {
            const text = allText(request)
            if (text.endsWith('And now?')) return `gist: ${text.includes('The gist')}, first: ${text.includes('First')}`
            const promptTokens = text.endsWith('Second') ? 900 : 10
            return { content: 'Yes', usage: { promptTokens, completionTokens: 5, totalTokens: promptTokens + 5 } }
          }),
          compaction: { maxTokens: 1000, keepTurns: 1, llm: scripted(stage.isWriting ? ['The gist'] : []) },
        },
      ),
    async write(agent) {
      for (const input of ['First', 'Second', 'Third']) await agent.run(input)
    },
    status: 'succeeded',
    input: 'And now?',
    answer: 'gist: true, first: false',
  },

  // The log is long enough to be opened from its snapshot.
  'finished/snapshot': {
    agent(stage) {
      const tell = (request) => `gist: ${allText(request).includes('The gist')}`
      const compaction = { maxTokens: 1000, keepTurns: 1, llm: scripted(() => 'The gist') }
      return stage.agent({}, { llm: scripted(tell), compaction })
    },
    async write(agent) {
      for (let turn = 0; turn < 8; turn++) await agent.run(`${turn} ${'word '.repeat(200)}`, { requestId: `r${turn}` })
    },
    status: 'succeeded',
    input: 'And now?',
    answer: 'gist: true',
  },

  // An input answered a question, and a sent steer joined the run that it began.
  'finished/joined': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['ask']), calling(['draw']), 'Drawn'] },
        {
          tools: [
            stage.tool('ask', () => toolResult({ content: 'Asked', ask: { kind: 'text' } })),
            stage.tool('draw', async (_, { agent }) => {
              agent.addPendingCitation({ id: '1', title: 'Draft', text: 'Draft' })
              agent.clearPendingBuffers()
              agent.addPendingAttachment({ name: 'a.txt', mime: 'text/plain', contentString: AWKWARD })
              await agent.send('In blue', { whenBusy: 'steer', requestId: 'blue' })
            }),
          ],
        },
      ),
    write: (agent) => agent.run('Go').then(() => agent.run('A boat')),
    status: 'succeeded',
    answer: 'Drawn',
  },

  'finished/trimmed': {
    agent(stage) {
      const overflow = new AgentError('context_overflow', 'prompt is too long: 3000 tokens > 2000 maximum')
      const tell = (request) => `cut: ${allText(request).includes('left out here')}`
      return stage.agent({}, { llm: scripted(stage.isWriting ? [overflow, 'Yes'] : [tell]) })
    },
    write: (agent) => agent.run('word '.repeat(2400)),
    status: 'succeeded',
    input: 'And now?',
    answer: 'cut: true',
  },

  'finished/decided': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['pay']), calling(['pay']), calling(['ask']), calling(['confirm']), echo] },
        {
          tools: [
            stage.tool('pay', undefined, guarded),
            stage.tool('ask', () => toolResult({ content: 'Asked', ask: { kind: 'text' } })),
            stage.tool('confirm', async (_, { agent, interrupt }) => {
              await interrupt('Quick?', {}, { timeoutMs: 1 }).catch(() => {})
              agent.once('agent.interrupt', ({ id }) => agent.continue({ word: 'sure' }, id))
              return (await interrupt('Sure?')).word
            }),
          ],
          hooks: { onPostActing: (event) => event.getToolCall().name === 'confirm' && event.finish(event.getResult()) },
        },
      ),
    async write(agent, { id }) {
      const decide = ({ pending }, decision) => agent.resume(id, { decisions: { [pending[0].id]: decision } })
      const second = await decide(await agent.run('Go'), { approved: true, args: { euros: 5 } })
      await decide(await decide(second, { approved: false, reason: 'Once is enough' }), { answer: 'Blue' })
    },
    status: 'succeeded',
    answer: 'sure',
  },

  'stopped/failed': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['look']), stage.isWriting ? new AgentError('auth', 'Wrong key') : echo] },
        { tools: [stage.tool('look')] },
      ),
    write: (agent) => start(agent).catch(() => {}),
    status: 'failed',
    answer: 'look done',
  },

  'stopped/cancelled': {
    agent: (stage) =>
      stage.agent({ agent: [calling(['pay']), 'Not paid'] }, { tools: [stage.tool('pay', undefined, guarded)] }),
    write: (agent, { id }) => start(agent).then(() => agent.sessions.cancel(id)),
    status: 'interrupted',
    input: 'Leave it',
    answer: 'Not paid',
  },

  'stopped/shut-down': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['sync']), echo] },
        {
          tools: [
            stage.tool('sync', (_, { agent }) => (stage.isWriting ? agent.close() : 'Synced'), { idempotent: true }),
          ],
        },
      ),
    status: 'interrupted',
    ran: ['sync'],
    answer: 'Synced',
  },

  'stopped/cited': {
    agent: (stage) =>
      stage.agent(
        {
          agent: [
            calling(['look']),
            (request, ctx) => {
              if (!stage.isWriting) return `${request.system === RULES} ${ctx.agent.getPendingCitations()[0].text}`
              ctx.onToken('Half of it')
              return new AgentError('auth', 'Wrong key')
            },
          ],
        },
        {
          systemPrompt: () => RULES,
          tools: [
            stage.tool('look', (_, { agent }) =>
              agent.addPendingCitation({ id: '1', title: 'Berries', text: AWKWARD }),
            ),
          ],
        },
      ),
    write: (agent) => start(agent).catch(() => {}),
    status: 'failed',
    answer: `true ${AWKWARD}`,
  },

  'waiting/approval': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['look'], ['pay', { euros: 30 }]), echo] },
        {
          tools: [
            stage.tool('look'),
            stage.tool('pay', (args, ctx) => `${args.euros} for ${ctx.metadata.tenant}`, guarded),
          ],
        },
      ),
    write: (agent) => agent.run('Go', { context: { metadata: { tenant: 'acme' } } }),
    waits: ['approval'],
    decision: APPROVED,
    ran: ['pay'],
    answer: 'look done + 30 for acme',
  },

  'waiting/review': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['look']), calling(['send']), echo] },
        {
          tools: [stage.tool('look'), stage.tool('send')],
          hooks: { onPostReasoning: (event) => stage.isWriting && event.stopAgent('Check it') },
        },
      ),
    async write(agent, { id }) {
      const { pending } = await start(agent)
      await agent.resume(id, { decisions: { [pending[0].id]: { approved: false, reason: 'Just send it' } } })
    },
    waits: ['review'],
    decision: APPROVED,
    ran: ['send'],
    answer: 'send done',
  },

  'waiting/question': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['ask']), echo] },
        {
          tools: [
            stage.tool('ask', () =>
              toolResult({ content: 'Asked', ask: { kind: 'choice', payload: { of: ['Red'] } } }),
            ),
          ],
        },
      ),
    waits: ['question'],
    decision: { answer: 'Red' },
    answer: 'Asked + Red',
  },

  'waiting/interrupt': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['book']), echo] },
        {
          tools: [
            stage.tool('book', async (_, { step, interrupt }) => {
              await step('log in', () => stage.note('log in'))
              const offer = await step('quote', () => step('price', () => ({ euros: stage.isWriting ? 200 : 999 })))
              return `${(await interrupt('Book?', offer)).seat} for ${offer.euros}`
            }),
          ],
        },
      ),
    waits: ['interrupt'],
    decision: { seat: '3A' },
    ran: ['book'],
    answer: '3A for 200',
  },

  'waiting/interrupt-in-hooks': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['send']), echo] },
        {
          tools: [stage.tool('send', ({ to }) => `Sent to ${to}`)],
          hooks: {
            onPreReasoning: (event, { interrupt }) => event.getMemory().length === 1 && interrupt('Begin?'),
            onPreActing: async (event, { interrupt }) => event.setArgs(await interrupt('To whom?')),
          },
        },
      ),
    write: async (agent, { id }) =>
      agent.resume(id, { ...approving(...(await start(agent)).pending), onInterrupt: 'return' }),
    waits: ['interrupt'],
    decision: { to: 'Ada' },
    ran: ['send'],
    answer: 'Sent to Ada',
  },

  'waiting/tool-in-doubt': {
    agent: (stage) => stage.agent({ agent: [calling(['pay']), echo] }, { tools: [stage.tool('pay', stage.crash)] }),
    afterCrash: (agent, { id }) => agent.resume(id),
    waits: ['tool_in_doubt'],
    decision: { result: 'It was paid' },
    answer: 'It was paid',
  },

  'waiting/client-tool': {
    agent: (stage) => {
      const locate = clientTool({ name: 'locate', description: 'Asks the browser', parameters: { type: 'object' } })
      return stage.agent({ agent: [calling(['locate']), echo] }, { tools: [locate] })
    },
    waits: ['client_tool'],
    decision: { result: 'Oslo' },
    answer: 'Oslo',
  },

  'waiting/elicitation': {
    agent: (stage) => {
      const book = stage.tool('book', (_, { elicit }) => elicit('How many?', { requestedSchema: COUNT }))
      return stage.agent({ agent: [calling(['book']), echo] }, { tools: [book] })
    },
    waits: ['elicitation'],
    decision: { action: 'accept', content: { count: 2 } },
    ran: ['book'],
    answer: '{"action":"accept","content":{"count":2}}',
  },

  'waiting/in-reconcile': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['pay']), echo] },
        { tools: [stage.tool('pay', stage.crash, { reconcile: (_, { interrupt }) => interrupt('What happened?') })] },
      ),
    afterCrash: (agent, { id }) => agent.resume(id, { onInterrupt: 'return' }),
    waits: ['interrupt'],
    decision: { result: 'It was paid' },
    answer: 'It was paid',
  },

  // The signal is in the inbox, and no process has applied it yet.
  'waiting/signal': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['listen']), echo] },
        {
          tools: [
            stage.tool('listen', async (_, { sleep, waitFor }) => {
              await sleep(0)
              return (await waitFor('paid', { timeoutMs: Number.MAX_SAFE_INTEGER })).by
            }),
          ],
        },
      ),
    write: (agent, { id }) => start(agent).then(() => agent.sessions.signal(id, 'paid', { by: 'card' })),
    waits: ['signal'],
    ran: ['listen'],
    answer: 'card',
  },

  // Ada's first decision is in the log, and her second is in the inbox.
  'waiting/decided': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['pay']), calling(['pay']), echo] },
        { tools: [stage.tool('pay', undefined, guarded)] },
      ),
    async write(agent, { id }) {
      const { pending } = await agent.resume(id, { ...approving(...(await start(agent)).pending), by: 'ada' })
      await agent.sessions.decide(id, approving(...pending).decisions, { by: 'ada' })
    },
    waits: ['approval'],
    ran: ['pay'],
    answer: 'pay done',
  },

  // Temporal's activities mark their runs so, and workers leave them alone.
  'waiting/external': {
    agent: (stage) =>
      stage.agent({ agent: [calling(['pay']), echo] }, { tools: [stage.tool('pay', undefined, guarded)] }),
    async write(agent, { id: sessionId }) {
      const { asyncLocalStorage } = await import('@temporalio/activity')
      const context = { info: {}, cancellationSignal: new AbortController().signal, heartbeat() {} }
      const opening = { messages: [{ role: 'user', content: [{ type: 'text', text: 'Go' }] }], context: {} }
      await asyncLocalStorage.run(context, () =>
        createActivities(agent).runspoolAdvance({ sessionId, runId: 'r', opening }),
      )
    },
    waits: ['approval'],
    decision: APPROVED,
    ran: ['pay'],
    answer: 'pay done',
  },

  'waiting/plan': {
    agent: (stage) =>
      stage.agent(
        { agent: [planning(), planning('Pack', 'Ship'), 'Packed', 'Shipped', 'All done'] },
        { confirmPlan: true },
        PlanSolveAgent,
      ),
    waits: ['review'],
    decision: APPROVED,
    answer: 'All done',
  },

  'crashed/in-tool': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['sync']), echo] },
        {
          tools: [
            stage.tool(
              'sync',
              async (_, { step, idempotencyKey }) => {
                const first = await step('key', () => stage.note('key') ?? idempotencyKey)
                await stage.crash()
                return `same key: ${first === idempotencyKey}`
              },
              { idempotent: true },
            ),
          ],
        },
      ),
    status: 'crashed',
    ran: ['sync'],
    answer: 'same key: true',
  },

  'crashed/with-new-limits': {
    agent: (stage) =>
      stage.agent(
        { agent: [calling(['sync'], ['pay']), echo] },
        {
          maxIterations: 1,
          tools: [
            stage.tool('sync', () => (stage.isWriting ? new Promise(() => {}) : 'Synced'), { idempotent: true }),
            stage.tool('pay', () => stage.crash().then(() => 'Paid'), { ...guarded, idempotent: true }),
          ],
        },
      ),
    write(agent, { id }) {
      agent.once('agent.interrupt', (wait) => agent.resume(id, { ...approving(wait), maxIterations: 2 }))
      return start(agent)
    },
    status: 'crashed',
    ran: ['sync', 'pay'],
    answer: 'Synced + Paid',
  },

  'crashed/in-plan': {
    agent: (stage) =>
      stage.agent(
        {
          agent: [
            planning('Pack', 'Fly', 'Unpack'),
            'Packed',
            calling(['fail_step', { reason: 'Fog' }]),
            planning('Drive'),
            calling(['drive']),
            () => stage.crash().then(() => 'Driven'),
            'Arrived',
          ],
        },
        { tools: [stage.tool('drive')] },
        PlanSolveAgent,
      ),
    status: 'crashed',
    answer: 'Arrived',
  },

  'nested/waiting': {
    agent: (stage) =>
      stage.agent(
        { agent: [spawning('manager'), echo], manager: [spawning('clerk'), echo], clerk: [calling(['pay']), echo] },
        {
          subAgents: [
            child('manager', { tools: ['spawn_subagent'] }),
            child('clerk', { tools: [stage.tool('pay', undefined, guarded)] }),
          ],
        },
      ),
    waits: ['approval'],
    decision: APPROVED,
    ran: ['pay'],
    answer: 'pay done',
  },

  // There was a handoff and one back. After a third, an agent as a tool waits.
  'nested/handed-off': {
    agent(stage) {
      const clerk = new Agent({ name: 'clerk', tools: [stage.tool('pay', undefined, guarded)] })
      const billing = new Agent({ name: 'billing', tools: [clerk.asTool()], handoffs: () => [first] })
      const parts = {
        agent: [calling(['transfer_to_billing'])],
        billing: ['', calling(['transfer_to_agent']), '', calling(['clerk', { input: 'Pay' }]), echo],
        clerk: [calling(['pay']), echo],
      }
      const first = stage.agent(parts, { handoffs: [billing] })
      return first
    },
    waits: ['approval'],
    decision: APPROVED,
    ran: ['pay'],
    answer: 'pay done',
  },

  'nested/crashed': {
    agent: (stage) =>
      stage.agent(
        {
          agent: [
            submitting(job('dig'), job('plant', 'dig')),
            (request) => `planted: ${allText(request).includes('Planted')}`,
          ],
          worker: [
            calling(['work']),
            (request) => (allText(request).includes('plant') ? stage.crash().then(() => 'Planted') : 'Dug'),
          ],
        },
        { subAgents: [child('worker', { tools: [stage.tool('work')] })] },
        OrchestratorAgent,
      ),
    status: 'crashed',
    answer: 'planted: true',
  },

  // A worker refused one input, then retried another until it gave up. A third is still in the inbox.
  'sent/given-up': {
    agent: (stage) => {
      const llm = scripted(stage.isWriting ? () => new AgentError('server_error', 'Overloaded') : allText)
      const hooks = { onInput: (event) => textOf(event.getMessages()[0]) === 'Rude' && event.reject('Be kind') }
      return stage.agent({}, { name: 'sent', llm, hooks })
    },
    async write(agent, { id }) {
      await agent.send('Rude', { requestId: 'first' })
      const { runId } = await agent.send('Go', { requestId: 'second', context: { agentName: 'alias' } })
      await agent.send('Later', { at: new Date('2100-01-01') })
      const worker = agent.work({ maxAttempts: 2, onError() {} })
      await agent.sessions.result(id, { runId }).catch(() => worker.stop())
    },
    status: 'failed',
    answer: 'Go',
  },

  // A worker gave up on beginning an input. A steer and a replacement are due far in the future.
  'sent/stalled': {
    agent: (stage) => stage.agent({}, { name: 'stalled', llm: scripted(allText) }),
    async write(agent) {
      await agent.send('Go')
      for (const whenBusy of ['steer', 'replace']) await agent.send('Later', { whenBusy, at: new Date('2100-01-01') })
      const { promise, resolve } = deferred()
      const runOptions = () => Promise.reject(new Error('No database'))
      const worker = agent.work({ maxAttempts: 1, runOptions, onError: resolve })
      await promise
      await worker.stop()
    },
    status: 'failed',
    input: 'Anew',
    answer: 'Anew',
  },

  'loaded/tools-and-skills': {
    agent(stage) {
      const skillsDir = tempDir()
      writeFileSync(join(skillsDir, 'SKILL.md'), '---\nname: paying\ndescription: How to pay\n---\nPay once.')
      const replies = [
        calling(['search_tools', { query: 'pay' }], ['load_skill', { name: 'paying' }]),
        calling(['pay']),
        (request) => toolNames(request).join(' '),
      ]
      const tools = ['pay', 'hidden'].map((name) => stage.tool(name, undefined, { ...guarded, deferred: true }))
      return stage.agent({ agent: replies }, { tools, skillsDir })
    },
    waits: ['approval'],
    decision: APPROVED,
    ran: ['pay'],
    answer: 'load_skill search_tools pay',
  },

  // A long result was stored whole, and the idle session was then summarised.
  'loaded/offloaded': {
    agent(stage) {
      const writing = [{ toolCalls: [{ id: 'long', name: 'dump' }] }, 'Done', 'In short']
      const reading = [calling(['read_result', { callId: 'long', offset: 100 }]), (it) => echo(it).split('\n')[0]]
      const tools = [stage.tool('dump', () => `${'x'.repeat(100)}${AWKWARD}`)]
      const llm = scripted(stage.isWriting ? writing : reading)
      return stage.agent({}, { llm, tools, offloadToolResults: true, maxToolResultBytes: 80 })
    },
    write: (agent, { id }) => agent.run('Go').then(() => agent.compact(id)),
    status: 'succeeded',
    input: 'Read on',
    answer: AWKWARD.split('\n')[0],
  },

  ...Object.fromEntries(APIS.map((api) => [`thinking/${api}`, signedThinking(api)])),
}

/** A server's signature, which it must be sent again. */
function signedThinking(api) {
  return {
    async agent(stage) {
      const first = { thinking: 'Pay first', calls: [['pay']], usage: { cached: 4, reasoning: 2 } }
      const second = ({ body }) => `signed: ${JSON.stringify(body).includes(signatureOf(first.thinking))}`
      const { llm } = await startApi(stage.t, api, [stage.isWriting ? first : second], {
        pricing: { input: 1, output: 2 },
      })
      return stage.agent({}, { llm, tools: [stage.tool('pay', undefined, guarded)] })
    },
    waits: ['approval'],
    decision: APPROVED,
    ran: ['pay'],
    answer: 'signed: true',
  }
}

/** What a session's agent is made with. `crash` never returns while the fixtures are written, and does nothing later. */
export function stageFor(t, id, store, { isWriting = false } = {}) {
  const ran = []
  const stuck = deferred()
  const note = (name) => void ran.push(name)
  return {
    t,
    id,
    isWriting,
    ran,
    note,
    stuck: stuck.promise,
    crash: async () => isWriting && new Promise(() => stuck.resolve()),
    elsewhere: () => new Agent({ store }),
    agent: (parts, options, Kind = Agent) => new Kind({ llm: cast(parts).llm, store, sessionId: id, ...options }),
    tool: (name, execute = () => `${name} done`, more = {}) =>
      anyTool(name, (args, ctx) => note(name) ?? execute(args, ctx), more),
  }
}

/** Writes every session, as far as it goes before the process is killed. */
export async function writeSessions(t, store) {
  for (const [id, { agent, write = start }] of Object.entries(SESSIONS)) {
    const stage = stageFor(t, id, store, { isWriting: true })
    await Promise.race([write(await agent(stage), stage), stage.stuck])
  }
}
