import type { ContentBlock, Message } from '../generated/protocol.js'
import * as check from '../util/check.js'
import { jsonObject } from '../util/json.js'

/** A value, or a promise of one. */
export type Maybe<T> = T | Promise<T>
/** A JSON object. */
export type Dict = Record<string, unknown>
/** Lets the optional fields be `undefined`, which counts as leaving them out, also under `exactOptionalPropertyTypes`. */
export type Loose<Options> = { [Key in keyof Options]: Options[Key] | Extract<undefined, Options[Key]> }
/** Another name for `Message`. */
export type MessageData = Message
/** Wherever a message is taken in, its content may be a string. */
export type MessageInput = Omit<Message, 'content'> & { content: string | ContentBlock[] }
/** What a person says: a text, a message, or several. */
export type Input = string | MessageInput | MessageInput[]

const type = check.anything
const mediaShape = check.shape(
  { type, mime: check.filled, data: check.string, url: check.string, name: check.string },
  ['mime'],
)
const media: check.Check = (value, name) => {
  mediaShape(value, name)
  const { data, url } = value as Dict
  if ((data === undefined) === (url === undefined)) throw check.invalid(`${name} needs one of data (base64) and url.`)
}
const RESULT_BLOCKS = {
  text: check.shape({ type, text: check.string, provider_data: check.anything }, ['text']),
  image: media,
  file: media,
}
const resultBlock = blockOf(RESULT_BLOCKS)
const block = blockOf({
  ...RESULT_BLOCKS,
  thinking: check.shape({ type, text: check.string, provider_data: check.anything }, ['text']),
  tool_use: check.shape(
    { type, id: check.string, name: check.filled, input: check.object, provider_data: check.anything },
    ['id', 'name', 'input'],
  ),
  tool_result: check.shape(
    { type, tool_use_id: check.string, content: check.arrayOf(resultBlock), is_error: check.boolean },
    ['tool_use_id', 'content'],
  ),
})
const message = check.shape(
  {
    role: check.oneOf('system', 'user', 'assistant', 'tool'),
    content: check.anything,
    id: check.string,
    metadata: jsonObject,
  },
  ['role'],
)

const stringOrBlocks = check.is(
  'a string or an array of content blocks',
  (value) => typeof value === 'string' || Array.isArray(value),
)
const stringOrMessages = check.is(
  'a string, a message or an array of messages',
  (value) => Array.isArray(value) || check.isObject(value),
)

function blockOf(shapes: Record<string, check.Check>): check.Check {
  const typed = check.having({ type: check.oneOf(...Object.keys(shapes)) }, ['type'])
  return (value, name) => {
    typed(value, name)
    shapes[(value as ContentBlock).type]?.(value, name)
  }
}

function contentOf(item: check.Check, content: unknown, name: string): ContentBlock[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  stringOrBlocks(content, name)
  check.arrayOf(item)(content, name)
  return content as ContentBlock[]
}

export function toContent(content: unknown, name: string): ContentBlock[] {
  return contentOf(block, content, name)
}

/** A tool's result may hold only text, images and files. */
export function toResultContent(content: unknown, name: string): ContentBlock[] {
  return contentOf(resultBlock, content, name)
}

export function toMessage(input: unknown, name: string): Message {
  message(input, name)
  const given = input as MessageInput
  return { ...given, content: toContent(given.content, `${name}.content`) }
}

export function toMessages(input: unknown, name: string): Message[] {
  if (typeof input === 'string') return [{ role: 'user', content: [{ type: 'text', text: input }] }]
  stringOrMessages(input, name)
  const messages: Message[] = []
  check.oneOrMany((item, itsName) => messages.push(toMessage(item, itsName)))(input, name)
  return messages
}

export function textOf(content: readonly ContentBlock[], kind: 'text' | 'thinking' = 'text'): string {
  let text = ''
  for (const part of content) if (part.type === kind) text += part.text
  return text
}
