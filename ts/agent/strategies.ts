// Each kind of agent only names one of the strategies in Rust.
import type { AnyDeps } from '../contracts/context.js'
import type { Loose } from '../contracts/messages.js'
import * as check from '../util/check.js'
import { Agent } from './agent.js'
import type { AgentOptions } from './options.js'

/** An agent that makes a plan takes these options. */
export interface PlannerOptions<Deps = AnyDeps> extends AgentOptions<Deps> {
  /** A plan has at most this many steps. The default is 10. */
  maxPlanSteps?: number
}

/** An agent that makes a plan and carries it out takes these options. */
export interface PlanOptions<Deps = AnyDeps> extends PlannerOptions<Deps> {
  /** A step has failed after this many tool errors in a row. The default is 2. */
  replanThreshold?: number
  /** Each plan waits as a 'review' before any of it is done. */
  confirmPlan?: boolean
}

/** A FusionAgent takes these options. */
export interface FusionOptions<Deps = AnyDeps> extends PlanOptions<Deps> {
  /** With 'auto', the default, the model chooses whether to plan. */
  routing?: 'auto' | 'force-plan' | 'force-react'
}

/** An OrchestratorAgent takes these options. */
export interface OrchestratorOptions<Deps = AnyDeps> extends AgentOptions<Deps> {
  /** A run may submit this many graphs of jobs. The default is 3. */
  maxRounds?: number
  /** This many jobs work at once. The default is 4. */
  maxParallelNodes?: number
  /** A run may have this many jobs over all its rounds. The default is 20. */
  maxTotalNodes?: number
}

const PLAN_FIELDS = { maxPlanSteps: check.positive, replanThreshold: check.positive, confirmPlan: check.boolean }
const ROUTES = { auto: 'fusion', 'force-plan': 'plan-solve', 'force-react': 'react' } as const

function planSettings({ maxPlanSteps, replanThreshold, confirmPlan }: PlanOptions): PlanOptions {
  return { maxPlanSteps, replanThreshold, confirmPlan }
}

/** This is another name for `Agent`, which reasons and acts in turn. */
export class ReActAgent<Deps = AnyDeps> extends Agent<Deps> {}

/** Makes a plan, using its tools to look around, and stops there. The plan is in `result.plan`. */
export class PlannerAgent<Deps = AnyDeps> extends Agent<Deps> {
  constructor(options: Loose<PlannerOptions<Deps>> = {}) {
    super(options, {
      fields: { maxPlanSteps: check.positive },
      strategy: () => ({ type: 'planner', maxPlanSteps: options.maxPlanSteps }),
    })
  }
}

/** Plans, works step by step, and revises the plan when steps fail. */
export class PlanSolveAgent<Deps = AnyDeps> extends Agent<Deps> {
  constructor(options: Loose<PlanOptions<Deps>> = {}) {
    super(options, { fields: PLAN_FIELDS, strategy: () => ({ type: 'plan-solve', ...planSettings(options) }) })
  }
}

/** Sends a simple task straight to reasoning and acting, and plans a hard one first. */
export class FusionAgent<Deps = AnyDeps> extends Agent<Deps> {
  constructor(options: Loose<FusionOptions<Deps>> = {}) {
    super(options, {
      fields: { ...PLAN_FIELDS, routing: check.oneOf(...Object.keys(ROUTES)) },
      strategy: () => ({ type: ROUTES[options.routing ?? 'auto'], ...planSettings(options) }),
    })
  }
}

/** Splits a task into a graph of sub-agent jobs, runs those that are ready side by side, and joins the results. */
export class OrchestratorAgent<Deps = AnyDeps> extends Agent<Deps> {
  constructor(options: Loose<OrchestratorOptions<Deps>> = {}) {
    super(options, {
      fields: { maxRounds: check.positive, maxParallelNodes: check.positive, maxTotalNodes: check.positive },
      strategy: () => {
        const { maxRounds, maxParallelNodes, maxTotalNodes } = options
        return { type: 'orchestrator', maxRounds, maxParallelNodes, maxTotalNodes }
      },
    })
  }
}
