//! The agent's configuration, and what each conversation gets from it: hooks, models, tools and a system prompt.

use super::tools::{deferred, offload};
use super::{Schema, context::Context};
use crate::log::edit_system;
use crate::protocol::*;
use crate::ranking::Terms;
use crate::strategy::{Builtin, Position, SPAWN_SUBAGENT, transfer_tool};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

const DEFAULT_TIMEOUT_MS: u64 = 10 * 60 * 1000;
const DEFAULT_MAX_DEPTH: usize = 3;

#[derive(Debug)]
pub struct Tool {
    pub(super) spec: Arc<ToolSpec>,
    pub(super) kind: ToolKind,
    pub(super) approval: Approval,
    pub(super) sequential: bool,
    /// Only a deferred tool has this. The first search fills it.
    pub(super) search_terms: Option<OnceLock<Terms>>,
    /// Such a tool is checked like any other of the user's, and then starts a sub-agent.
    pub(super) agent: Option<AgentTool>,
}

#[derive(Debug)]
pub(super) enum ToolKind {
    /// The host runs it, and also checks its arguments if it has no `schema`.
    User { handle: Handle, schema: Option<Schema>, recovery: Recovery, reconciles: bool, timeout_ms: u64 },
    /// A strategy carries it out.
    Builtin(Builtin),
}

impl Tool {
    pub fn new(mut config: ToolConfig) -> Result<Self> {
        let (search_terms, agent) = (config.deferred.then(OnceLock::new), config.agent.take());
        let is_client = config.is_client == Some(true);
        let ToolConfig { handle, spec, approval, sequential, idempotent, reconciles, timeout_ms, checks_args, .. } =
            config;
        let what = format!("The parameters schema of the tool {:?}", spec.name);
        limits::check_dict_nesting(&what, &spec.parameters)?;
        let schema = (!checks_args).then(|| Schema::compile(&what, &spec.parameters)).transpose()?;
        let recovery = match (is_client, idempotent) {
            (true, _) => Recovery::Await,
            (_, true) => Recovery::Repeat,
            _ => Recovery::Ask,
        };
        let timeout_ms = timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
        let kind = ToolKind::User { handle, schema, recovery, reconciles, timeout_ms };
        Ok(Self { spec: Arc::new(spec), kind, approval, sequential, search_terms, agent })
    }

    fn builtin((builtin, spec): (Builtin, ToolSpec)) -> Arc<Self> {
        let (kind, sequential) =
            (ToolKind::Builtin(builtin), !matches!(builtin, Builtin::Spawn | Builtin::Transfer | Builtin::ReadResult));
        Arc::new(Self {
            spec: Arc::new(spec),
            kind,
            approval: Approval::Never,
            sequential,
            search_terms: None,
            agent: None,
        })
    }

    pub(super) fn is_deferred(&self) -> bool {
        self.search_terms.is_some()
    }

    pub fn handle(&self) -> Option<Handle> {
        match self.kind {
            ToolKind::User { handle, .. } => Some(handle),
            ToolKind::Builtin(_) => None,
        }
    }
}

/// A setup, with the tools that its handles name.
#[derive(Debug, Default)]
pub struct AgentConfig {
    pub setup: Setup,
    pub tools: HashMap<Handle, Arc<Tool>>,
}

type Toolset = Arc<[Arc<Tool>]>;

#[derive(Debug)]
pub struct Config {
    agent: Arc<AgentConfig>,
    /// Each conversation's tools as of its latest model call, and whether the agent has changed since.
    toolsets: HashMap<ConversationId, (Toolset, bool)>,
}

impl Config {
    pub fn new(agent: Arc<AgentConfig>) -> Self {
        Self { agent, toolsets: HashMap::new() }
    }

    pub fn forget_tools(&mut self, conv: ConversationId) {
        self.toolsets.remove(&conv);
    }

    pub fn replace(&mut self, agent: Arc<AgentConfig>) {
        self.agent = agent;
        self.toolsets.values_mut().for_each(|(_, is_stale)| *is_stale = true);
    }
}

impl Context {
    pub fn setup(&self) -> &Setup {
        &self.config.agent.setup
    }

    pub fn position(&self, conv: ConversationId) -> Position<'_> {
        Position {
            session: self.session(),
            conv: &self[conv],
            strategy: self.profile(conv).strategy,
            sub_agents: self.sub_agents(conv),
            max_depth: self.setup().max_sub_agent_depth.unwrap_or(DEFAULT_MAX_DEPTH),
        }
    }

    pub fn has_hook(&self, conv: ConversationId, hook: Hook) -> bool {
        let agents_of = |conv| [self.profile(conv), self.first_profile(conv)];
        let above = std::iter::successors(self[conv].parent(), |conv| self[*conv].parent());
        agents_of(conv).iter().any(|agent| agent.hooks.contains(&hook))
            || above.flat_map(agents_of).any(|agent| agent.sub_agent_hooks.contains(&hook))
    }

    /// An agent that holds its tokens for its onPostReasoning does so wherever it speaks.
    pub fn holds_tokens(&self, conv: ConversationId) -> bool {
        let lineage = std::iter::successors(Some(conv), |conv| self[*conv].parent());
        lineage.flat_map(|conv| [self.profile(conv), self.first_profile(conv)]).any(|it| it.hold_tokens == Some(true))
    }

    /// Whether an agent of the conversation has an onInput. One in `subAgentHooks` is never called.
    pub fn screens_input(&self, conv: ConversationId) -> bool {
        let agents = [self.profile(conv), self.first_profile(conv)];
        self.is_agents(conv) && agents.iter().any(|agent| agent.hooks.contains(&Hook::OnInput))
    }

    /// The conversations whose `hook` guards a tool call of `conv`, or `None` if none of them has it. A sub-agent's
    /// calls pass the guards of every agent above it. Those come after its own, and so see what would really happen.
    pub fn guards(&self, conv: ConversationId, hook: Hook) -> Option<Vec<ConversationId>> {
        let lineage = || std::iter::successors(Some(conv), |conv| self[*conv].parent());
        lineage().any(|conv| self.has_hook(conv, hook)).then(|| lineage().collect())
    }

    pub fn models(&self, conv: ConversationId) -> Vec<Model> {
        let own = [self.profile(conv), self.first_profile(conv)].into_iter().find(|agent| !agent.models.is_empty());
        let inherited = || self[conv].parent().map(|parent| self.models(parent));
        own.map(|agent| agent.models.clone()).or_else(inherited).unwrap_or_default()
    }

    /// The tool whose call started the conversation, if that is an agent as a tool.
    pub fn agent_tool(&self, conv: ConversationId) -> Option<(Handle, &AgentTool)> {
        let origin = self[conv].origin.as_ref().filter(|origin| origin.is_agent_tool)?;
        let name = self[origin.parent].call(&origin.call_id)?.name();
        let handle = self.user_tools(origin.parent).iter().find(|tool| tool.spec.name == name)?.handle()?;
        Some((handle, self.config.agent.tools.get(&handle)?.agent.as_ref()?))
    }

    /// Whether the conversation's output schema has rules that only the host can check.
    pub fn checks_output(&self, conv: ConversationId) -> bool {
        self.agent_tool(conv).map_or_else(|| self.first_profile(conv).checks_output, |(_, tool)| tool.checks_output)
    }

    /// A planner has none, since its answer is its plan.
    pub fn output_schema(&self, conv: ConversationId) -> Option<&Dict> {
        let profile = self.profile(conv);
        let of_child = || self.agent_tool(conv).map_or(&profile.output, |(_, tool)| &tool.output);
        let schema = if conv == ROOT { &self.session().run.output } else { of_child() };
        schema.as_ref().filter(|_| !matches!(profile.strategy, Strategy::Planner(_)))
    }

    /// The system prompt before any hook's edits.
    pub fn base_system(&self, conv: ConversationId) -> Option<String> {
        let own = self[conv].prompt.clone().or_else(|| self.profile(conv).system.clone());
        let output = self.output_schema(conv).map(|schema| {
            format!("Your final answer must be JSON, and nothing else, that fits this schema:\n{}", to_json(schema))
        });
        let additions = self.position(conv).instructions().into_iter().chain(output);
        additions.fold(own, |system, more| edit_system(system, &SystemEdit::Append(more)))
    }

    /// The tools for a new model call, which is the first to see a change of the agent.
    pub fn current_tools(&mut self, conv: ConversationId) -> Toolset {
        if let Some((_, true)) = self.config.toolsets.get(&conv) {
            self.config.toolsets.remove(&conv);
        }
        self.tools(conv)
    }

    /// The conversation's tools as of its latest model call.
    pub fn tools(&mut self, conv: ConversationId) -> Toolset {
        if let Some((tools, _)) = self.config.toolsets.get(&conv) {
            return tools.clone();
        }
        let tools = self.toolset(conv);
        self.config.toolsets.insert(conv, (tools.clone(), false));
        tools
    }

    /// The tools that the agent, as it is now, gives the conversation.
    pub(super) fn toolset(&self, conv: ConversationId) -> Toolset {
        let at = self.position(conv);
        let (mut tools, spawn) = (self.user_tools(conv), at.spawn_tool().map(Tool::builtin));
        if self.is_agents(conv) {
            let targets = self.profile(conv).handoffs.iter().filter_map(|name| self.teammate(name));
            tools.extend(spawn);
            tools.extend(targets.map(transfer_tool).map(Tool::builtin));
        } else {
            self.add_named(conv, spawn, &mut tools);
        }
        tools.retain(|tool| !self.profile(conv).disallows(&tool.spec.name));
        if tools.iter().any(|tool| tool.is_deferred()) {
            tools.push(Tool::builtin((Builtin::SearchTools, deferred::search_spec())));
        }
        tools.extend(at.tools().into_iter().map(Tool::builtin));
        if offload::is_offered(self, conv, &tools) {
            tools.push(Tool::builtin((Builtin::ReadResult, offload::read_spec())));
        }
        tools.into()
    }

    /// The user's tools that a conversation may call: those that it brings, and those of its parent that it names.
    fn user_tools(&self, conv: ConversationId) -> Vec<Arc<Tool>> {
        let own = self.profile(conv).tools.iter().filter_map(|handle| self.config.agent.tools.get(handle));
        let mut tools: Vec<_> = own.cloned().collect();
        if let Some(parent) = self[conv].parent() {
            self.add_named(conv, self.inheritable_tools(parent), &mut tools);
        }
        tools
    }

    /// The tools that a conversation's children may name. An agent that only delegates passes on its parent's. That
    /// is read from its definition, so that a name which matches nothing can never widen what it passes on.
    fn inheritable_tools(&self, conv: ConversationId) -> Vec<Arc<Tool>> {
        let profile = self.profile(conv);
        let only_delegates = profile.tools.is_empty() && profile.tool_patterns.iter().all(|it| it == SPAWN_SUBAGENT);
        let mut tools = match self[conv].parent() {
            Some(parent) if only_delegates && !self.is_agents(conv) => self.inheritable_tools(parent),
            _ => self.user_tools(conv),
        };
        tools.retain(|tool| !profile.disallows(&tool.spec.name));
        tools
    }

    fn add_named(&self, conv: ConversationId, from: impl IntoIterator<Item = Arc<Tool>>, tools: &mut Vec<Arc<Tool>>) {
        let patterns = &self.profile(conv).tool_patterns;
        for tool in from {
            let name = &tool.spec.name;
            if patterns.iter().any(|it| matches_pattern(it, name)) && tools.iter().all(|it| it.spec.name != *name) {
                tools.push(tool);
            }
        }
    }
}

/// `spawn_subagent` and `read_result` are the built-in tools that can be disallowed.
pub fn disallows_any(entries: Vec<String>, tools: &[String]) -> bool {
    let profile = Profile { disallowed_tools: Some(entries), ..Profile::default() };
    tools.iter().map(String::as_str).chain([SPAWN_SUBAGENT, offload::READ_RESULT]).any(|tool| profile.disallows(tool))
}
