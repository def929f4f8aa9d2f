//! A lease is the right to write a session. The manager renews all of a store's leases together, and a guard holds one.

use super::heavy::{self, by_size};
use super::input::{DriverInput, InputSender};
use super::trace::timed;
use super::watch::Watchers;
use crate::log::{Bookmark, Session, Snapshot};
use crate::protocol::*;
use crate::run::{Commit, Input};
use crate::store::{Append, Lease, Store, StoredWait, lock};
use futures_util::future::join_all;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::{Instrument, debug, trace, warn};
use uuid::Uuid;

/// A renewal that the store has not answered after this long is forgotten.
const LONGEST_RENEWAL: Duration = Duration::from_secs(60);

pub fn superseded(session_id: &str) -> Error {
    let message = format!("Session {session_id:?} has gone on elsewhere, so this run has stopped.");
    ErrorCode::Superseded.error(format!("{message} sessions.get() says where it stands."))
}

pub struct LeaseManager {
    store: Arc<dyn Store>,
    watchers: Arc<Watchers>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The leases that this process holds, by token, each with the queue of the run that holds it.
    held: HashMap<String, (Lease, Option<InputSender>)>,
    /// The leases that the store failed to release, by session.
    unreleased: HashMap<String, Lease>,
    is_renewing: bool,
}

impl LeaseManager {
    pub fn new(store: Arc<dyn Store>, watchers: Arc<Watchers>) -> Arc<Self> {
        Arc::new(Self { store, watchers, state: Mutex::default() })
    }

    /// Returns `None` if the session is busy. `holder` is told of requests for the session, and of the lease's loss.
    pub async fn acquire(self: &Arc<Self>, id: &str, holder: Option<InputSender>) -> Result<Option<LeaseGuard>> {
        // PostgreSQL cannot store a NUL, and an id that works in one store must work in all.
        if id.contains('\0') {
            return Err(ErrorCode::InvalidArgument.error("The session id has a NUL in it. Choose another id."));
        }
        // Once a store is back, this process need not wait for a lease of its own to lapse.
        let unreleased = lock(&self.state).unreleased.get(id).cloned();
        if let Some(lease) = unreleased {
            timed("release", self.store.release(lease)).await?;
            lock(&self.state).unreleased.remove(id);
        }
        let lease = Lease { session_id: id.into(), token: Uuid::new_v4().simple().to_string() };
        let Some(seq) = timed("acquire", self.store.acquire(lease.clone())).await? else {
            debug!("lease held by another");
            return Ok(None);
        };
        Ok(Some(self.guard(lease, seq, holder)))
    }

    /// Starts to renew a lease that the store has just granted.
    pub fn guard(self: &Arc<Self>, lease: Lease, seq: u64, holder: Option<InputSender>) -> LeaseGuard {
        debug!(seq, "lease acquired");
        let mut state = lock(&self.state);
        state.held.insert(lease.token.clone(), (lease.clone(), holder));
        if let Some(interval) = self.store.poll_interval()
            && !std::mem::replace(&mut state.is_renewing, true)
        {
            tokio::spawn(self.clone().keep_renewing(interval));
        }
        LeaseGuard { manager: self.clone(), lease, seq, bookmark: Mutex::new(Bookmark::after(seq)) }
    }

    pub fn is_held_here(&self, id: &str) -> bool {
        lock(&self.state).leases().any(|lease| lease.session_id == id)
    }

    /// Frees the sessions that the store failed to release, so that workers need not wait for their leases to lapse.
    pub async fn release_leftovers(self: &Arc<Self>) {
        let leftovers = std::mem::take(&mut lock(&self.state).unreleased);
        join_all(leftovers.into_values().map(|lease| self.clone().release(lease))).await;
    }

    /// Leaves a request for the session's holder, in whatever process that is. Returns false if there is none.
    pub async fn request(&self, id: &str, request: &Request) -> Result<bool> {
        let is_left = timed("request", self.store.request(id.into(), to_json(request))).await?;
        // A holder in this process need not wait for the next renewal to hear of it.
        let here: Vec<_> = lock(&self.state).leases().filter(|lease| lease.session_id == id).cloned().collect();
        if is_left && !here.is_empty() {
            self.renew(here).await;
        }
        Ok(is_left)
    }

    /// A renewal that hangs, as on a dead connection, is left behind, and the next one goes ahead. Each that is still
    /// out doubles the patience with the next, so that a store which is only slow is not flooded.
    async fn keep_renewing(self: Arc<Self>, interval: Duration) {
        let mut unanswered = Vec::<JoinHandle<_>>::new();
        loop {
            tokio::time::sleep(interval).await;
            let leases: Vec<_> = {
                let mut state = lock(&self.state);
                state.is_renewing = !state.held.is_empty();
                state.leases().cloned().collect()
            };
            if leases.is_empty() {
                return;
            }
            unanswered.retain(|renewal| !renewal.is_finished());
            let patience = interval.saturating_mul((1 << unanswered.len().min(16)) - 1);
            let manager = self.clone();
            let mut renewal = tokio::spawn(timeout(LONGEST_RENEWAL, async move { manager.renew(leases).await }));
            if timeout(patience, &mut renewal).await.is_err() {
                unanswered.push(renewal);
            }
        }
    }

    /// A failure ends no run. If a lease lapses because of it, the store refuses that run's next append.
    async fn renew(&self, leases: Vec<Lease>) {
        let (count, started) = (leases.len(), Instant::now());
        let renewal = match self.store.renew(leases).await {
            Ok(renewal) => renewal,
            Err(error) => return warn!(count, code = ?error.code, "leases not renewed"),
        };
        trace!(count, took = ?started.elapsed(), "leases renewed");
        let requests = renewal.requests.into_iter().filter_map(|left| {
            let command = match serde_json::from_str(&left.request).ok()? {
                Request::Cancel => Command::Cancel,
                Request::Steer(steer) => Command::Steer(steer),
                Request::ReadInbox => return Some((left.token, DriverInput::ReadInbox)),
            };
            Some((left.token, Input::Command(command).into()))
        });
        let state = lock(&self.state);
        for (token, input) in requests.chain(renewal.lost.into_iter().map(|token| (token, DriverInput::LeaseLost))) {
            if let Some((_, Some(holder))) = state.held.get(&token) {
                drop(holder.send(input));
            }
        }
    }

    async fn release(self: Arc<Self>, lease: Lease) {
        match timed("release", self.store.release(lease.clone())).await {
            Ok(()) => {
                debug!("lease released");
                self.watchers.wake_workers();
            }
            Err(_) => drop(lock(&self.state).unreleased.insert(lease.session_id.clone(), lease.clone())),
        }
        self.watchers.wake(&lease.session_id);
    }
}

impl State {
    fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.held.values().map(|(lease, _)| lease)
    }
}

/// Puts a commit in a store's terms, and moves the writer's bookmark past it.
pub fn append_of(lease: Lease, commit: Commit, bookmark: &mut Bookmark, snapshot: Option<Snapshot>) -> Append {
    let Commit { expected_seq, records, status, waits, durable, owner, stopped_by, schedule, taken } = commit;
    let stored = |wait: &Wait| StoredWait {
        id: wait.id.clone(),
        since: wait.since,
        data: to_json(wait),
        kind: Some(wait.kind.name()),
    };
    let (mut request_ids, mut freed) = (Vec::new(), Vec::new());
    for record in &records {
        match &record.entry {
            Entry::RunStarted { run_id, request_id: Some(id), .. } => {
                request_ids.push(StoredRequestId { id: id.clone(), taken_by: run_id.clone() });
            }
            // A fork's one commit may both take an id and free it.
            Entry::Rewound { request_ids: ids, .. } => {
                request_ids.retain(|request| !ids.contains(&request.id));
                freed.extend(ids.iter().cloned());
            }
            _ => {}
        }
    }
    Append {
        records: bookmark.write(&records, &lease.token, snapshot),
        lease,
        expected_seq,
        status,
        waits: waits.map(|waits| waits.iter().map(stored).collect()),
        durable,
        // An agent may have a name that no store can index. It can run all the same, but has no worker.
        agent_name: owner.filter(|name| check_key("", name).is_ok()),
        stopped_by,
        schedule,
        taken: Some(taken).filter(|ids| !ids.is_empty()),
        request_ids: Some(request_ids).filter(|ids| !ids.is_empty()),
        freed_request_ids: Some(freed).filter(|ids| !ids.is_empty()),
    }
}

/// Every write to a session goes through its guard.
pub struct LeaseGuard {
    manager: Arc<LeaseManager>,
    lease: Lease,
    /// How many records the session had when the lease was acquired.
    pub seq: u64,
    /// This is at the log's end, and moves with each append.
    bookmark: Mutex<Bookmark>,
}

impl LeaseGuard {
    pub fn session_id(&self) -> &str {
        &self.lease.session_id
    }

    pub fn bookmark(&self) -> Bookmark {
        lock(&self.bookmark).clone()
    }

    pub fn set_bookmark(&self, bookmark: Bookmark) {
        *lock(&self.bookmark) = bookmark;
    }

    pub async fn append(&self, commit: Commit) -> Result<()> {
        self.write(commit, None).await
    }

    /// As [`Self::append`], with a snapshot if one is due. `session` is the state that the commit leads to.
    pub async fn append_from(&self, commit: Commit, session: &Session) -> Result<()> {
        let is_due = !commit.records.is_empty() && lock(&self.bookmark).wants_snapshot(session);
        self.write(commit, is_due.then(|| Box::new(session.clone()))).await
    }

    /// The session is boxed, since every write would otherwise copy room for one at each await.
    async fn write(&self, commit: Commit, to_snapshot: Option<Box<Session>>) -> Result<()> {
        let (count, expected_seq, durable) = (commit.records.len(), commit.expected_seq, commit.durable);
        let (lease, mut bookmark) = (self.lease.clone(), self.bookmark());
        let held_bytes = if to_snapshot.is_some() { bookmark.bytes } else { 0 };
        let bytes = held_bytes.saturating_add(commit.records.iter().map(heavy::of_record).sum());
        let encode = move || {
            let snapshot = to_snapshot.and_then(|session| bookmark.try_snapshot(*session));
            Ok((append_of(lease, commit, &mut bookmark, snapshot), bookmark))
        };
        let (append, bookmark) = by_size(bytes, encode).await?;
        if !timed("append", self.manager.store.append(append)).await? {
            return Err(superseded(&self.lease.session_id));
        }
        self.set_bookmark(bookmark);
        debug!(count, seq = expected_seq + count as u64, durable, "records stored");
        self.manager.watchers.wake(&self.lease.session_id);
        Ok(())
    }

    /// Takes up the bookmark of an earlier lease, and says whether the log still ends there.
    pub async fn carry_on_from(&self, bookmark: &Bookmark) -> Result<bool> {
        if self.seq != bookmark.seq {
            return Ok(false);
        }
        let read = self.manager.store.read(self.lease.session_id.clone(), bookmark.overlap());
        let records = timed("read", read).await?.map(|stored| stored.records).unwrap_or_default();
        self.set_bookmark(bookmark.clone());
        Ok(bookmark.new_among(&records).is_some())
    }

    pub async fn delete(&self) -> Result<bool> {
        timed("delete", self.manager.store.delete(self.lease.clone())).await
    }

    pub async fn release(self) {
        if let Some(lease) = self.stop_renewing() {
            self.manager.clone().release(lease).await;
        }
    }

    /// Gives the lease the first time that it is called.
    fn stop_renewing(&self) -> Option<Lease> {
        lock(&self.manager.state).held.remove(&self.lease.token).map(|(lease, _)| lease)
    }
}

/// A task that is aborted cannot await the release, so that gets a task of its own.
impl Drop for LeaseGuard {
    fn drop(&mut self) {
        if let Some(lease) = self.stop_renewing()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.manager.clone().release(lease).in_current_span());
        }
    }
}
