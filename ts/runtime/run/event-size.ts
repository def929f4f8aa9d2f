// Measures an event for the cap on what a stream's reader may leave unread.
import { types } from 'node:util'
import type { AgentEvent } from '../../contracts/events.js'
import type { Dict } from '../../contracts/messages.js'

/** Any value takes about as much memory as this many characters, whatever it holds. */
const CHARS_PER_VALUE = 8

/** Gives about how many characters an event keeps in memory. It stops counting once that is over `most`. */
export function sizeOf(event: AgentEvent, most: number): number {
  if ('data' in event && typeof event.data === 'string') return event.data.length
  switch (event.type) {
    case 'agent.subagent':
      return sizeOf(event.event, most)
    case 'agent.start':
    case 'agent.persist':
      return CHARS_PER_VALUE
    case 'agent.tool_result':
      return event.result.length
    case 'agent.tool_call':
      return measureJson(event.args)
    case 'agent.message':
      // The rest of a response repeats its message.
      return measureJson(event.response.message)
    default:
      // All the events of a run share one metadata object.
      return measure({ ...event, metadata: undefined }, most)
  }
}

/** Measures a value that has just come from the core, and so holds neither a cycle nor code. */
function measureJson(value: unknown): number {
  if (typeof value === 'string') return CHARS_PER_VALUE + value.length
  let size = CHARS_PER_VALUE
  if (Array.isArray(value)) for (const item of value) size += measureJson(item)
  else if (typeof value === 'object') for (const key in value) size += key.length + measureJson((value as Dict)[key])
  return size
}

/** A tool's progress may be any value, so this follows no cycle and runs none of the value's own code. */
function measure(root: object, most: number): number {
  const objects = new Set([root])
  let size = 0
  const add = (value: unknown): void => {
    size += CHARS_PER_VALUE + (typeof value === 'string' ? value.length : 0)
    if (typeof value === 'object' && value !== null && size <= most) objects.add(value)
  }
  for (const object of objects) {
    if (size > most) break
    if (types.isProxy(object)) continue
    if (ArrayBuffer.isView(object) || types.isAnyArrayBuffer(object)) size += object.byteLength
    else if (object instanceof Blob) size += object.size
    else if (types.isMap(object)) Map.prototype.forEach.call(object, (value, key) => [key, value].forEach(add))
    else if (types.isSet(object)) Set.prototype.forEach.call(object, add)
    else {
      for (const key of Object.getOwnPropertyNames(object)) {
        if (!Array.isArray(object)) size += key.length
        add(Object.getOwnPropertyDescriptor(object, key)?.value)
      }
    }
  }
  return size
}
