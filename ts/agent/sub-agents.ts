import type { Dict } from '../contracts/messages.js'
import { anySchema, isStandard, jsonSchemaOf, type Schema } from '../contracts/schema.js'
import type { Tool } from '../contracts/tools.js'
import type { DefinitionFolder } from '../generated/protocol.js'
import { type LLMService, llmService } from '../models/providers.js'
import type { CompiledTool } from '../runtime/agent/config.js'
import { addon, native } from '../runtime/native/addon.js'
import { compileTools } from '../tools/tools.js'
import * as check from '../util/check.js'
import { warnOnce } from '../util/errors.js'
import { callerJson } from '../util/json.js'

/** Describes a sub-agent. As a file it is NAME/AGENT.md or NAME.md, with YAML front matter and then the prompt. */
export interface SubAgentDefinition {
  name: string
  /** Tells the parent's model when to use it. */
  description: string
  systemPrompt: string
  /**
   * A string names tools of the parent, with `*` as a wildcard. Without `tools` the sub-agent has none. A parent that
   * is defined with no tool but `spawn_subagent` only delegates, and hands down the tools of its own parent.
   */
  tools?: (string | Tool)[]
  /**
   * These names are taken out of `tools`, with the same wildcards and whatever their case. The sub-agent cannot hand
   * them down to its own children either.
   */
  disallowedTools?: string[]
  /** The default is the parent's model. */
  llm?: LLMService
  maxIterations?: number
  strategy?: 'react' | 'plan-solve' | 'fusion' | 'orchestrator'
  /** The sub-agent's answer must be JSON that fits this schema. */
  output?: Schema
}

/** @internal */
export interface CompiledSubAgent {
  definition: SubAgentDefinition
  tools: CompiledTool[]
  patterns: string[]
  output?: Dict
  /** Each has a name that the author has disallowed, and then the other names that it stands for. */
  refusals: string[][]
}

/** An entry such as `Bash(rm *)` or `Write, Edit` would match no tool, and so disallow nothing. */
const toolPattern: check.Check = check.is(
  "one tool's name, with no space, comma or parenthesis",
  (it) => typeof it === 'string' && !/[\s,(]/.test(it),
)

const definitionShape = check.shape(
  {
    name: check.filled,
    description: check.string,
    systemPrompt: check.string,
    tools: check.arrayOf(check.is('a name or a tool', (it) => typeof it === 'string' || check.isObject(it))),
    disallowedTools: check.arrayOf(toolPattern),
    llm: llmService,
    maxIterations: check.positive,
    strategy: check.oneOf('react', 'plan-solve', 'fusion', 'orchestrator'),
    output: anySchema,
  },
  ['name', 'description', 'systemPrompt'],
)

function compile(given: SubAgentDefinition, name: string, ofFile?: string[][]): CompiledSubAgent {
  definitionShape(given, name)
  const definition = { ...given }
  const { tools = [], output } = definition
  const json = output && jsonSchemaOf(output, `${name}.output`)
  if (json && !isStandard(output)) native(() => addon.checkSchema(`${name}.output`, callerJson(json, name)))
  const own = tools.filter((tool) => typeof tool !== 'string')
  const patterns = tools.filter((tool) => typeof tool === 'string')
  const refusals = ofFile ?? (definition.disallowedTools ?? []).map((entry) => [entry])
  return { definition, tools: compileTools(own, `${name}.tools`), patterns, output: json, refusals }
}

/** @internal A misspelt name leaves its tool allowed. It is no error, since a file may name the tools of another client. */
export function warnOfIdleRefusals(children: readonly CompiledSubAgent[], tools: readonly CompiledTool[]): void {
  for (const { definition, refusals } of children.filter(({ refusals }) => refusals.length > 0)) {
    const names = tools.map(({ name }) => name)
    const idle = refusals.filter((entries) => !native(() => addon.disallowsAny(entries, names)))
    if (idle.length === 0) continue
    const list = idle.map(([entry]) => JSON.stringify(entry)).join(', ')
    warnOnce([
      `The sub-agent ${JSON.stringify(definition.name)} is disallowed ${list}, but no tool has such a name, so nothing ` +
        'is taken away. Use the names that your tools have.',
    ])
  }
}

/**
 * An agent with sub-agents offers the model the tool `spawn_subagent { name, input }`, whose result is the child's
 * answer. A child's records are in the root's session.
 */
export class SubAgentManager {
  #compiled: readonly CompiledSubAgent[] = []
  /** @internal */
  onChange?: () => void

  /** Adds a sub-agent, and throws if its name is taken. */
  register(definition: SubAgentDefinition): this {
    return this.add([definition], () => 'definition')
  }

  /** Registers all the definitions in `dir`, or none. The error for a bad file gives its name and line. */
  registerFromDirectory(dir: string): this {
    check.filled(dir, 'dir')
    const taken = this.#compiled.map(({ definition }) => definition.name)
    const folder: DefinitionFolder = JSON.parse(native(() => addon.loadDefinitions(dir, taken)))
    const { definitions, refusals, warnings } = folder
    warnOnce(warnings)
    return this.add(definitions, (at) => `In ${dir}, ${definitions[at]?.name}`, refusals)
  }

  /** Gives the definitions in the order in which they were registered. */
  getDefinitions(): SubAgentDefinition[] {
    return this.#compiled.map(({ definition }) => ({ ...definition }))
  }

  /** @internal */
  get compiled(): readonly CompiledSubAgent[] {
    return this.#compiled
  }

  /** @internal */
  add(
    definitions: SubAgentDefinition[],
    nameOf: (at: number) => string,
    refusals?: DefinitionFolder['refusals'],
  ): this {
    const all = [...this.#compiled]
    for (const [at, definition] of definitions.entries()) {
      const compiled = compile(definition, nameOf(at), refusals?.[definition.name])
      if (all.some((other) => other.definition.name === definition.name)) {
        throw check.invalid(`There are two sub-agents named ${JSON.stringify(definition.name)}. Rename one.`)
      }
      all.push(compiled)
    }
    this.#compiled = all
    this.onChange?.()
    return this
  }
}
