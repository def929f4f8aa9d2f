//! A host in place of JavaScript. Its model calls a tool three times at once, and then answers.

use super::store::FlakyStore;
use crate::driver::{OutputBatch, RunConfig, RunHandle, Runner, Sink};
use crate::protocol::*;
use crate::run::{AgentConfig, Tool};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;

pub const SESSION: &str = "s";
pub const CALLS: usize = 3;
/// A test that would otherwise hang fails after this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// An event, with the state of the store at the instant when the sink was given it.
struct Seen {
    event: HostEvent,
    stored: Vec<Entry>,
    is_held: bool,
}

struct FakeSink(Arc<FlakyStore>, mpsc::UnboundedSender<Seen>);

impl Sink for FakeSink {
    fn send(&mut self, batch: OutputBatch) {
        for (_, event) in batch.events {
            drop(self.1.send(Seen { event, stored: self.0.entries(SESSION), is_held: self.0.is_held() }));
        }
    }
}

pub struct FakeHost {
    pub run: RunHandle,
    store: Arc<FlakyStore>,
    seen: mpsc::UnboundedReceiver<Seen>,
    /// These are the events that were taken so far.
    pub events: Vec<HostEvent>,
}

impl FakeHost {
    pub fn start(runner: &Runner, store: &Arc<FlakyStore>, opening: Opening) -> Self {
        let start = Start {
            session_id: SESSION.into(),
            is_new: false,
            opening,
            limits: RunLimits::default(),
            on_interrupt: OnInterrupt::Hold,
            cancelled: false,
            expected_seq: None,
            claim: None,
        };
        let (sender, seen) = mpsc::unbounded_channel();
        let sink = Box::new(FakeSink(store.clone(), sender));
        let run = runner.start(&tokio::runtime::Handle::current(), start, config(), sink).unwrap();
        Self { run, store: store.clone(), seen, events: Vec::new() }
    }

    /// Takes the next event, and checks that the store was ahead of it.
    pub async fn next(&mut self) -> HostEvent {
        let Seen { event, stored, is_held } = tokio::time::timeout(PATIENCE, self.seen.recv()).await.unwrap().unwrap();
        let has = |test: &dyn Fn(&Entry) -> bool| stored.iter().any(test);
        let is_in_order = match &event {
            HostEvent::Persisted { seq } => *seq <= stored.len() as u64,
            HostEvent::Call { call: HostCall::Chat { .. }, .. } => {
                let is_progress = |it: &&Entry| matches!(it, Entry::ReasoningStarted { .. } | Entry::Replied(_));
                matches!(stored.iter().rfind(is_progress), Some(Entry::ReasoningStarted { .. }))
            }
            HostEvent::Replied { message, .. } => has(&|it| matches!(it, Entry::Replied(it) if it.message == *message)),
            HostEvent::Call { call: HostCall::Execute { call, .. }, .. } => {
                has(&|it| matches!(it, Entry::ToolStarted { call_id, .. } if *call_id == call.id))
            }
            HostEvent::ToolEnded { tool_call_id, .. } => {
                has(&|it| matches!(it, Entry::ToolCompleted(it) if it.call_id == *tool_call_id))
            }
            HostEvent::Waiting { wait, .. } => has(&|it| matches!(it, Entry::WaitOpened(it) if it.id == wait.id)),
            HostEvent::Decided { id, .. } => has(&|it| matches!(it, Entry::WaitClosed { id: its, .. } if its == id)),
            HostEvent::Parked { .. } => !is_held,
            HostEvent::Done { outcome, .. } if matches!(outcome.conclusion, Conclusion::Succeeded { .. }) => {
                !is_held && has(&|it| matches!(it, Entry::Succeeded { .. }))
            }
            _ => true,
        };
        assert!(is_in_order, "{event:?} was sent too early, with the log at {stored:?}");
        self.events.push_mut(event).clone()
    }

    /// Plays the model and the tool until `pick` takes an event, which gets no reply.
    pub async fn play_until<T>(&mut self, pick: impl Fn(&HostEvent) -> Option<T>) -> T {
        loop {
            let event = self.next().await;
            if let Some(picked) = pick(&event) {
                return picked;
            }
            match event {
                HostEvent::Call { id, call: HostCall::Chat { .. } } => self.reply_as_model(id),
                HostEvent::Call { id, call: HostCall::Execute { .. } } => self.reply_as_tool(id),
                HostEvent::Call { id, call: HostCall::Sync } => self.reply(id, HostReply::Sync),
                HostEvent::Call { call, .. } => panic!("the run made the unexpected call {call:?}"),
                _ => {}
            }
        }
    }

    /// Plays until a tool is called, and gives the id of that call.
    pub async fn tool_call(&mut self) -> OpId {
        self.play_until(|event| match event {
            HostEvent::Call { id, call: HostCall::Execute { .. } } => Some(*id),
            _ => None,
        })
        .await
    }

    /// Has the first tool wait for a person, and plays until the run has parked. Gives the id of that tool's call.
    pub async fn park(&mut self) -> OpId {
        let id = self.tool_call().await;
        let path = vec![PathSegment { name: "Sure?".into(), nth: 0 }];
        self.run.send(Command::Interrupt(Interrupt {
            id,
            request: 1,
            path,
            kind: WaitKind::Interrupt,
            payload: None,
            timeout_ms: None,
            until: None,
        }));
        self.play_until(|event| matches!(event, HostEvent::Parked { .. }).then_some(id)).await
    }

    pub fn decide(&self) {
        assert!(self.run.send(Command::Continue { request: 1, decision: Dict::new() }));
    }

    pub async fn finish(&mut self) -> Conclusion {
        self.play_until(|event| match event {
            HostEvent::Done { caller: None, outcome } => Some(outcome.conclusion.clone()),
            _ => None,
        })
        .await
    }

    fn reply(&self, id: OpId, reply: HostReply) {
        self.run.send(Command::Reply { id, reply });
    }

    pub fn reply_as_tool(&self, id: OpId) {
        self.reply(id, HostReply::Execute(ToolOutput::text("done", false)));
    }

    pub fn reply_as_model(&self, id: OpId) {
        let call = |at| {
            let (id, name) = (format!("call_{at}"), "work".into());
            ContentBlock::ToolUse { id, name, input: Dict::new(), provider_data: None }
        };
        let has_called = self.store.entries(SESSION).iter().any(|entry| matches!(entry, Entry::Replied(_)));
        let content = if has_called { vec![ContentBlock::text("answer")] } else { (0..CALLS).map(call).collect() };
        self.reply(id, HostReply::Chat(CustomReply { content, ..Default::default() }));
    }

    /// Drops the handle, and waits until the driver has dropped its sink.
    pub async fn abandon(mut self) {
        drop(self.run);
        while tokio::time::timeout(PATIENCE, self.seen.recv()).await.unwrap().is_some() {}
    }
}

fn config() -> Arc<RunConfig> {
    let tool = Tool::new(ToolConfig {
        handle: 1,
        spec: ToolSpec { name: "work".into(), description: String::new(), parameters: Dict::new().into() },
        approval: Approval::Never,
        sequential: false,
        deferred: false,
        reconciles: false,
        idempotent: true,
        timeout_ms: None,
        is_client: None,
        checks_args: false,
        agent: None,
    });
    let models = vec![Model { handle: 2, name: "fake".into(), custom: true, ..Model::default() }];
    let setup = Setup { agent: Profile { models, tools: vec![1], ..Profile::default() }, ..Setup::default() };
    let agent = Arc::new(AgentConfig { setup, tools: HashMap::from([(1, Arc::new(tool.unwrap()))]) });
    Arc::new(RunConfig { agent, endpoints: HashMap::new() })
}
