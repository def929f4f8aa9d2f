import { type Dict, type Maybe, textOf, toContent } from '../contracts/messages.js'
import type { ChatContext, ChatReply, ContentBlock, CustomProvider, ModelRequest, TokenUsage } from '../index.js'
import * as check from '../util/check.js'

/** One reply of a scripted model. A string is its text, and an Error is thrown. */
export type ScriptedReply =
  | string
  | Error
  | {
      content?: string | ContentBlock[]
      thinking?: string
      /** A call with no `id` is given one. */
      toolCalls?: { name: string; args?: Dict; id?: string }[]
      usage?: TokenUsage
      stopReason?: string
    }

/** Works out a reply from the request. */
export type Replier = (request: ModelRequest, ctx: ChatContext) => Maybe<ScriptedReply>

/** A model for tests. */
export interface ScriptedModel extends CustomProvider {
  /** This holds every request that the model was sent, in order. */
  readonly requests: ModelRequest[]
}

const call = check.shape({ name: check.filled, args: check.object, id: check.string }, ['name'])
const replyShape = check.shape({
  content: toContent,
  thinking: check.string,
  toolCalls: check.arrayOf(call),
  usage: check.object,
  stopReason: check.string,
})
const entry: check.Check = (value, name) => {
  if (typeof value !== 'string' && typeof value !== 'function' && !(value instanceof Error)) replyShape(value, name)
}

const lists = new WeakSet<object>()

/** @internal Says whether a model gives its replies by count, whatever it is asked. */
export function isScriptedList(llm: object | undefined): boolean {
  return llm !== undefined && lists.has(llm)
}

/**
 * A model that gives these replies in turn, word by word, and fails the run once they are used up. A single
 * function answers every call. Its retries do not sleep.
 */
export function scripted(replies: (ScriptedReply | Replier)[] | Replier): ScriptedModel {
  if (typeof replies !== 'function') check.arrayOf(entry)(replies, 'replies')
  const requests: ModelRequest[] = []
  const model: ScriptedModel = {
    model: 'scripted',
    retry: { baseDelayMs: 0 },
    requests,
    async chat(request, ctx) {
      const count = requests.push(request)
      const next = typeof replies === 'function' ? replies : replies[count - 1]
      if (next === undefined) {
        throw check.invalid(
          `scripted() has no reply for model call ${count}. Add one. A list is used up across all sessions, so for ` +
            'several, pass one function in its place.',
        )
      }
      const reply = typeof next === 'function' ? await next(request, ctx) : next
      entry(reply, `Reply ${count}`)
      return play(reply, ctx)
    },
  }
  if (typeof replies !== 'function') lists.add(model)
  return model
}

function play(reply: ScriptedReply, ctx: ChatContext): ChatReply {
  if (reply instanceof Error) throw reply
  const { content = [], thinking, toolCalls = [], ...rest } = typeof reply === 'string' ? { content: reply } : reply
  const blocks: ContentBlock[] = [
    ...(thinking === undefined ? [] : [{ type: 'thinking' as const, text: thinking }]),
    ...(typeof content === 'string' ? [{ type: 'text' as const, text: content }] : content),
    ...toolCalls.map(({ id = '', name, args = {} }) => ({ type: 'tool_use' as const, id, name, input: args })),
  ]
  ctx.onThinking(textOf(blocks, 'thinking'))
  for (const word of textOf(blocks).split(/(?<=\S)(?=\s)/)) ctx.onToken(word)
  return { content: blocks, ...rest }
}
