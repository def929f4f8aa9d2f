//! The agent: its model, its onInput, and a tool for each way to wait.

use super::holder::{Death, Holder, Mail};
use super::{AGENT, Fleet, HOUR};
use crate::agent::dict;
use crate::hooks::SECRET;
use runspool::protocol::*;
use runspool::run::{AgentConfig, Effect, Input, Tool};
use serde_json::json;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

pub const SIGNALS: [&str; 2] = ["paid", "shipped"];
/// onInput rejects an input that has this word.
pub const FORBIDDEN: &str = "forbidden";
const TOOL_NAMES: [&str; 7] = ["pay", "look", "sleep", "listen", "confirm", "ask", "poison"];

static TOOLS: LazyLock<HashMap<Handle, Arc<Tool>>> =
    LazyLock::new(|| (0..).zip(TOOL_NAMES).map(|(handle, name)| (handle, Arc::new(tool(handle, name)))).collect());

fn tool(handle: Handle, name: &str) -> Tool {
    let config = ToolConfig {
        handle,
        spec: ToolSpec {
            name: name.into(),
            description: String::new(),
            parameters: dict(json!({ "type": "object" })).into(),
        },
        approval: if name == "pay" { Approval::Always } else { Approval::Never },
        sequential: false,
        idempotent: !matches!(name, "pay" | "sleep"),
        deferred: false,
        reconciles: false,
        timeout_ms: None,
        is_client: None,
        checks_args: false,
        agent: None,
    };
    Tool::new(config).unwrap()
}

pub fn config(screens: bool) -> Arc<AgentConfig> {
    let agent = Profile {
        name: AGENT.into(),
        tools: (0..TOOL_NAMES.len() as Handle).collect(),
        models: vec![Model { name: "model".into(), ..Model::default() }],
        hooks: screens.then_some(Hook::OnInput).into_iter().collect(),
        ..Profile::default()
    };
    Arc::new(AgentConfig { setup: Setup { agent, max_retries: Some(0), ..Setup::default() }, tools: TOOLS.clone() })
}

fn reply(id: OpId, reply: HostReply) -> Mail {
    Mail::Input(Input::Command(Command::Reply { id, reply }))
}

fn done() -> ToolOutput {
    ToolOutput::text("Done.", false)
}

fn on_input(messages: &[Message]) -> InputReply {
    let reject = messages.iter().any(|it| it.text().contains(FORBIDDEN)).then(|| "No.".into());
    let messages = messages.iter().map(|it| Message::user(it.text().replace(SECRET, ""))).collect();
    InputReply { messages: Some(messages), reject, ..InputReply::default() }
}

impl Fleet {
    pub fn perform(&mut self, holder: &mut Holder, effect: Effect) -> Result<(), Death> {
        let mail = match effect {
            Effect::Seal => Mail::Input(Input::Sealed),
            Effect::CallModel { op, .. } => {
                let result = self.model_reply();
                if result.is_err() && self.fault(10, "cancelled", "as the model fails") {
                    self.post_soon(holder.id, Mail::Input(Input::Command(Command::Cancel)));
                }
                Mail::Input(Input::ModelEnded(op, result))
            }
            Effect::Emit(_, HostEvent::Call { id, call }) => match call {
                HostCall::Input { messages, .. } => reply(id, HostReply::Input(on_input(&messages))),
                HostCall::Execute { call, .. } => self.execute(holder, id, call)?,
                _ => reply(id, HostReply::Sync),
            },
            // A tool has one promise, which goes by the number of its host call.
            Effect::Emit(_, HostEvent::Settle { request, settlement }) => {
                let Some(call) = holder.tools.remove(&request) else { return Ok(()) };
                if matches!(settlement, Settlement::Elapsed) {
                    let ends_at = self.ledgers[&holder.lease.session_id].sleeps[&call.id];
                    assert!(self.now() >= ends_at, "a timer is early");
                }
                reply(request, HostReply::Execute(done()))
            }
            Effect::Emit(_, HostEvent::Abort { id, .. }) if holder.tools.remove(&id).is_some() => {
                reply(id, HostReply::Threw { message: "It was aborted.".into() })
            }
            _ => return Ok(()),
        };
        self.post_soon(holder.id, mail);
        Ok(())
    }

    fn model_reply(&mut self) -> Result<Reply> {
        if self.mishap(1) {
            self.model_is_down_until = self.now() + self.dice.roll(0..=5000);
        }
        if self.now() < self.model_is_down_until || self.mishap(5) {
            let code = if self.dice.chance(20) { ErrorCode::Auth } else { ErrorCode::ServerError };
            return Err(code.error("The model failed."));
        }
        let content = match self.roughness > 0 && self.dice.chance(55) {
            true => (0..self.dice.one_of([1, 1, 2, 3])).map(|_| self.tool_call()).collect(),
            false => vec![ContentBlock::text("It is done.")],
        };
        Ok(Reply { content, stop_reason: "stop".into(), ..Reply::default() })
    }

    fn tool_call(&mut self) -> ContentBlock {
        let name = if self.mishap(3) { "poison" } else { *self.dice.pick(&TOOL_NAMES[..6]).unwrap() };
        let ms = (name == "sleep" || self.dice.chance(70)).then(|| self.dice.one_of([20, 200, 200, 700, HOUR]));
        let input = dict(json!({ "ms": ms, "signal": self.dice.one_of(SIGNALS) }));
        ContentBlock::ToolUse { id: format!("call_{}", self.ticket()), name: name.into(), input, provider_data: None }
    }

    /// Enters a tool, and gives what it does first.
    fn execute(&mut self, holder: &mut Holder, id: OpId, call: ToolCall) -> Result<Mail, Death> {
        let (timeout_ms, now, is_rough) = (call.args["ms"].as_u64(), self.now(), self.roughness > 0);
        let ledger = self.ledger(&holder.lease.session_id);
        let (kind, name) = match call.name.as_str() {
            "sleep" => {
                ledger.sleeps.entry(call.id.clone()).or_insert(now + timeout_ms.unwrap());
                (WaitKind::Timer, "sleep")
            }
            "listen" => (WaitKind::Signal, call.args["signal"].as_str().unwrap()),
            "confirm" => (WaitKind::Interrupt, "Sure?"),
            "poison" if is_rough => {
                holder.attempt.into_iter().for_each(|attempt| ledger.killed_a_worker(attempt.max));
                self.note("died", "by a tool");
                return Err(Death);
            }
            name => {
                assert!(name != "pay" || ledger.payments.insert(call.id.clone()), "a payment is made twice");
                let ask = (name == "ask").then(|| UserInteraction { kind: "choice".into(), payload: None });
                return Ok(reply(id, HostReply::Execute(ToolOutput { ask, ..done() })));
            }
        };
        let (path, request) = (vec![PathSegment { name: name.into(), nth: 0 }], id);
        holder.tools.insert(id, call);
        let interrupt = Interrupt { id, request, path, kind, payload: None, timeout_ms, until: None };
        Ok(Mail::Input(Input::Command(Command::Interrupt(interrupt))))
    }
}
