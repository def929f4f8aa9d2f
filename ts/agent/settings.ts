// This module keeps an agent's settings, and builds from them the config that each run is given.

import { recall } from '../builtin/notes/note-store.js'
import type { HookContext } from '../contracts/context.js'
import { type AgentHooks, agentHooks, HOOK_NAMES, nameOfHook } from '../contracts/hooks.js'
import type { Dict } from '../contracts/messages.js'
import type { Schema } from '../contracts/schema.js'
import { isStandard } from '../contracts/schema.js'
import type { Tool } from '../contracts/tools.js'
import type { HookName, Model, Profile, Setup, Strategy, Teammate } from '../generated/protocol.js'
import { hookEvent } from '../hooks/index.js'
import { backendsOf, type LLMService } from '../models/providers.js'
import type { AgentConfig, Backend, CompiledTool, RunConfig, RunOverrides } from '../runtime/agent/config.js'
import { addon, native } from '../runtime/native/addon.js'
import { ToolRegistry } from '../tools/tools.js'
import * as check from '../util/check.js'
import { warn, warnOnce } from '../util/errors.js'
import { callerJson } from '../util/json.js'
import { isThenable, quiet } from '../util/promises.js'
import type { AgentOptions } from './options.js'
import { skillLoader } from './skills.js'
import { type CompiledSubAgent, SubAgentManager, warnOfIdleRefusals } from './sub-agents.js'
import { type AsToolOptions, teamOf, toolOf } from './team.js'

const settingsOfAgents = new WeakMap<object, Settings>()

const NO_INPUT_FOR_SUB_AGENTS =
  "onInput is never called in subAgentHooks. Put it in the agent's own hooks to check what people say, and check " +
  "a sub-agent's task in onPreActing or onPreReasoning."

function namesOf(hooks: readonly AgentHooks[]): HookName[] {
  return HOOK_NAMES.filter((name) => hooks.some((hook) => hook[name] !== undefined))
}

/** Gives the hooks that sub-agents may have. `ofAgent` are the hooks of the agent itself. */
function safeForSubAgents(given: AgentHooks | AgentHooks[], ofAgent: readonly AgentHooks[]): AgentHooks[] {
  const hooks = [given].flat()
  for (const hook of hooks.filter((hook) => hook.safeForSubAgent === false)) {
    warn(`${nameOfHook(hook, hooks)} has safeForSubAgent: false, so it was left out of subAgentHooks.`)
  }
  const safe = hooks.filter((hook) => hook.safeForSubAgent !== false)
  if (safe.some((hook) => hook.onInput && !ofAgent.includes(hook))) warnOnce([NO_INPUT_FOR_SUB_AGENTS])
  return safe
}

/** Checks what the user's factory of sub-agent hooks returns. */
function checkedFactory(factory: (name: string, runId: string) => AgentHooks | AgentHooks[], settings: Settings) {
  return (name: string, runId: string): AgentHooks[] => {
    const made = factory(name, runId)
    if (isThenable(made)) {
      quiet(Promise.resolve(made))
      throw check.invalid('subAgentHooks must return hooks, not a promise.')
    }
    check.oneOrMany(agentHooks)(made, 'subAgentHooks()')
    return safeForSubAgents(made, settings.hooks)
  }
}

function settingsOf(agents: unknown, name: string): Settings[] {
  check.arrayOf(check.is('an Agent', (it) => settingsOfAgents.has(it as object)))(agents, name)
  return [...new Set(agents as object[])].map((agent) => settingsOfAgents.get(agent) as Settings)
}

export class Settings implements AgentConfig {
  readonly options: Readonly<AgentOptions>
  readonly firstRegistry: ToolRegistry
  readonly subAgents = new SubAgentManager()
  readonly subAgentHooks: AgentConfig['subAgentHooks']
  readonly hookEvent = hookEvent
  readonly deps: AgentConfig['deps']
  hooks: readonly AgentHooks[]
  latestTeam: readonly AgentConfig[] = [this]
  registry: ToolRegistry
  llm: LLMService | undefined
  readonly name: string
  readonly #targets: () => Settings[]
  readonly #strategy: Strategy
  readonly #skillLoader: CompiledTool | undefined
  readonly #onChange: () => void
  /** The runs that override nothing share a config: one for those with `deps`, and one for those without. */
  readonly #shared = new Map<boolean | undefined, RunConfig>()

  constructor(name: string, options: AgentOptions, strategy: Strategy, onChange: () => void) {
    const { tools, toolRegistry, hooks = [], subAgentHooks = [], subAgents = [], subAgentsDir } = options
    if (tools && toolRegistry) throw check.invalid('options has both tools and toolRegistry. Pass one of them.')
    this.options = Object.freeze({ ...options })
    this.name = name
    const { handoffs = [] } = options
    const listed = typeof handoffs === 'function' ? [] : settingsOf(handoffs, 'options.handoffs')
    this.#targets = () => (typeof handoffs === 'function' ? settingsOf(handoffs(), 'options.handoffs()') : listed)
    this.#strategy = strategy
    this.#skillLoader = options.skillsDir === undefined ? undefined : skillLoader([options.skillsDir].flat())
    this.#onChange = onChange
    this.llm = options.llm
    this.deps = options.deps?.bind(options)
    this.hooks = [hooks].flat()
    this.registry = this.firstRegistry = toolRegistry ?? new ToolRegistry(tools)
    this.subAgentHooks =
      typeof subAgentHooks === 'function'
        ? checkedFactory(subAgentHooks, this)
        : safeForSubAgents(subAgentHooks, this.hooks)
    this.subAgents.add(subAgents, (at) => `options.subAgents[${at}]`)
    if (subAgentsDir !== undefined) this.subAgents.registerFromDirectory(subAgentsDir)
    this.subAgents.onChange = () => this.change({})
  }

  /** Lets other agents, which are given `agent`, find these settings. */
  belongTo(agent: object): void {
    settingsOfAgents.set(agent, this)
  }

  asTool<Args>(options: AsToolOptions<Args>): Tool<Args> {
    const tool = toolOf(this, this.options.description, options)
    if (options.output && this.#strategy.type === 'planner') {
      throw check.invalid('A PlannerAgent takes no options.output, since its answer is its plan.')
    }
    for (const hook of this.hooks) {
      const name = nameOfHook(hook, this.hooks)
      if (hook.safeForSubAgent === false) warn(`${name} has safeForSubAgent: false, so the tool ${tool.name} lacks it.`)
    }
    return tool
  }

  change(changes: Partial<Pick<Settings, 'hooks' | 'registry' | 'llm'>>): void {
    Object.assign(this, changes)
    this.#shared.clear()
    this.#onChange()
  }

  async systemPrompt(input: string, ctx: HookContext): Promise<string> {
    const { systemPrompt = '' } = this.options
    const text = typeof systemPrompt === 'function' ? await systemPrompt(ctx) : systemPrompt
    check.string(text, 'What it returned')
    return [text, await recall(this.options, input, ctx)].filter(Boolean).join('\n\n')
  }

  approve(toolName: string, args: Dict, ctx: HookContext): unknown {
    return this.options.onToolApproval?.(toolName, args, ctx)
  }

  subAgentOutput(name: string): Schema | undefined {
    return this.subAgents.compiled.find(({ definition }) => definition.name === name)?.definition.output
  }

  runConfig(overrides: RunOverrides): RunConfig {
    if (overrides.llm || overrides.tools || overrides.output) return this.#build(overrides)
    const shared = this.#shared.get(overrides.hasDeps)
    if (shared?.registryTools === this.registry.compiled) return shared
    const built = this.#build(overrides)
    // Other agents may change without this one being told.
    if (built.team.size === 1 && !this.options.handoffs) this.#shared.set(overrides.hasDeps, built)
    return built
  }

  #build(overrides: RunOverrides): RunConfig {
    const { options } = this
    const backends: Backend[] = []
    const modelsOf = (llm: LLMService | undefined): Model[] => {
      const found = backendsOf(llm)
      backends.push(...found)
      return found.map(({ model }) => model)
    }
    const compaction = options.compaction === false ? undefined : (options.compaction ?? {})
    const tools: CompiledTool[] = []
    const members: Teammate[] = []
    const team = teamOf<Settings>(this, (member) => {
      const given = member === this ? overrides : {}
      const ofMember = member.#tools(given.tools)
      const children = member.subAgents.compiled
      const all = [...ofMember, ...children.flatMap((child) => child.tools)]
      const targets = member.#targets().filter((target) => target !== member)
      tools.push(...all)
      warnOfIdleRefusals(children, all)
      members.push({
        agent: member.#profile(ofMember, modelsOf((given.llm as LLMService | undefined) ?? member.llm), targets, given),
        subAgents: children.map((child) => member.#childProfile(child, modelsOf(child.definition.llm))),
      })
      return [...targets, ...all.flatMap(({ agentTool }) => (agentTool?.agent as Settings | undefined) ?? [])]
    })
    this.latestTeam = [...team.values()]
    const setup: Setup = {
      ...(members[0] as Teammate),
      teammates: members.slice(1),
      maxSubAgentDepth: options.maxSubAgentDepth,
      maxToolResultBytes: options.maxToolResultBytes,
      offloadToolResults: options.offloadToolResults,
      maxRetries: options.maxConsecutiveFailCount,
      budget: options.budget,
      compaction: compaction && {
        maxTokens: compaction.maxTokens,
        keepTurns: compaction.keepTurns,
        models: modelsOf(compaction.llm),
      },
      hasApprover: options.onToolApproval !== undefined,
      hasSkills: [...team.values()].some((member) => member.#skillLoader !== undefined),
      hasDeps: overrides.hasDeps || this.deps !== undefined,
    }
    const nativeTools = tools.map((tool) => tool.native)
    const endpoints = backends.flatMap(({ endpoint }) => endpoint ?? [])
    const json = callerJson(setup, 'options')
    const built = native(() => new addon.NativeRunConfig(json, nativeTools, endpoints))
    return { native: built, tools, backends, team, registryTools: this.registry.compiled }
  }

  /** Gives the agent's tools, with those that a run has `added`. */
  #tools(added: CompiledTool[] = []): CompiledTool[] {
    const own = [...this.registry.compiled.filter(({ name }) => added.every((it) => it.name !== name)), ...added]
    const loader = this.#skillLoader
    if (loader && own.some(({ name }) => name === loader.name)) {
      throw check.invalid(`With skillsDir, this agent has a tool "${loader.name}" of its own. Rename yours.`)
    }
    if (loader) own.push(loader)
    return own
  }

  #profile(tools: readonly CompiledTool[], models: Model[], targets: Settings[], overrides: RunOverrides): Profile {
    const { systemPrompt, generateOptions, maxIterations, notebook, memoryManager } = this.options
    return {
      name: this.name,
      description: this.options.description,
      system: typeof systemPrompt === 'string' ? systemPrompt : undefined,
      asksForSystem: typeof systemPrompt === 'function' || notebook !== undefined || memoryManager !== undefined,
      models,
      options: generateOptions,
      tools: tools.map(({ handle }) => handle),
      toolPatterns: [],
      hooks: namesOf(this.hooks),
      // What a factory will give is not known yet.
      subAgentHooks: typeof this.subAgentHooks === 'function' ? HOOK_NAMES : namesOf(this.subAgentHooks),
      handoffs: targets.map(({ name }) => name),
      holdTokens: this.options.holdTokens,
      strategy: this.#strategy,
      maxIterations,
      checksOutput: overrides.output !== undefined,
    }
  }

  #childProfile({ definition, tools, patterns, output }: CompiledSubAgent, models: Model[]): Profile {
    return {
      name: definition.name,
      description: definition.description,
      system: definition.systemPrompt,
      asksForSystem: false,
      models,
      tools: tools.map(({ handle }) => handle),
      toolPatterns: patterns,
      disallowedTools: definition.disallowedTools,
      hooks: [],
      subAgentHooks: [],
      handoffs: [],
      strategy: { type: definition.strategy ?? 'react' },
      maxIterations: definition.maxIterations,
      output,
      checksOutput: isStandard(definition.output),
    }
  }
}
