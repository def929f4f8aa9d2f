//! Waiting for a session to change: at once for this process's writes, and by polling for the others'.

use super::{Keeper, lock};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;

const FIRST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<String, watch::Sender<()>>>);

impl Watchers {
    pub fn wake(&self, session_id: &str) {
        if let Some(watched) = lock(&self.0).get(session_id) {
            watched.send_replace(());
        }
    }
}

pub struct Watch {
    keeper: Arc<Keeper>,
    session_id: String,
    changes: watch::Receiver<()>,
    /// The next pause between polls, and the longest. Absent if no other process can write.
    pauses: Option<(Duration, Duration)>,
}

impl Watch {
    /// For a change that is expected soon.
    pub fn eager(keeper: &Arc<Keeper>, session_id: &str) -> Self {
        Self::new(keeper, session_id, keeper.store.poll_interval().map(|most| (FIRST_PAUSE.min(most), most)))
    }

    /// For a change that may be days away, and so must cost next to nothing.
    pub fn patient(keeper: &Arc<Keeper>, session_id: &str) -> Self {
        Self::new(keeper, session_id, keeper.store.poll_interval().map(|least| (least, least * 60)))
    }

    fn new(keeper: &Arc<Keeper>, session_id: &str, pauses: Option<(Duration, Duration)>) -> Self {
        let changes = lock(&keeper.watchers.0).entry(session_id.into()).or_default().subscribe();
        Self { keeper: keeper.clone(), session_id: session_id.into(), changes, pauses }
    }

    /// Ends when the session may have changed since the last call.
    pub async fn changed(&mut self) {
        match self.pauses {
            None => drop(self.changes.changed().await),
            Some((pause, most)) => {
                drop(tokio::time::timeout(pause, self.changes.changed()).await);
                self.pauses = Some(((pause * 3 / 2).min(most), most));
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = lock(&self.keeper.watchers.0);
        if watched.get(&self.session_id).is_some_and(|sender| sender.receiver_count() == 1) {
            watched.remove(&self.session_id);
        }
    }
}
