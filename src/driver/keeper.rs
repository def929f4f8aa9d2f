//! One store as a process uses it: it renews all leases together, and hands their holders what was left for them.

use super::mailbox::{Mail, Sender};
use super::watch::Watchers;
use super::{lock, with_records};
use crate::log::Session;
use crate::protocol::{Command, Millis, Record, Request, Result, session_not_found, to_json};
use crate::run::Input;
use crate::store::{Lease, Store, StoredSession};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Past the end of any log, and within every store's integers.
const END: u64 = i32::MAX as u64;

pub struct Keeper {
    pub store: Arc<dyn Store>,
    pub(super) watchers: Watchers,
    holders: Mutex<Holders>,
    /// By session, the leases that the store failed to release.
    unreleased: Mutex<HashMap<String, Lease>>,
}

#[derive(Default)]
struct Holders {
    by_token: HashMap<String, (Lease, Option<Sender>)>,
    is_polling: bool,
}

impl Keeper {
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self { store, watchers: Watchers::default(), holders: Mutex::default(), unreleased: Mutex::default() })
    }

    /// Once a store is back, the process whose run it failed need not wait for its own lease to lapse.
    pub(super) async fn acquire(&self, lease: Lease) -> Result<Option<u64>> {
        let stale = lock(&self.unreleased).get(&lease.session_id).cloned();
        if let Some(stale) = stale {
            self.store.release(stale).await?;
            lock(&self.unreleased).remove(&lease.session_id);
        }
        self.store.acquire(lease).await
    }

    pub(super) async fn release(self: Arc<Self>, lease: Lease) {
        let session_id = lease.session_id.clone();
        if self.store.release(lease.clone()).await.is_err() {
            lock(&self.unreleased).insert(session_id.clone(), lease);
        }
        self.watchers.wake(&session_id);
    }

    /// The session without its records.
    pub(super) async fn peek(&self, session_id: &str) -> Result<Option<StoredSession>> {
        self.store.read(session_id.into(), END).await
    }

    /// When the record at `seq` was written. That tells a session from a later one with its id and length.
    pub(super) async fn written_at(&self, session_id: &str, seq: u64) -> Result<Option<Millis>> {
        let stored = self.store.read(session_id.into(), seq.saturating_sub(1)).await?;
        let text = stored.and_then(|stored| stored.records.into_iter().next());
        text.map(|text| Ok(Record::decode(&text)?.at)).transpose()
    }

    pub(super) async fn records(&self, session_id: &str) -> Result<Vec<String>> {
        let stored = self.store.read(session_id.into(), 0).await?;
        Ok(stored.ok_or_else(|| session_not_found(session_id))?.records)
    }

    pub(super) async fn load(&self, session_id: &str) -> Result<Session> {
        let id = session_id.to_owned();
        with_records(self.records(session_id).await?, |records| Session::load(id, records)).await
    }

    /// False if nobody holds the session.
    pub(super) async fn request(&self, session_id: &str, request: &Request) -> Result<bool> {
        let is_left = self.store.request(session_id.into(), to_json(request)).await?;
        // A holder in this process need not wait for the next round.
        let here = self.leases(|lease| lease.session_id == session_id);
        if is_left && !here.is_empty() {
            self.renew(here).await;
        }
        Ok(is_left)
    }

    pub(super) fn enrol(self: &Arc<Self>, lease: Lease, mail: Option<Sender>) {
        let mut holders = lock(&self.holders);
        holders.by_token.insert(lease.token.clone(), (lease, mail));
        if let Some(interval) = self.store.poll_interval()
            && !std::mem::replace(&mut holders.is_polling, true)
        {
            tokio::spawn(self.clone().poll(interval));
        }
    }

    /// False if the lease was not enrolled.
    pub(super) fn forget(&self, lease: &Lease) -> bool {
        lock(&self.holders).by_token.remove(&lease.token).is_some()
    }

    fn leases(&self, test: impl Fn(&Lease) -> bool) -> Vec<Lease> {
        lock(&self.holders).by_token.values().map(|(lease, _)| lease).filter(|lease| test(lease)).cloned().collect()
    }

    async fn poll(self: Arc<Self>, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            let leases = self.leases(|_| true);
            if leases.is_empty() {
                lock(&self.holders).is_polling = false;
                return;
            }
            self.renew(leases).await;
        }
    }

    /// A failure is passed over: a run learns of it from its next append, which is fenced.
    async fn renew(&self, leases: Vec<Lease>) {
        let Ok(renewal) = self.store.renew(leases).await else { return };
        let requests = renewal.requests.into_iter().filter_map(|left| {
            let command = match serde_json::from_str(&left.request).ok()? {
                Request::Cancel => Command::Cancel,
                Request::Steer(steer) => Command::Steer(steer),
            };
            Some((left.token, Mail::from(Input::Command(command))))
        });
        let holders = lock(&self.holders);
        for (token, mail) in requests.chain(renewal.lost.into_iter().map(|token| (token, Mail::Lost))) {
            if let Some((_, Some(holder))) = holders.by_token.get(&token) {
                drop(holder.send(mail));
            }
        }
    }
}
