import type { Dict, Loose, Maybe } from '../contracts/messages.js'
import { type CustomProvider, GENERATE_FIELDS, type ModelTraits } from '../contracts/models.js'
import type { Api, EndpointConfig, GenerateOptions, Model } from '../generated/protocol.js'
import type { Backend } from '../runtime/agent/config.js'
import { addon, native, newHandle } from '../runtime/native/addon.js'
import * as check from '../util/check.js'
import { callerJson, jsonObject, snapshot } from '../util/json.js'

/**
 * The options of a model over HTTP, which docs/reference/wire-rules.md explains.
 * Claude's `maxTokens` defaults to 64,000.
 */
export interface ProviderOptions extends ModelTraits, GenerateOptions {
  /**
   * Without `baseURL`, the default is the variable that the vendor's SDK reads. A function is called for each attempt.
   */
  apiKey?: string | (() => Maybe<string>)
  /** The default is the variable that the vendor's SDK reads, and then the vendor's own address. */
  baseURL?: string
  headers?: Record<string, string>
  /** A call fails if the server is silent for this long. The default is 5 minutes. */
  idleTimeoutMs?: number
  /** Requests in flight through this provider, for all the runs that share it. The rest wait their turn. */
  maxConcurrent?: number
  /**
   * Tools that the vendor runs, such as web search, in its own JSON, sent beside the agent's. What they did is kept,
   * sent back as the vendor asks, and shown in 'agent.server_tool' and the trace. Their sources are the result's
   * `citations`.
   */
  serverTools?: Dict[]
}

/** Anything that can be an agent's `llm`. */
export type LLMService = Provider | CustomProvider

const DEFAULT_IDLE_TIMEOUT_MS = 5 * 60 * 1000
const VENDORS = {
  openai: { keyVariable: 'OPENAI_API_KEY', urlVariable: 'OPENAI_BASE_URL', url: 'https://api.openai.com/v1' },
  anthropic: { keyVariable: 'ANTHROPIC_API_KEY', urlVariable: 'ANTHROPIC_BASE_URL', url: 'https://api.anthropic.com' },
}

const TRAIT_FIELDS = {
  model: check.filled,
  retry: check.shape({ maxRetries: check.count, baseDelayMs: check.count, maxDelayMs: check.count }),
  contextWindow: check.positive,
  pricing: check.shape(
    { input: check.amount, output: check.amount, cachedInput: check.amount, cacheWrite: check.amount },
    ['input', 'output'],
  ),
}
const PROVIDER_FIELDS = {
  ...TRAIT_FIELDS,
  ...GENERATE_FIELDS,
  apiKey: check.stringOrFunction,
  baseURL: check.filled,
  headers: check.recordOf(check.string),
  idleTimeoutMs: check.positive,
  maxConcurrent: check.positive,
  serverTools: check.arrayOf(jsonObject),
}
const openaiShape = check.shape({ ...PROVIDER_FIELDS, api: check.oneOf('chat', 'responses') }, ['model'])
const anthropicShape = check.shape(PROVIDER_FIELDS, ['model'])
const customShape = check.resembling({ ...TRAIT_FIELDS, chat: check.func }, ['model', 'chat'])

/** @internal */
export const llmService: check.Check = check.reading((value, name) => {
  if (!(value instanceof Provider)) customShape(value, name)
})

const customHandles = new WeakMap<CustomProvider, number>()
let backendsOfProvider: (provider: Provider) => Backend[]

/** A model that is reached over HTTP. Its key cannot be read back. */
export class Provider {
  readonly #backends: Backend[]
  /** The model's name, as the server is sent it. */
  readonly model: string

  /** @internal */
  constructor(backends: Backend[]) {
    if (!backends?.[0]?.model) throw check.invalid('Provider is abstract. Use OpenAIProvider or AnthropicProvider.')
    this.#backends = backends
    this.model = backends[0].model.name
  }

  static {
    backendsOfProvider = (provider) => provider.#backends
  }
}

/**
 * Talks to OpenAI, or to any compatible server. Without `api`, a request goes to Chat Completions, or to Responses if
 * the server takes it only there.
 */
export class OpenAIProvider extends Provider {
  constructor(options: Loose<ProviderOptions & { api?: 'chat' | 'responses' }>) {
    openaiShape(options, 'options')
    const { api, ...rest } = options
    super([httpBackend(api, rest)])
  }
}

/** Talks to Anthropic's Messages API. */
export class AnthropicProvider extends Provider {
  constructor(options: Loose<ProviderOptions>) {
    anthropicShape(options, 'options')
    super([httpBackend('messages', options)])
  }
}

/** Goes to the next provider when one has failed for good. */
export class FallbackProvider extends Provider {
  constructor(options: { primary: LLMService; fallbacks: LLMService[] }) {
    const fields = { primary: llmService, fallbacks: check.arrayOf(llmService) }
    check.shape(fields, ['primary', 'fallbacks'])(options, 'options')
    super([options.primary, ...options.fallbacks].flatMap(backendsOf))
  }
}

/** @internal */
export function backendsOf(llm: LLMService | undefined): Backend[] {
  if (llm === undefined) return []
  if (llm instanceof Provider) return backendsOfProvider(llm)
  const handle = customHandles.get(llm) ?? newHandle()
  customHandles.set(llm, handle)
  return [{ model: { ...modelOf(handle, llm), custom: true }, custom: llm }]
}

function modelOf(handle: number, { model: name, retry, pricing, contextWindow }: ModelTraits): Model {
  return snapshot({ handle, name, custom: false, asksForKey: false, options: {}, retry, pricing, contextWindow }, 'llm')
}

function httpBackend(api: Api | undefined, options: ProviderOptions): Backend {
  const {
    model,
    retry,
    contextWindow,
    pricing,
    apiKey,
    baseURL,
    headers,
    idleTimeoutMs,
    maxConcurrent,
    serverTools,
    ...generate
  } = options
  if (serverTools?.length) {
    // As a part of the request's options, they are stored with it and shown in the trace.
    const { tools } = generate.extraBody ?? {}
    generate.extraBody = { ...generate.extraBody, tools: [...serverTools, ...(Array.isArray(tools) ? tools : [])] }
  }
  const vendor = api === 'messages' ? VENDORS.anthropic : VENDORS.openai
  const key = apiKey ?? (baseURL === undefined ? process.env[vendor.keyVariable]?.trim() : undefined)
  const config: EndpointConfig = {
    api: api ?? 'chat',
    mayUseResponses: api === undefined,
    baseUrl: baseURL ?? (process.env[vendor.urlVariable]?.trim() || vendor.url),
    apiKey: typeof key === 'string' ? key : undefined,
    headers: headers ?? {},
    idleTimeoutMs: idleTimeoutMs ?? DEFAULT_IDLE_TIMEOUT_MS,
    maxConcurrent,
  }
  const handle = newHandle()
  const asksForKey = typeof key === 'function'
  return {
    model: { ...modelOf(handle, options), asksForKey, options: snapshot(generate, 'options') },
    endpoint: native(() => new addon.NativeEndpoint(handle, callerJson(config, 'options'))),
    apiKey: asksForKey ? key : undefined,
  }
}
