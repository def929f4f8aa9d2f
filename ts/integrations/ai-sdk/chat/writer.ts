// A writer tracks the parts that a client has of one assistant message, and makes the chunks that add what it lacks.
import type { Dict } from '../../../contracts/messages.js'
import type { AgentEvent } from '../../../index.js'
import { isObject } from '../../../util/check.js'
import type { Update } from '../../chat/follow.js'
import { isPartial, repliesOf, type Turn } from '../../chat/turn.js'
import type { View } from '../../chat/view.js'
import { metadataOf, type Part, partsOf } from './messages.js'
import { isAnswerPending, isSameJson, toolChunks } from './tool-chunks.js'

const DISCARDED = { runspool: { discarded: true } }

export class MessageWriter {
  readonly #shown: Map<string, Part>
  /** These are the keys of what has been streamed of a reply that is not stored whole. */
  readonly #draft = new Set<string>()
  /** These are the ids of the calls whose input is being streamed, by their index in the reply. */
  readonly #draftCalls = new Map<number, string>()
  #draftStep = 0
  /** The draft has broken off. If the run goes on, the model writes it anew. */
  #hasPartial = false
  #isStepOpen = false

  constructor(
    readonly view: View,
    readonly turn: Turn,
    shown: Part[],
    readonly clientVersion: number,
  ) {
    this.#shown = keyed(shown)
  }

  *take(update: Update): Generator<Dict> {
    if (update.type === 'stored') return yield* this.catchUp(false)
    if (this.turn !== this.view.history.last) return
    switch (update.type) {
      case 'agent.token':
        return yield* this.#stream('text', update.data)
      case 'agent.thinking':
        return yield* this.#stream('reasoning', update.data)
      case 'agent.tool_call_delta':
        return yield* this.#streamInput(update)
      case 'agent.discard':
        return yield* this.#takeBack([...this.#draft])
      case 'agent.tool_progress':
        yield { type: 'data-progress', data: { toolCallId: update.toolCallId, data: update.data }, transient: true }
    }
  }

  /** Sends what is stored and not shown yet. `isLast` says that the stream is about to end. */
  *catchUp(isLast: boolean): Generator<Dict> {
    // A broken reply may yet be written anew, and text is hard to take back.
    const items = this.turn.items.filter((item) => isLast || !isPartial(item))
    const wanted = keyed(partsOf({ ...this.turn, items }))
    const replies = repliesOf(this.turn)
    const hasPartial = replies.some(isPartial)
    if (this.#hasPartial && !hasPartial) yield* this.#takeBack([...this.#draft])
    this.#hasPartial = hasPartial
    const isDraftOver = isLast || (replies.length >= this.#draftStep && !hasPartial)
    if (isDraftOver) {
      const fits = (key: string): boolean =>
        wanted.has(key) && textIn(wanted.get(key)).startsWith(textIn(this.#shown.get(key)))
      yield* this.#takeBack([...this.#draft].filter((key) => !fits(key)))
    }
    for (const [key, part] of wanted) {
      if (part.type === 'step-start' && !this.#shown.has(key)) yield* this.#endDraft()
      yield* this.#show(key, part, isLast)
    }
    if (isLast || (!hasPartial && replies.length >= this.#draftStep)) yield* this.#endDraft()
    if (isLast && this.#isStepOpen) yield { type: 'finish-step' }
  }

  start(): Dict {
    return {
      type: 'start',
      messageId: this.turn.id,
      messageMetadata: { ...metadataOf(this.view, this.turn), status: 'running' },
    }
  }

  *#show(key: string, part: Part, isLast: boolean): Generator<Dict> {
    const shown = this.#shown.get(key)
    if (part.type === 'step-start') return yield* this.#startStep(key)
    if (part.type === 'text' || part.type === 'reasoning') {
      const [has, text] = [textIn(shown), textIn(part)]
      const rest = text.startsWith(has) ? text.slice(has.length) : text
      if (rest) yield* this.#write(part.type, key, rest)
      this.#shown.set(key, part)
    } else if ('toolCallId' in part) {
      if (!isLast && isAnswerPending(shown, part)) return
      yield* toolChunks(shown, part, this.clientVersion)
      this.#shown.set(key, { approval: shown?.approval, ...part })
    } else if (!shown || !isSameJson(shown.data, part.data)) {
      // The chunk for data, a source or a file is the part itself.
      yield part
      this.#shown.set(key, part)
    }
  }

  *#startStep(key: string): Generator<Dict> {
    if (this.#shown.has(key)) return
    if (this.#isStepOpen) yield { type: 'finish-step' }
    this.#isStepOpen = true
    this.#shown.set(key, { type: 'step-start' })
    yield { type: 'start-step' }
  }

  *#beginDraft(): Generator<Dict> {
    if (this.#draft.size > 0) return
    this.#draftStep = repliesOf(this.turn).length + 1
    yield* this.#startStep(`step-start-${this.#draftStep}`)
    // Whatever the client has of this step is from a try that was stopped.
    const stale = ['text', 'reasoning'].map((type) => `${type}-${this.#draftStep}`)
    yield* this.#takeBack(stale.filter((key) => this.#shown.has(key)))
  }

  *#stream(type: 'text' | 'reasoning', delta: string): Generator<Dict> {
    yield* this.#beginDraft()
    yield* this.#write(type, `${type}-${this.#draftStep}`, delta)
  }

  *#write(type: string, id: string, delta: string): Generator<Dict> {
    if (!this.#draft.has(id)) yield { type: `${type}-start`, id }
    this.#draft.add(id)
    this.#shown.set(id, { type, text: textIn(this.#shown.get(id)) + delta })
    yield { type: `${type}-delta`, id, delta }
  }

  /** A call that comes with no id, as when the session has used the model's, is shown once it is stored. */
  *#streamInput({ index, name, data, modelCallId: id }: AgentEvent<'agent.tool_call_delta'>): Generator<Dict> {
    if (id && !this.#draft.has(`tool:${id}`)) {
      yield* this.#beginDraft()
      this.#draftCalls.set(index, id)
      this.#draft.add(`tool:${id}`)
      this.#shown.set(`tool:${id}`, { type: `tool-${name}`, toolCallId: id, state: 'input-streaming' })
      yield { type: 'tool-input-start', toolCallId: id, toolName: name, providerExecuted: true }
    }
    const toolCallId = this.#draftCalls.get(index)
    if (toolCallId && data) yield { type: 'tool-input-delta', toolCallId, inputTextDelta: data }
  }

  *#endDraft(): Generator<Dict> {
    for (const id of this.#draft) if (!id.startsWith('tool:')) yield { type: `${this.#shown.get(id)?.type}-end`, id }
    this.#draft.clear()
    this.#draftCalls.clear()
  }

  /** AI SDK 7 can empty the latest step. For 6 the parts stay, and are marked. */
  *#takeBack(keys: string[]): Generator<Dict> {
    if (keys.length === 0) return
    this.#draftCalls.clear()
    if (this.clientVersion >= 7) {
      const all = [...this.#shown.keys()]
      for (const key of all.slice(all.findLastIndex((it) => it.startsWith('step-start')) + 1)) this.#shown.delete(key)
      this.#draft.clear()
      yield { type: 'reset-step' }
      return
    }
    for (const id of keys) {
      const { type, toolCallId } = this.#shown.get(id) as Part
      this.#shown.delete(id)
      if (!this.#draft.delete(id)) continue
      const failure = { toolCallId, errorText: 'The model did not finish this call.', providerMetadata: DISCARDED }
      yield toolCallId
        ? { type: 'tool-output-error', ...failure }
        : { type: `${type}-end`, id, providerMetadata: DISCARDED }
    }
  }
}

function textIn(part: Part | undefined): string {
  return typeof part?.text === 'string' ? part.text : ''
}

/** Gives each part a key that it has in every copy of its message. */
function keyed(parts: Part[]): Map<string, Part> {
  const byKey = new Map<string, Part>()
  let [step, others] = [0, 0]
  for (const part of parts) {
    const { type, providerMetadata: about } = part
    if (isObject(about) && isObject(about.runspool) && about.runspool.discarded) continue
    if (type === 'step-start') [step, others] = [step + 1, 0]
    if (type === 'step-start' || type === 'text' || type === 'reasoning') {
      const before = byKey.get(`${type}-${step}`)
      byKey.set(`${type}-${step}`, before ? { type, text: textIn(before) + textIn(part) } : part)
    } else if ('toolCallId' in part) byKey.set(`tool:${part.toolCallId}`, part)
    else byKey.set(type.startsWith('data-') ? `${type}:${part.id}` : `other-${step}-${others++}`, part)
  }
  return byKey
}
