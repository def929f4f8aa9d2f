//! The one queue through which everything reaches a run's driver.

use super::RunConfig;
use crate::protocol::{Command, Delta, Millis, OpId};
use crate::run::Input;
use crate::store::{lock, now};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

/// Deadlines are by the wall clock, which tokio's timers do not follow, so a long sleep is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// The large variants are boxed, since each run's queue allocates room for 32.
pub enum DriverInput {
    /// The run's own host sent a command.
    Command(Box<Command>),
    Reconfigure(Arc<RunConfig>),
    /// A model call streamed these. The permit stands for the room that they take on their way to the host.
    Deltas(OpId, Vec<Delta>, Option<OwnedSemaphorePermit>),
    /// The driver passes this to the machine as it is.
    Machine(Box<Input>),
    /// Something was added to the session's inbox.
    ReadInbox,
    /// Another holder has taken the session.
    LeaseLost,
}

impl DriverInput {
    /// Whether it comes from a lease or a model call. A parked run has neither, so to it this is old news.
    pub fn is_stale_when_parked(&self) -> bool {
        match self {
            Self::LeaseLost | Self::Deltas(..) => true,
            Self::Machine(input) => matches!(**input, Input::ModelEnded(..)),
            Self::Command(_) | Self::Reconfigure(_) | Self::ReadInbox => false,
        }
    }
}

impl From<Input> for DriverInput {
    fn from(input: Input) -> Self {
        Self::Machine(Box::new(input))
    }
}

pub type InputSender = mpsc::UnboundedSender<DriverInput>;

/// The driver's end of the queue.
pub struct Inputs {
    receiver: mpsc::UnboundedReceiver<DriverInput>,
    pub sender: InputSender,
    /// While this is set, the run's handle refuses steers and decisions. The handle holds the lock as it sends one.
    pub is_sealed: Arc<Mutex<bool>>,
}

impl Inputs {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { receiver, sender, is_sealed: Arc::default() }
    }

    /// Waits for the next input, or gives a tick at the deadline.
    pub async fn next(&mut self, deadline: Option<Millis>) -> DriverInput {
        let input = match deadline.map(|at| Duration::from_millis(at.saturating_sub(now()))) {
            Some(left) => tokio::time::timeout(left.min(LONGEST_SLEEP), self.receiver.recv()).await.ok().flatten(),
            None => self.receiver.recv().await,
        };
        input.unwrap_or_else(|| Input::Tick.into())
    }

    pub fn is_empty(&self) -> bool {
        self.receiver.is_empty()
    }

    pub fn try_next(&mut self) -> Option<DriverInput> {
        self.receiver.try_recv().ok()
    }

    /// Refuses further steers and decisions. The machine hears of it after the last one that got in.
    pub fn seal(&self) {
        *lock(&self.is_sealed) = true;
        drop(self.sender.send(Input::Sealed.into()));
    }

    pub fn unseal(&self) {
        *lock(&self.is_sealed) = false;
    }

    /// Refuses all further inputs, which tells their senders that the run has ended.
    pub fn close(&mut self) {
        self.receiver.close();
    }
}
