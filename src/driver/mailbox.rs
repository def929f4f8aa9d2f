//! What reaches a run from outside, in one order.

use super::Equipment;
use crate::protocol::{Command, Delta, OpId};
use crate::run::Input;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

pub type Sender = mpsc::UnboundedSender<Mail>;
pub type Receiver = mpsc::UnboundedReceiver<Mail>;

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
}

impl From<Input> for Mail {
    fn from(input: Input) -> Self {
        Self::Input(Box::new(input))
    }
}
