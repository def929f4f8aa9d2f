//! An agent's runs and sessions.

use super::config::NativeRunConfig;
use super::delivery::RunSink;
use super::host::NativeHost;
use super::store::NativeStore;
use crate::driver::{self, RunHandle, Runner, SessionOp, Task, large_json};
use crate::protocol::{Command, Message, from_json, to_json};
use crate::run::check_input;
use napi::bindgen_prelude::*;
use napi_derive::napi;
use std::sync::Arc;
use tokio::sync::Mutex;

#[napi]
pub struct NativeAgent {
    host: NativeHost,
    runner: Runner,
}

#[napi]
impl NativeAgent {
    #[napi(constructor, catch_unwind)]
    pub fn new(store: &NativeStore) -> Self {
        let runner = Runner { sessions: store.sessions.clone(), http: store.host.http.clone() };
        Self { host: store.host.clone(), runner }
    }

    /// `start` is the JSON of a `Start`. The run's events are delivered to `target`.
    #[napi(catch_unwind)]
    pub fn start(&self, target: u32, start: String, config: &NativeRunConfig) -> Result<NativeRun> {
        let start = from_json("What the run was given", &start)?;
        let sink = Box::new(RunSink::new(self.host.outbox.clone(), target));
        Ok(NativeRun {
            inner: Some(self.runner.start(&self.host.runtime.handle()?, start, config.inner.clone(), sink)?),
        })
    }

    /// `op` is the JSON of a `SessionOp`.
    #[napi(catch_unwind)]
    pub fn sessions(&self, target: u32, op: String) -> Result<()> {
        let op: SessionOp = from_json("The argument", &op)?;
        self.host.spawn_job(target, op.perform(self.runner.sessions.clone())).map(drop)
    }

    /// As `sessions`, for an op that may wait for days. It is abandoned when the job is closed.
    #[napi(catch_unwind)]
    pub fn watch(&self, target: u32, op: String) -> Result<NativeJob> {
        let op: SessionOp = from_json("The argument", &op)?;
        Ok(NativeJob { task: Some(Task(self.host.spawn_job(target, op.perform(self.runner.sessions.clone()))?)) })
    }

    /// Delivers the session's `Obstacle`s to `target`, or null unless it has an unfinished run of this agent.
    #[napi(catch_unwind)]
    pub fn obstacles(&self, target: u32, session_id: String, config: &NativeRunConfig) -> Result<()> {
        let (sessions, agent) = (self.runner.sessions.clone(), config.inner.agent.clone());
        let judge = async move { Ok(to_json(&sessions.obstacles(session_id, agent).await?)) };
        self.host.spawn_job(target, judge).map(drop)
    }

    #[napi(catch_unwind)]
    pub fn follow(&self, session_id: String, after: f64) -> NativeFollower {
        let follower = driver::Follower::new(self.runner.sessions.clone(), session_id, after as u64);
        NativeFollower { host: self.host.clone(), inner: Some(Arc::new(Mutex::new(follower))), task: None }
    }
}

#[napi]
pub struct NativeRun {
    inner: Option<RunHandle>,
}

#[napi]
impl NativeRun {
    /// `command` is the JSON of a `Command`, and `what` names it in an error. Returns false if the run refuses it.
    #[napi(catch_unwind)]
    pub fn send(&self, what: String, command: String) -> Result<bool> {
        // A command is checked here, since its sender learns at once whether it was taken.
        let command: Command = from_json(&what, &command)?;
        match &command {
            Command::Steer(steer) => check_input(&steer.messages)?,
            other => other.check_limits(&what)?,
        }
        Ok(self.inner.as_ref().is_some_and(|run| run.send(command)))
    }

    #[napi(catch_unwind)]
    pub fn reconfigure(&self, config: &NativeRunConfig) {
        self.inner.iter().for_each(|run| run.reconfigure(config.inner.clone()));
    }

    /// Gives at least the messages that the mirror has skipped. They outlast the run.
    #[napi(catch_unwind)]
    pub fn older_messages(&self) -> Option<NativeMessages> {
        self.inner.as_ref()?.older_messages().map(|inner| NativeMessages { inner })
    }

    /// Frees the run's memory, which V8 does not count and would leave until its next full collection.
    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.inner = None;
    }
}

#[napi]
pub struct NativeMessages {
    inner: Arc<Vec<Arc<Message>>>,
}

#[napi]
impl NativeMessages {
    #[napi(catch_unwind)]
    pub fn json(&self) -> String {
        to_json(&self.inner)
    }
}

#[napi]
pub struct NativeFollower {
    host: NativeHost,
    /// This is empty once the follower is closed.
    inner: Option<Arc<Mutex<driver::Follower>>>,
    task: Option<Task>,
}

#[napi]
impl NativeFollower {
    /// Delivers a `SkippedLog` to `target`, or null if the follower stays where it is.
    #[napi(catch_unwind)]
    pub fn skip_for_input(&self, target: u32, message_id: String, request_id: String) -> Result<()> {
        let follower = self.follower()?;
        let skip = async move { Ok(to_json(&follower.lock().await.skip_for_input(&message_id, &request_id).await?)) };
        self.host.spawn_job(target, skip).map(drop)
    }

    /// Delivers the next `TrajectoryPage` to `target`, once there is one. Unless it `waits`, the page may be empty.
    #[napi(catch_unwind)]
    pub fn next(&mut self, target: u32, waits: bool) -> Result<()> {
        let follower = self.follower()?;
        let next = async move {
            let mut follower = follower.lock().await;
            large_json(if waits { follower.next().await? } else { follower.read().await? }).await
        };
        self.task = Some(Task(self.host.spawn_job(target, next)?));
        Ok(())
    }

    /// Ends a read that waits. It also frees the session's state, which V8 would leave until a full collection.
    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        (self.inner, self.task) = (None, None);
    }

    fn follower(&self) -> Result<Arc<Mutex<driver::Follower>>> {
        self.inner.clone().ok_or_else(|| Error::from_reason("A log was read after its reader was closed."))
    }
}

#[napi]
pub struct NativeJob {
    task: Option<Task>,
}

#[napi]
impl NativeJob {
    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.task = None;
    }
}
