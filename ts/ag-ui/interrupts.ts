// Waits as AG-UI's interrupts, and a client's answers to those as decisions.
import { isObject } from '../check.js'
import type { Dict } from '../messages.js'
import type { Wait } from '../protocol.js'
import type { ResumeEntry } from './input.js'

const REASONS: Record<string, string> = {
  approval: 'tool_call',
  review: 'confirmation',
  question: 'input_required',
  interrupt: 'input_required',
}
const VERDICT = { approved: { type: 'boolean' }, reason: { type: 'string' } }

/** The run's own metadata stays on the server. */
export function toInterrupt({ id, kind, reason, payload, toolCall, agentName }: Wait, allowEdits: boolean): Dict {
  return {
    id,
    reason: REASONS[kind] ?? `runspool:${kind}`,
    message: reason,
    toolCallId: toolCall?.id,
    responseSchema: schemaOf(kind, allowEdits),
    metadata: { runspool: { kind, agentName, payload, toolCall } },
  }
}

function schemaOf(kind: string, allowEdits: boolean): Dict {
  const object = (properties: Dict): Dict => ({ type: 'object', properties, required: [Object.keys(properties)[0]] })
  switch (kind) {
    case 'approval':
      return object({ ...VERDICT, ...(allowEdits && { editedArgs: { type: 'object' } }) })
    case 'review':
      return object(VERDICT)
    case 'tool_in_doubt':
      return object({ retry: { type: 'boolean' } })
    case 'question':
      return object({ answer: {} })
    default:
      return { type: 'object' }
  }
}

/** undefined if the payload does not fit. Fields are picked one by one, so that a client can slip in no result. */
export function toDecision(kind: string, { status, payload }: ResumeEntry, allowEdits: boolean): Dict | undefined {
  const isCancelled = status === 'cancelled'
  const given = isObject(payload) ? payload : undefined
  switch (kind) {
    case 'approval':
    case 'review':
      return isCancelled ? { approved: false } : verdictOf(given, allowEdits && kind === 'approval')
    case 'tool_in_doubt':
      if (isCancelled || given?.retry === false) return { error: 'The call was cut off, and may have taken effect.' }
      return given?.retry === true ? { retry: true } : undefined
    case 'interrupt':
      return isCancelled ? { approved: false, cancelled: true } : given
    default: {
      const answer = isCancelled ? 'The user gave no answer.' : (given?.answer ?? payload)
      return answer === undefined || answer === null ? undefined : { answer }
    }
  }
}

function verdictOf({ approved, reason, editedArgs: args }: Dict = {}, allowEdits: boolean): Dict | undefined {
  if (typeof approved !== 'boolean' || (reason !== undefined && typeof reason !== 'string')) return undefined
  if (!approved) return { approved, reason }
  // Passing over an edit would run what the person did not agree to.
  return args === undefined || (allowEdits && isObject(args)) ? { approved, args } : undefined
}
