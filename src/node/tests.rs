//! These test the outbox and its encoding, which need no Node.

use super::delivery::RunSink;
use super::outbox::Outbox;
use crate::driver::{OutputBatch, Sink};
use crate::protocol::{ConversationId, Delta, HostEvent, ROOT};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::{Semaphore, mpsc};

fn outbox() -> (Arc<Outbox>, mpsc::UnboundedReceiver<()>) {
    let (wake, wakes) = mpsc::unbounded_channel();
    (Outbox::new(move || wake.send(()).unwrap()), wakes)
}

fn token(conv: ConversationId, data: &str) -> (ConversationId, HostEvent) {
    (conv, HostEvent::Delta(Delta::Token { data: data.into() }))
}

fn batch(events: impl Into<Vec<(ConversationId, HostEvent)>>) -> OutputBatch {
    OutputBatch { events: events.into(), permits: Vec::new() }
}

fn take(outbox: &Outbox) -> Value {
    serde_json::from_str(&outbox.take().unwrap()).unwrap()
}

#[tokio::test]
async fn the_first_token_and_other_events_wake_at_once_and_later_tokens_share_a_wake_up() {
    let (outbox, mut wakes) = outbox();
    let mut sink = RunSink::new(outbox.clone(), 7);
    sink.send(batch([token(ROOT, "a")]));
    assert_eq!(wakes.try_recv(), Ok(()));
    assert_eq!((take(&outbox), outbox.rearm()), (json!([[7, ["a"]]]), true));

    sink.send(batch([token(ROOT, "\"\n")]));
    sink.send(batch([token(1, "c")]));
    assert!(wakes.is_empty());
    wakes.recv().await;
    let of_child = json!([1, { "type": "token", "data": "c" }]);
    assert_eq!(take(&outbox), json!([[7, ["\"\n"]], [7, [of_child]]]));
    assert!(outbox.rearm() && wakes.is_empty());

    sink.send(batch([(ROOT, HostEvent::Persisted { seq: 1 })]));
    assert!(wakes.is_empty());
    sink.send(batch([(ROOT, HostEvent::Cancelling)]));
    assert_eq!(wakes.len(), 1);
}

#[tokio::test]
async fn a_backlog_is_taken_in_order_and_in_bounded_batches_after_one_wake_up() {
    let (outbox, wakes) = outbox();
    let items: Vec<_> = (0..200).map(|at| format!("{at:1000}")).collect();
    items.iter().for_each(|item| outbox.send(item));
    let mut taken = Vec::new();
    while !outbox.rearm() {
        let batch = outbox.take().unwrap();
        assert!(batch.len() < 34 << 10);
        taken.extend(serde_json::from_str::<Vec<String>>(&batch).unwrap());
    }
    assert_eq!((taken, wakes.len(), outbox.take()), (items, 1, None));
}

#[tokio::test]
async fn permits_come_back_only_when_their_events_are_taken() {
    let ((outbox, _wakes), room) = (outbox(), Arc::new(Semaphore::new(1)));
    let permits = vec![room.clone().try_acquire_owned().unwrap()];
    RunSink::new(outbox.clone(), 7).send(OutputBatch { permits, ..batch([token(ROOT, "a")]) });
    assert_eq!(room.available_permits(), 0);
    outbox.take();
    assert_eq!(room.available_permits(), 1);
}
