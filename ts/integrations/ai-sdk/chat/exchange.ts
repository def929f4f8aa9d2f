// An exchange serves one POST or one reconnect. A client takes a stream for one message, so it is about one run.
import type { Dict } from '../../../contracts/messages.js'
import { isObject } from '../../../util/check.js'
import { type Answer, decide } from '../../chat/decisions.js'
import { ClientError, explain, hasCode, type OnError } from '../../chat/failure.js'
import { follow } from '../../chat/follow.js'
import type { ChatSession } from '../../chat/session.js'
import type { Turn, TurnStatus } from '../../chat/turn.js'
import { metadataOf, userOf } from './messages.js'
import type { Posted } from './request.js'
import { isSameJson } from './tool-chunks.js'
import { MessageWriter } from './writer.js'

const FINISH_REASONS: Partial<Record<TurnStatus, string>> = { succeeded: 'stop', waiting: 'tool-calls' }

export class Exchange {
  #writer: MessageWriter | undefined
  #refusal: { error: unknown } | undefined

  constructor(
    readonly session: ChatSession,
    readonly options: { onError?: OnError; clientVersion?: number },
    /** This is undefined for a reconnect. */
    readonly posted: Posted | undefined,
  ) {}

  /** Does what the request asks for, whether or not the answer is ever read. Gives false if there is nothing to stream. */
  async begin(): Promise<boolean> {
    try {
      const { said, isEdit, isRegenerate } = this.posted ?? {}
      if (said && !isEdit && !isRegenerate) await this.session.expect(said)
      await this.session.view.refresh()
      if (!this.posted) return await this.#reconnect()
      await this.#post(this.posted)
    } catch (error) {
      this.#refusal = { error }
    }
    return true
  }

  async *chunks(gone: AbortSignal): AsyncGenerator<Dict | string> {
    try {
      if (this.#refusal) throw this.#refusal.error
      yield* this.#stream(gone)
    } catch (error) {
      yield { type: 'error', errorText: explain(error, this.options.onError).message }
    }
    yield '[DONE]'
  }

  async #reconnect(): Promise<boolean> {
    const { session } = this
    const { view } = session
    await session.carryOn()
    const { last } = view.history
    // A page that was reloaded has to be handed the calls that wait for it once more.
    const waitsForClient = view.info?.pending.some(({ kind }) => kind === 'client_tool') ?? false
    if (!session.run && !view.isRunning && !view.isDue && !waitsForClient) return false
    const isLastOver = !last || ['succeeded', 'stopped'].includes(view.statusOf(last))
    const isQueueNext = isLastOver || (!view.isRunning && view.info?.pending.every(({ kind }) => kind === 'question'))
    session.runId ??= (isQueueNext ? view.queue[0]?.runId : undefined) ?? last?.runId
    return true
  }

  async #post(posted: Posted): Promise<void> {
    const { session } = this
    const { view } = session
    const { said, continued, isRegenerate } = posted
    const known = said && view.find(said.id)
    if (said && known) {
      const { item, turn } = known
      const isChanged = !isSameJson(userOf(item).parts, userOf({ id: said.id, message: said }).parts)
      // A client that sends its latest message again unchanged may only have lost the connection, and joins the run.
      if (posted.isEdit && (isChanged || (turn && turn !== view.history.last))) return session.redo(item, [said])
      if (isRegenerate && turn) return session.redo(item, [item.message])
    }

    const answers = this.#answers(posted)
    try {
      if (answers.length > 0) await session.resume(decide(view, answers).decisions)
      else if (!said || known) await session.carryOn(posted.resumes)
    } catch (error) {
      // Another client has answered first, and the stream shows what came of that.
      if (!hasCode(error, 'not_pending')) throw error
      await view.refresh()
    }
    if (said && !known) return session.say([said])
    const turn = view.history.turns.find(({ id }) => id === continued?.id)
    session.runId = known?.runId ?? turn?.runId ?? session.runId
    // Anything but an error would have a client that sends automatically do so again, for ever.
    if (!session.runId) throw new ClientError('not_pending', 'That message is not in this chat. Load the chat again.')
  }

  /** Only a wait that is open takes an answer, and nothing else of the client's parts counts. */
  #answers({ toolParts, decisions }: Posted): Answer[] {
    return (this.session.view.info?.pending ?? []).flatMap(({ id: waitId, kind, toolCall }): Answer[] => {
      if (Object.hasOwn(decisions, waitId)) return [{ waitId, payload: decisions[waitId] }]
      const { state, approval, output, errorText } =
        toolParts.findLast((it) => it.toolCallId === toolCall?.id) ?? ({} as Dict)
      if (kind === 'approval' && state === 'approval-responded' && isObject(approval) && approval.id === waitId) {
        return [{ waitId, payload: { approved: approval.approved, reason: approval.reason } }]
      }
      if (kind === 'client_tool' && state === 'output-available') return [{ waitId, payload: { result: output } }]
      return kind === 'client_tool' && state === 'output-error'
        ? [{ waitId, payload: { error: errorText ?? 'It failed.' } }]
        : []
    })
  }

  async *#stream(gone: AbortSignal): AsyncGenerator<Dict> {
    const { session } = this
    const { view, ending } = session
    for await (const update of follow(session, gone)) {
      const turn = this.#writer ? undefined : view.turnOf(session.runId)
      if (turn) yield this.#open(turn).start()
      if (this.#writer) yield* this.#writer.take(update)
    }
    if (gone.aborted) return

    const turn = this.#writer?.turn
    const error = hasCode(ending.error, 'not_pending') ? turn?.error : (ending.error ?? turn?.error)
    if (this.#writer) yield* this.#writer.catchUp(true)
    const messageMetadata = turn && metadataOf(view, turn)
    if (error) {
      if (turn) yield { type: 'message-metadata', messageMetadata }
      throw error
    }
    const messageIds = view.queued.map(({ id }) => id)
    if (messageIds.length > 0) yield { type: 'data-queued', data: { messageIds }, transient: true }
    yield { type: 'finish', finishReason: (turn && FINISH_REASONS[view.statusOf(turn)]) ?? 'other', messageMetadata }
  }

  #open(turn: Turn): MessageWriter {
    const continued = this.posted?.continued
    const shown = continued?.id === turn.id ? continued.parts : []
    this.#writer = new MessageWriter(this.session.view, turn, shown, this.options.clientVersion ?? 6)
    return this.#writer
  }
}
