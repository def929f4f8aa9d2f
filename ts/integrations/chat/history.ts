// A history is a session's trajectory, folded into turns. Streams and reloads are both made from it, so they agree.
import { withCitations } from '../../contracts/server-work.js'
import { WAIT_KINDS } from '../../contracts/session-store.js'
import type { Interaction, SkippedLog, TrajectoryEventKind, WaitKind } from '../../generated/protocol.js'
import type { ContentBlock, Message, PendingAttachment, PendingCitation, TrajectoryEvent } from '../../index.js'
import { AgentError } from '../../util/errors.js'
import {
  type ChatCall,
  type ChatWait,
  type Item,
  isPartial,
  type Placed,
  repliesOf,
  type Turn,
  type UserItem,
} from './turn.js'

type EventOf<T> = Extract<TrajectoryEvent, { type: T }>

/** Says whether the id may be one that a history or a queue gave to a message that has none. */
export function isMadeUp(id: string): boolean {
  return /^(user-\d+$|queued-)/.test(id)
}

export class History {
  readonly turns: Turn[] = []
  /** These have every call and wait of the log, also those of sub-agents and those that a rewind has removed. */
  readonly calls = new Map<string, ChatCall>()
  readonly waits = new Map<string, ChatWait>()
  /** This is the `seq` of the latest event. */
  seq = 0
  /** This is the `seq` at which a process last took the session up. */
  activeSince = 0
  /** This is the `seq` of the agent's own model call, while one is open. */
  replyingSince: number | undefined
  #messages = 0
  /** Messages that come during a model call stand after its reply. */
  #held: Message[] = []

  get last(): Turn | undefined {
    return this.turns.at(-1)
  }

  /** Begins after runs that are over, and so has none of their turns, calls and waits. */
  beginAfter({ seq, messages }: SkippedLog): void {
    this.seq = seq
    this.activeSince = seq
    this.#messages = messages
  }

  /** Finds a user's message by the id that clients know. */
  find(id: string): { turn: Turn; item: UserItem } | undefined {
    for (const turn of this.turns) {
      const item = [...turn.inputs, ...turn.items].find((it) => it.type === 'user' && it.id === id)
      if (item) return { turn, item: item as UserItem }
    }
    const message = this.#held.find((it) => it.id === id)
    return message && this.last && { turn: this.last, item: { type: 'user', id, message } }
  }

  apply(event: TrajectoryEvent): void {
    this.seq = event.seq
    switch (event.type) {
      case 'user_message':
        this.#takeInput(event)
        break
      case 'message_added':
        this.#takeAdded(event)
        break
      case 'reasoning_started':
        this.#beginReply(event)
        break
      case 'assistant_message':
        this.#addReply(event, event.blocks)
        this.#endReply()
        break
      case 'partial_reply': {
        const content: ContentBlock[] = [
          { type: 'thinking', text: event.thinking },
          { type: 'text', text: event.text },
        ]
        this.#add({ type: 'reply', content, calls: [], sources: [], isPartial: true })
        break
      }
      case 'tool_completed':
        this.#messages += 1
        break
      case 'handoff':
        this.#add({ type: 'handoff', from: event.from, to: event.to })
        break
      case 'plan': {
        const known = this.last?.items.find((item) => item.type === 'plan')
        if (known) known.steps = event.plan
        else this.#add({ type: 'plan', steps: event.plan })
        break
      }
      case 'resumed':
        this.activeSince = event.seq
        this.#end(undefined)
        break
      case 'interrupted':
        this.#end('stopped')
        break
      case 'failed':
        if (event.will_retry && this.last?.end) break
        if (event.will_retry) this.#dropPartial()
        else this.#end('failed', new AgentError(event.kind, event.message))
        break
      case 'succeeded':
        this.#succeed(event)
        break
      case 'rewind':
        this.#rewind(event)
        break
    }
    this.#takeShared(event.type === 'subagent' ? event.event : event)
  }

  /** These events count alike for the agent and for its sub-agents. */
  #takeShared(event: TrajectoryEventKind): void {
    // A summary that is asked for between runs belongs to no turn.
    if ((event.type === 'assistant_message' || event.type === 'model_used') && this.last && !this.last.end) {
      const { usage } = this.last
      for (const key of Object.keys(usage) as (keyof typeof usage)[]) usage[key] += event.usage?.[key] ?? 0
    } else if (event.type === 'waiting_for_user') {
      this.#openWait(event.interaction)
    } else if (event.type === 'wait_closed') {
      const wait = this.waits.get(event.id)
      if (wait) Object.assign(wait, { isOpen: false }, event.outcome === 'decided' && { decision: event.decision })
    } else if (event.type === 'tool_completed') {
      const call = this.calls.get(event.call_id)
      const isCancelled = event.error_code === 'cancelled'
      if (call) call.result = { content: event.output, isError: event.is_error, isCancelled }
    }
  }

  #takeInput(event: EventOf<'user_message'>): void {
    const { text, content = [{ type: 'text', text }], message_id: id, metadata } = event
    const message: Message = { role: 'user', content, id, metadata }
    const turn = this.#turnOf(event, true)
    if (this.replyingSince !== undefined) {
      this.#held.push(message)
      return
    }
    const item = { ...this.#userItem(message), isScreened: event.changed_by !== undefined }
    if (turn.items.length === 0) turn.inputs.push(item)
    else turn.items.push(item)
  }

  /** A history that was taken over from elsewhere comes as such messages too. */
  #takeAdded(event: EventOf<'message_added'>): void {
    const { role, content } = event.message
    if (role === 'assistant') this.#addReply(event, content)
    else if (role === 'user') this.#turnOf(event).items.push({ ...this.#userItem(event.message), isInjected: true })
    else this.#messages += 1
    for (const block of content.filter((it) => it.type === 'tool_result')) {
      const call = this.calls.get(block.tool_use_id)
      if (call) call.result = { content: block.content, isError: block.is_error === true }
    }
  }

  /** Gives the event's turn, which may be a new one. Messages that came before any model call were imported. */
  #turnOf({ run_id: runId, seq }: TrajectoryEvent, isInput = false): Turn {
    const { last } = this
    const isOfLast = last?.runId === runId
    const followsImport = isInput && last !== undefined && last.items.length > 0 && last.end === 'succeeded'
    if (last && isOfLast && !followsImport) return last
    // A run that asked a question has no end of its own, and neither has one that crashed and was given up.
    if (last) this.#end(last.end ?? (last.items.at(-1)?.type === 'wait' ? 'succeeded' : 'stopped'), last.error)
    const usage = { promptTokens: 0, completionTokens: 0, totalTokens: 0 }
    const turn: Turn = { id: `reply-${seq}`, runId, inputs: [], items: [], usage, citations: [], attachments: [] }
    if (runId === '') turn.end = 'succeeded'
    this.turns.push(turn)
    this.activeSince = seq
    return turn
  }

  #userItem(message: Message): Placed<UserItem> {
    const at = this.#messages++
    return { type: 'user', id: message.id ?? `user-${at}`, message, at }
  }

  #add(item: Item): void {
    this.last?.items.push({ ...item, at: this.#messages })
  }

  #beginReply(event: TrajectoryEvent): void {
    const turn = this.#turnOf(event)
    this.#endReply()
    this.#dropPartial()
    turn.end = undefined
    this.replyingSince = event.seq
  }

  /** A run that goes on writes its broken reply anew. */
  #dropPartial(): void {
    if (this.last) this.last.items = this.last.items.filter((item) => !isPartial(item))
  }

  #addReply(event: TrajectoryEvent, content: ContentBlock[]): void {
    const turn = this.#turnOf(event)
    const uses = content.filter((block) => block.type === 'tool_use')
    const calls = uses.map(({ id, name, input }): ChatCall => ({ id, name, args: input }))
    for (const call of calls) this.calls.set(call.id, call)
    const known = repliesOf(turn).flatMap((reply) => reply.sources)
    const sources = withCitations(known, [{ role: 'assistant', content }]).slice(known.length)
    this.#add({ type: 'reply', content, calls, sources })
    this.#messages += 1
    if (event.type === 'message_added' && event.source === 'input') turn.end = 'succeeded'
  }

  #endReply(): void {
    this.replyingSince = undefined
    for (const message of this.#held.splice(0)) this.last?.items.push(this.#userItem(message))
  }

  #openWait({ id, kind: named, reason, payload, tool_call: toolCall, expires_at: expiresAt }: Interaction): void {
    // A question goes by the name that its tool gave it, which is also its reason.
    const kind = named !== reason && WAIT_KINDS.includes(named) ? (named as WaitKind) : 'question'
    const wait: ChatWait = { id, kind, reason, payload, toolCall, expiresAt, isOpen: true }
    this.waits.set(id, wait)
    if (!toolCall || (kind !== 'approval' && kind !== 'client_tool')) {
      this.#add({ type: 'wait', wait })
      return
    }
    const call: ChatCall = this.calls.get(toolCall.id) ?? { ...toolCall }
    if (!this.calls.has(call.id)) this.#add({ type: 'call', call })
    // A hook may have changed the arguments, and the client must see those that will run.
    this.calls.set(
      call.id,
      Object.assign(call, toolCall, kind === 'approval' ? { approval: wait } : { clientWait: wait }),
    )
  }

  #end(end: Turn['end'], error?: AgentError): void {
    this.#endReply()
    if (this.last) Object.assign(this.last, { end, error })
  }

  #succeed({ collected }: EventOf<'succeeded'>): void {
    this.#end('succeeded')
    if (!collected || !this.last) return
    const shown = repliesOf(this.last).flatMap((reply) => reply.sources)
    const isNew = ({ id, text }: PendingCitation): boolean => !shown.some((it) => it.id === id && it.text === text)
    this.last.citations = (collected.citations as unknown as PendingCitation[]).filter(isNew)
    this.last.attachments = collected.attachments as unknown as PendingAttachment[]
  }

  #rewind({ messages: kept, before_message_id: id }: EventOf<'rewind'>): void {
    this.#endReply()
    const isKept = ({ at }: Placed<unknown>): boolean => at < kept
    while (this.last && ![...this.last.inputs, ...this.last.items].some(isKept)) this.turns.pop()
    this.#messages = kept
    const { last } = this
    if (!last) return
    const all = [...last.inputs, ...last.items]
    // A steer stands after the results that were still to come, so its count may be too low.
    const isGone = (item: Placed<Item>): boolean =>
      item.type === 'user' ? item.id === id || !isKept(item) : item.type === 'reply' && !item.isPartial && !isKept(item)
    const firstGone = all.findIndex(isGone)
    if (firstGone < 0) return
    last.items = last.items.slice(0, Math.max(0, firstGone - last.inputs.length))
    Object.assign(last, { inputs: last.inputs.filter(isKept), end: 'succeeded', citations: [], attachments: [] })
  }
}
