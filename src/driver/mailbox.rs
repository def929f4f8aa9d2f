//! What reaches a run from outside.

use super::Equipment;
use crate::protocol::{Command, Delta, Error, Millis, OpId};
use crate::run::Input;
use crate::store::now;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub type Sender = mpsc::UnboundedSender<Mail>;
pub type Inbox = mpsc::UnboundedReceiver<Mail>;

/// The large ones are boxed, since every run's channel holds room for 32.
pub enum Mail {
    /// From this run's JavaScript.
    Command(Box<Command>),
    Equipment(Arc<Equipment>),
    /// With the room that they take in the outbox.
    Deltas(OpId, Vec<Delta>, Option<OwnedSemaphorePermit>),
    Input(Box<Input>),
    /// Another holder has taken the session.
    Lost,
    /// Of a step that was taken on JavaScript's thread.
    Failure(Box<Error>),
}

impl From<Input> for Mail {
    fn from(input: Input) -> Self {
        Self::Input(Box::new(input))
    }
}

/// What `mail` gives, or else a tick at the deadline.
pub async fn until(deadline: Option<Millis>, mail: impl Future<Output = Option<Mail>>) -> Mail {
    let mail = match deadline.map(|at| Duration::from_millis(at.saturating_sub(now()))) {
        Some(left) => tokio::time::timeout(left.min(LONGEST_SLEEP), mail).await.ok().flatten(),
        None => mail.await,
    };
    mail.unwrap_or_else(|| Mail::from(Input::Tick))
}
