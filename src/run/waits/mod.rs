//! Waits, which are stored requests for a decision. This file opens and closes them, `decisions` takes what callers
//! decide, and `promises` ties them to the user's code that awaits them in this process.

mod decisions;
mod promises;

pub use decisions::{Deciding, approve, check_content, check_decision, respond};
pub use promises::Promises;

use super::{context::Context, stop::Cause};
use crate::log::OpenWait;
use crate::protocol::*;
use serde_json::json;

pub fn new(cx: &mut Context, kind: WaitKind, reason: String, call: Option<ToolCall>) -> WaitOpening {
    let id = format!("wait_{}", cx.new_id().simple());
    WaitOpening { id, kind, reason, payload: None, call, site: None, expires_at: None }
}

/// Every wait opens here. `by` names the hooks that changed its call, and `request` the promise that awaits it.
pub fn open(cx: &mut Context, conv: ConversationId, wait: WaitOpening, by: Vec<String>, request: Option<RequestId>) {
    cx.record_changed(conv, Entry::WaitOpened(wait), by);
    if let Some(wait) = cx.session().waits.open.last() {
        cx.emit(conv, HostEvent::Waiting { wait: cx.session().show(wait).into(), request });
    }
}

/// Every wait closes here. The parts that had work in flight for it learn of that from the log.
fn close(cx: &mut Context, id: &str, closing: Closing, by: Option<String>) {
    if let Some(wait) = cx.session().waits.get(id) {
        cx.record(wait.conv, Entry::WaitClosed { id: id.into(), closing, by });
    }
}

fn close_all(cx: &mut Context, closing: Closing, test: impl Fn(&OpenWait) -> bool) {
    let ids: Vec<_> = cx.session().waits.open.iter().filter(|it| test(it)).map(|it| it.opening.id.clone()).collect();
    ids.iter().for_each(|id| close(cx, id, closing.clone(), None));
}

pub fn withdraw(cx: &mut Context, test: impl Fn(&OpenWait) -> bool) {
    close_all(cx, Closing::Withdrawn, test);
}

pub fn next_expiry(cx: &Context) -> Option<Millis> {
    cx.session().waits.next_expiry()
}

pub fn expire(cx: &mut Context) {
    let now = cx.now();
    close_all(cx, Closing::TimedOut, |wait| wait.has_expired(now));
}

/// Gives each stored signal to the oldest wait for it. A signal that nothing waits for stays in the inbox.
pub fn take_signals(cx: &mut Context) {
    while let Some((id, wait_id, decision)) = cx.inbox.items().iter().find_map(|item| {
        let Sent::Signal { payload, .. } = &item.sent else { return None };
        Some((item.id.clone(), cx.session().waits.answered_by(item)?.opening.id.clone(), payload.clone()))
    }) {
        cx.inbox.pick(&id);
        cx.inbox.take(&id);
        close(cx, &wait_id, Closing::Decided { decision }, None);
    }
}

/// Opens the reviews and questions that the log calls for, also those whose waits an earlier cancel withdrew.
pub fn open_missing(cx: &mut Context, conv: ConversationId) {
    if cx.stop.cause() == Some(&Cause::Cancel) {
        return;
    }
    let (state, waits) = (&cx[conv], &cx.session().waits);
    let is_in_review = waits.of_conversation(conv).any(|wait| wait.opening.kind == WaitKind::Review);
    let review = state.review.clone().filter(|_| !is_in_review);
    let unasked = state.calls.iter().filter(|call| call.question.is_some() && waits.of_call(call.id()).count() == 0);
    let questions: Vec<_> = unasked.filter_map(|call| Some((call.current(), call.question.clone()?))).collect();

    if let Some(review) = review {
        let payload = Some(review_payload(cx, conv, review.of_plan));
        let wait = WaitOpening { payload, ..new(cx, WaitKind::Review, review.reason, None) };
        open(cx, conv, wait, Vec::new(), None);
    }
    for (call, UserInteraction { kind, payload }) in questions {
        let wait = WaitOpening { payload, ..new(cx, WaitKind::Question, kind, Some(call)) };
        open(cx, conv, wait, Vec::new(), None);
    }
}

/// What the reviewer is asked to agree to.
fn review_payload(cx: &Context, conv: ConversationId, of_plan: bool) -> Dict {
    let state = &cx[conv];
    let unstarted = state.calls.iter().filter(|call| call.is_open() && call.started.is_none());
    let fields = [
        of_plan.then(|| ("plan", json!(state.plan.view()))),
        Some(("toolCalls", unstarted.map(|call| json!(call.current())).collect())),
        state.candidate.as_ref().map(|candidate| ("answer", json!(candidate.text))),
    ];
    fields.into_iter().flatten().map(|(key, value)| (key.into(), value)).collect()
}
