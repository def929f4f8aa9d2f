//! Handing the conversation to another agent, and calling another agent as a tool.

use super::{Builtin, Position, Progress, Verdict, sub_agents};
use crate::log::Call;
use crate::protocol::*;
use serde_json::{Value, json};

pub const TRANSFER_PREFIX: &str = "transfer_to_";

pub fn transfer_tool(Profile { name, description, .. }: &Profile) -> (Builtin, ToolSpec) {
    let about = description.as_deref().unwrap_or_default();
    let description = format!("Hand the conversation over to {name}, who sees all of it and answers next. {about}");
    let parameters = json!({ "type": "object", "properties": {} });
    (Builtin::Transfer, ToolSpec::builtin(&format!("{TRANSFER_PREFIX}{name}"), description.trim_end(), parameters))
}

/// The target reads this as the latest message, so it also says who is to speak.
pub fn transfer_result(target: &str) -> ToolOutput {
    ToolOutput::text(format!("Transferred to {target}, who now carries on the conversation."), false)
}

impl Position<'_> {
    pub fn judge_agent_call(&self, agent: &str, args: &Dict) -> Verdict {
        match sub_agents::check_depth(self).and_then(|()| sub_agents::check_input(agent, &input_of(args))) {
            Ok(()) => Verdict::Delegate(vec![]),
            Err(reason) => Verdict::Refuse(vec![], reason),
        }
    }

    pub fn agent_call_progress(&self, agent: &str, call: &Call) -> Progress {
        let spawn = || Progress::Spawn { agent: agent.into(), input: input_of(call.args()), job: None };
        sub_agents::child_progress(self, call).unwrap_or_else(spawn)
    }
}

/// A lone `input` is the message itself. Any other arguments go as JSON.
pub fn input_of(args: &Dict) -> String {
    match args.get("input") {
        Some(Value::String(input)) if args.len() == 1 => input.clone(),
        _ => to_json(args),
    }
}
