//! What one Node environment shares: a runtime thread, the connection pools and the outbox.

use super::headcount::Headcount;
use super::outbox::Outbox;
use super::parcel::{Parcel, Target};
use super::{contained, lock, pace};
use crate::protocol::{ErrorCode, Result, to_json};
use crate::provider::Http;
use crate::store::Bridge;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

const BRIDGE: Target = 0;
/// Schemas are checked by recursion. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 16 << 20;
/// A read passes through two tasks. Taking a few sockets all the way keeps their runs in the CPU's cache meanwhile.
const SOCKETS_AT_ONCE: usize = 16;
const POLLS_PER_READ: u32 = 8;

pub struct Host {
    pub outbox: Arc<Outbox>,
    pub bridge: Arc<Bridge>,
    pub(super) http: Http,
    pub(super) at_work: Headcount,
    worker: Mutex<Option<Worker>>,
}

struct Worker {
    runtime: Handle,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Host {
    /// Starts no thread until there is work.
    pub fn new(bell: impl Fn() + Send + Sync + 'static) -> Self {
        let outbox = Arc::new(Outbox::new(bell));
        let for_bridge = outbox.clone();
        let bridge = Arc::new(Bridge::new(move |request| {
            let mut parcel = Parcel::to(BRIDGE);
            parcel.add_value(request);
            for_bridge.send(&mut parcel);
        }));
        Self { outbox, bridge, http: Http::default(), at_work: Headcount::default(), worker: Mutex::default() }
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Result<AbortHandle> {
        let mut slot = lock(&self.worker);
        let worker = match slot.take() {
            Some(worker) => worker,
            None => Worker::start(self.at_work.clone()).map_err(|error| {
                ErrorCode::Internal
                    .error(format!("runspool cannot start its thread ({error}). Raise the process's limits."))
            })?,
        };
        Ok(slot.insert(worker).runtime.spawn(task).abort_handle())
    }

    /// Sends `target` what comes of `work`, which gives JSON, as `{ "Ok": value }` or `{ "Err": error }`.
    pub fn job(
        &self,
        target: Target,
        work: impl Future<Output = Result<String>> + Send + 'static,
    ) -> Result<AbortHandle> {
        let outbox = self.outbox.clone();
        self.spawn(async move {
            let mut parcel = Parcel::to(target);
            match contained(work).await {
                Ok(json) => parcel.add_json(&["{\"Ok\":", &json, "}"]),
                Err(error) => parcel.add_json(&["{\"Err\":", &to_json(&error), "}"]),
            }
            outbox.send(&mut parcel);
        })
    }

    /// Drops every task where it stands. None of them writes a record on its way out.
    pub fn shut_down(&self) {
        let worker = lock(&self.worker).take();
        if let Some(Worker { stop, thread, .. }) = worker {
            drop(stop);
            drop(thread.join());
        }
    }
}

impl Worker {
    fn start(at_work: Headcount) -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .max_io_events_per_tick(SOCKETS_AT_ONCE)
            .event_interval(SOCKETS_AT_ONCE as u32 * POLLS_PER_READ)
            .on_thread_park(move || pace::before_rest(at_work.get()))
            .on_thread_unpark(pace::after_rest)
            .enable_all()
            .thread_name("runspool-io")
            .build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = thread::Builder::new().name("runspool".into()).stack_size(STACK_BYTES).spawn(move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, stop, thread })
    }
}
