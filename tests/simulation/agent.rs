//! The agent that a seed makes.

use crate::dice::Dice;
use runspool::protocol::*;
use runspool::run::{AgentConfig, Tool};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

const TOOL_TIMEOUT_MS: u64 = 1500;
pub const MAX_DEPTH: usize = 2;
pub const MAX_PARALLEL_JOBS: usize = 2;
/// The first takes handoffs and hands back. The others are tools: of the first, and of the second.
pub const TEAMMATES: [&str; 3] = ["specialist", "auditor", "clerk"];
pub const SUB_AGENTS: [&str; 3] = ["worker", "solver", "boss"];
/// A tool's name says what it is.
const TOOL_NAMES: [&str; 8] =
    ["plain", "idempotent", "sequential", "guarded", "guarded_idempotent", "wary", "reconciling", "client"];

static TOOLS: LazyLock<HashMap<Handle, Arc<Tool>>> = LazyLock::new(|| {
    let names = TOOL_NAMES.into_iter().chain(TEAMMATES.into_iter().skip(1));
    (0..).zip(names).map(|(handle, name)| (handle, Arc::new(tool(handle, name)))).collect()
});

pub fn dict(value: Value) -> Dict {
    serde_json::from_value(value).unwrap()
}

/// Of every tool's arguments, and of an answer.
pub fn schema() -> Dict {
    dict(json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] }))
}

pub fn fits_schema(value: &Dict) -> bool {
    value.get("n").is_some_and(Value::is_u64)
}

pub fn is_users_tool(name: &str) -> bool {
    TOOL_NAMES.contains(&name)
}

pub fn is_idempotent(name: &str) -> bool {
    name.ends_with("idempotent")
}

pub fn reconciles(name: &str) -> bool {
    name == "reconciling"
}

pub fn approval_of(name: &str) -> Approval {
    match name {
        "guarded" | "guarded_idempotent" => Approval::Always,
        "wary" => Approval::Ask,
        _ => Approval::Never,
    }
}

fn tool(handle: Handle, name: &str) -> Tool {
    let config = ToolConfig {
        handle,
        spec: ToolSpec { name: name.into(), description: String::new(), parameters: schema().into() },
        approval: approval_of(name),
        sequential: name == "sequential",
        idempotent: is_idempotent(name),
        deferred: false,
        reconciles: reconciles(name),
        timeout_ms: Some(TOOL_TIMEOUT_MS),
        is_client: Some(name == "client"),
        checks_args: name == "wary",
        agent: TEAMMATES.contains(&name).then(|| AgentTool { name: name.into(), ..AgentTool::default() }),
    };
    Tool::new(config).unwrap()
}

pub fn config(setup: Setup) -> Arc<AgentConfig> {
    Arc::new(AgentConfig { setup, tools: TOOLS.clone() })
}

/// The agent is named after its strategy. Its sub-agents have its hooks, but often its guards only by inheritance.
pub fn setup(dice: &mut Dice) -> Setup {
    use Hook::*;
    let steering = [OnInput, OnPreReasoning, OnPostReasoning, OnPreActing, OnPostActing];
    let observers = [OnLlmStart, OnLlmEnd, OnLlmError, OnToolStart, OnToolEnd, OnToolError, OnFinish, OnEvent];
    let mut hooks: Vec<Hook> = steering.into_iter().filter(|_| dice.chance(50)).collect();
    hooks.extend(observers.into_iter().filter(|_| dice.chance(15)));

    let plan = PlanSettings { max_plan_steps: Some(3), replan_threshold: None, confirm_plan: Some(dice.chance(30)) };
    let jobs =
        JobSettings { max_rounds: Some(2), max_parallel_nodes: Some(MAX_PARALLEL_JOBS), max_total_nodes: Some(6) };
    let (name, strategy) = dice.one_of([
        ("react", Strategy::React),
        ("react", Strategy::React),
        ("planner", Strategy::Planner(plan)),
        ("plan-solve", Strategy::PlanSolve(plan)),
        ("fusion", Strategy::Fusion(plan)),
        ("orchestrator", Strategy::Orchestrator(jobs)),
    ]);
    let solver = dice.one_of([Strategy::PlanSolve(plan), Strategy::Fusion(plan)]);
    let children = SUB_AGENTS.into_iter().zip([Strategy::React, solver, Strategy::Orchestrator(jobs)]);
    let own_guards = dice.chance(40);
    let of_children: Vec<_> =
        hooks.iter().copied().filter(|it| own_guards || ![OnPreActing, OnPostActing].contains(it)).collect();
    let sub_agent = |(name, strategy)| Profile {
        tool_patterns: vec!["*".into()],
        max_iterations: Some(dice.roll(2..=8)),
        output: dice.chance(5).then(schema),
        models: if dice.chance(30) { models(dice) } else { Vec::new() },
        ..profile(dice, name, strategy, &of_children)
    };
    let sub_agents = children.map(sub_agent).collect();
    let compaction = Compaction {
        max_tokens: dice.maybe(50, 40..=200),
        keep_turns: dice.maybe(50, 1..=2).map(|turns| turns as usize),
        models: Vec::new(),
    };
    let tools = (0..TOOL_NAMES.len() as Handle).collect();
    let agent = Profile { tools, models: models(dice), ..profile(dice, name, strategy, &hooks) };
    Setup {
        agent: Profile { hold_tokens: Some(dice.chance(30)), ..agent },
        sub_agents,
        max_sub_agent_depth: Some(MAX_DEPTH),
        max_retries: Some(dice.roll(0..=2) as u32),
        compaction: dice.chance(60).then_some(compaction),
        has_approver: dice.chance(20),
        ..Setup::default()
    }
}

/// Gives the agent a teammate to hand off to, and through that one two levels of agents as tools.
pub fn add_team(dice: &mut Dice, setup: &mut Setup) {
    let count = TOOL_NAMES.len() as Handle;
    for (at, name) in (0..).zip(TEAMMATES) {
        let hooks: Vec<_> = setup.agent.hooks.iter().copied().filter(|_| dice.chance(50)).collect();
        let agent = Profile {
            tools: (0..count).chain((at < 2).then_some(count + at)).collect(),
            handoffs: (at == 0).then(|| setup.agent.name.clone()).into_iter().collect(),
            models: if dice.chance(50) { models(dice) } else { Vec::new() },
            max_iterations: Some(dice.roll(2..=8)),
            ..profile(dice, name, Strategy::React, &hooks)
        };
        setup.teammates.push(Teammate { agent, sub_agents: Vec::new() });
    }
    setup.agent.handoffs = vec![TEAMMATES[0].into()];
}

fn profile(dice: &mut Dice, name: &str, strategy: Strategy, hooks: &[Hook]) -> Profile {
    let (asks_for_system, checks_output) = (dice.chance(20), dice.chance(70));
    Profile { name: name.into(), strategy, hooks: hooks.into(), asks_for_system, checks_output, ..Profile::default() }
}

fn models(dice: &mut Dice) -> Vec<Model> {
    let count = dice.roll(1..=2) as usize;
    let model = |name: &str| Model {
        name: name.into(),
        custom: dice.chance(40),
        asks_for_key: dice.chance(15),
        pricing: Some(Pricing { input: 1000.0, output: 3000.0, cached_input: None, cache_write: None }),
        ..Model::default()
    };
    ["primary", "fallback"].into_iter().take(count).map(model).collect()
}
