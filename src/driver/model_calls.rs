//! A run's model calls over HTTP. Each attempt is a task, which sends its deltas and its ending to the driver.

use super::input::{DriverInput, InputSender};
use super::task::internal_error;
use super::{RunConfig, Task, catch_panic};
use crate::protocol::{Delta, Handle, ModelRequest, OpId};
use crate::provider::{DeltaSink, Endpoint, Http};
use crate::run::Input;
use std::collections::HashMap;
use std::{pin::pin, sync::Arc, time::Duration};
use tokio::sync::Semaphore;
use tracing::Instrument;

/// How many bytes of a run's deltas may be on their way to the host before its sockets are no longer read.
const MAX_BYTES_IN_FLIGHT: usize = 256 << 10;
/// Permits are taken for this many bytes at a time, which spares most tokens a lock that two threads share.
const BYTES_PER_PERMIT: usize = 8 << 10;
/// What a delta costs beside its text.
const DELTA_OVERHEAD_BYTES: usize = 16;

/// Dropping this cancels the calls.
pub struct ModelCalls {
    http: Arc<Http>,
    /// No endpoint is ever removed, since a call under way keeps its provider when the run is reconfigured.
    endpoints: HashMap<Handle, Arc<Endpoint>>,
    driver: InputSender,
    room: Arc<Semaphore>,
    tasks: Vec<(OpId, Task)>,
}

impl ModelCalls {
    pub fn new(http: Arc<Http>, driver: InputSender) -> Self {
        let room = Arc::new(Semaphore::new(MAX_BYTES_IN_FLIGHT));
        Self { http, endpoints: HashMap::new(), driver, room, tasks: Vec::new() }
    }

    pub fn add_endpoints(&mut self, config: &RunConfig) {
        self.endpoints.extend(config.endpoints.clone());
    }

    pub fn start(
        &mut self,
        op: OpId,
        provider: Handle,
        request: Box<ModelRequest>,
        api_key: Option<String>,
        max_wait: Duration,
    ) {
        let (http, endpoint) = (self.http.clone(), self.endpoints.get(&provider).cloned());
        let mut deltas = Deltas { op, driver: self.driver.clone(), room: self.room.clone(), unpaid_bytes: 0 };
        let attempt = async move {
            let call = async {
                let endpoint = endpoint.ok_or_else(internal_error)?;
                let call = pin!(endpoint.call(&http, &request, api_key.as_deref(), &mut deltas));
                endpoint.throttle.run(max_wait, call).await
            };
            let result = catch_panic(call).await;
            drop(deltas.driver.send(Input::ModelEnded(op, result).into()));
        };
        self.tasks.retain(|(_, task)| !task.0.is_finished());
        self.tasks.push((op, Task(tokio::spawn(attempt.in_current_span()))));
    }

    pub fn abort(&mut self, op: OpId) {
        self.tasks.retain(|(id, _)| *id != op);
    }

    pub fn abort_all(&mut self) {
        self.tasks.clear();
    }
}

struct Deltas {
    op: OpId,
    driver: InputSender,
    room: Arc<Semaphore>,
    /// The bytes that were sent since the last permit.
    unpaid_bytes: usize,
}

impl DeltaSink for Deltas {
    async fn send(&mut self, deltas: Vec<Delta>) {
        for Delta::Token { data } | Delta::Thinking { data } | Delta::ToolCallDelta { data, .. } in &deltas {
            self.unpaid_bytes += data.len() + DELTA_OVERHEAD_BYTES;
        }
        let mut permit = None;
        if self.unpaid_bytes >= BYTES_PER_PERMIT {
            let bytes = std::mem::take(&mut self.unpaid_bytes).min(MAX_BYTES_IN_FLIGHT);
            permit = self.room.clone().acquire_many_owned(bytes as u32).await.ok();
        }
        drop(self.driver.send(DriverInput::Deltas(self.op, deltas, permit)));
    }
}
