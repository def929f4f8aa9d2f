//! Handing one task to one sub-agent.

use super::{Builtin, Position, Progress, Verdict, parse};
use crate::log::{Call, Conversation};
use crate::protocol::*;
use serde::Deserialize;
use serde_json::{Value, json};

pub const SPAWN_SUBAGENT: &str = "spawn_subagent";

#[derive(Deserialize)]
struct Task {
    name: String,
    input: String,
}

pub fn spawn_tool(agents: &[Profile]) -> (Builtin, ToolSpec) {
    let input = json!({ "type": "string", "description": "The whole task. The sub-agent sees nothing else." });
    let properties = json!({ "name": name_schema(agents), "input": input });
    let parameters = json!({ "type": "object", "properties": properties, "required": ["name", "input"] });
    let description = format!("Hand a task to a sub-agent, and get its answer. The sub-agents:\n{}", roster(agents));
    (Builtin::Spawn, ToolSpec::builtin(SPAWN_SUBAGENT, &description, parameters))
}

pub fn name_schema(agents: &[Profile]) -> Value {
    json!({ "type": "string", "enum": agents.iter().map(|agent| &agent.name).collect::<Vec<_>>() })
}

pub fn roster(agents: &[Profile]) -> String {
    let line = |agent: &Profile| format!("- {}: {}", agent.name, agent.description.as_deref().unwrap_or_default());
    agents.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn check_task(at: &Position, agent: &str, input: &str) -> Result<(), String> {
    let names: Vec<&str> = at.sub_agents.iter().map(|agent| agent.name.as_str()).collect();
    check_depth(at)?;
    if !names.contains(&agent) {
        return Err(format!("There is no sub-agent {agent:?}. The sub-agents are: {}.", names.join(", ")));
    }
    check_input(agent, input)
}

pub fn check_depth(at: &Position) -> Result<(), String> {
    if at.conv.depth < at.max_depth {
        return Ok(());
    }
    Err(format!("Sub-agents may nest {} deep, and this would be deeper. Do the task yourself.", at.max_depth))
}

pub fn check_input(agent: &str, input: &str) -> Result<(), String> {
    if input.trim().is_empty() { Err(format!("The input for {agent:?} is blank.")) } else { Ok(()) }
}

pub fn judge(at: &Position, args: &Dict) -> Verdict {
    match parse::<Task>(args).and_then(|task| check_task(at, &task.name, &task.input)) {
        Ok(()) => Verdict::Delegate(vec![]),
        Err(reason) => Verdict::Refuse(vec![], reason),
    }
}

/// The latest child that fits.
pub fn child<'a>(at: &Position<'a>, fits: impl Fn(&Origin) -> bool) -> Option<&'a Conversation> {
    let mut children = at.conv.children.iter().rev().map(|id| &at.session[*id]);
    children.find(|child| child.origin.as_ref().is_some_and(&fits))
}

pub fn progress(at: &Position, call: &Call) -> Progress {
    child_progress(at, call).unwrap_or_else(|| match parse::<Task>(call.args()) {
        Ok(task) => Progress::Spawn { agent: task.name, input: task.input, job: None },
        Err(reason) => Progress::Done(ToolOutput::text(reason, true)),
    })
}

/// Gives `None` until the call has a child.
pub fn child_progress(at: &Position, call: &Call) -> Option<Progress> {
    Some(match &child(at, |origin| origin.call_id == call.id())?.end {
        None => Progress::Wait,
        Some(Ok(answer)) => Progress::Done(ToolOutput::text(answer, false)),
        Some(Err(why)) => Progress::Done(ToolOutput::text(format!("The sub-agent failed: {why}"), true)),
    })
}
