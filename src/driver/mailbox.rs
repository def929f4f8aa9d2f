//! What reaches a run from outside, in one order.

use super::Equipment;
use crate::protocol::{Command, Delta, OpId};
use crate::run::Input;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

pub type Sender = mpsc::UnboundedSender<Mail>;
pub type Receiver = mpsc::UnboundedReceiver<Mail>;

pub enum Mail {
    /// From this run's JavaScript.
    Command(Command),
    Equipment(Arc<Equipment>),
    /// With the room that they take in the outbox.
    Deltas(OpId, Vec<Delta>, Option<OwnedSemaphorePermit>),
    Input(Input),
    /// Another holder has taken the session.
    Lost,
}
