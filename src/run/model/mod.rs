//! A conversation's model call, of which it has one at a time. `request` builds and sends it, `reply` takes what comes
//! back, `retry` follows a failure, and `answer` checks the last reply. `compaction` and `summary` keep the history
//! small enough, by the guesses of `size`, and `repair` takes out of a request what a server refuses.

mod answer;
mod compaction;
mod repair;
mod reply;
mod request;
mod retry;
mod size;
mod summary;
mod task;
mod tool_choice;

pub use reply::split_goto;

use super::{Effect, context::Context, host::reply_error, stop::cancelled, waits::Promises};
use crate::protocol::*;
use repair::Repair;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use summary::Summary;

/// These fields of `extraBody` give a request tools, or are refused in one that has none.
const TOOL_FIELDS: [&str; 4] = ["tools", "tool_choice", "parallel_tool_calls", "mcp_servers"];

/// The model calls in flight. None of this is stored: after a crash the log says what to start again.
#[derive(Debug, Default)]
pub struct ModelCalls {
    tasks: BTreeMap<ConversationId, (OpId, Work)>,
    /// The summaries that have more pieces to come.
    summaries: BTreeMap<ConversationId, Summary>,
    /// A summary of these conversations has failed, so the run tries no other until it must.
    put_off: BTreeSet<ConversationId>,
    /// The answers that the host has found to fit their output schemas.
    checked_answers: BTreeMap<ConversationId, String>,
}

/// What a model call is waiting for, in the order of its stages.
#[derive(Debug)]
enum Work {
    /// onInput is looking at the task of an agent as a tool.
    Task(Vec<Message>),
    /// The host is making the system prompt.
    Prompt,
    /// onPreReasoning is running. `history` is how many messages it was shown.
    PreReasoning { attempt: Box<Attempt>, history: usize },
    /// The request is recorded, and waits for the observers or for the time of its retry.
    Ready { attempt: Box<Attempt>, not_before: Millis },
    /// The host is fetching the API key.
    ApiKey(Box<Attempt>),
    /// The model is replying.
    Streaming(Box<Attempt>),
    /// onPostReasoning is running.
    PostReasoning(Box<Attempt>, Box<Replied>),
    /// The host is checking the answer.
    CheckOutput { json: String },
}

/// One model call, through its retries and fallbacks. It is large and moves at each stage, so it is kept in a box.
#[derive(Debug, Default)]
struct Attempt {
    conv: ConversationId,
    model: Model,
    fallbacks: Vec<Model>,
    /// This lacks the model's name and its own options, since a fallback changes those.
    head: RequestHead,
    messages: Vec<Piece>,
    /// A hook has changed the messages, so they are recorded with the request.
    is_edited: bool,
    /// If this is set, the call is no turn, but a piece of a summary.
    summary: Option<Summary>,
    /// The search for a request that the current model takes, and the other models that have refused it.
    repair: Option<Repair>,
    later_repairs: VecDeque<Repair>,
    /// How often the current model has failed, and how often any was tried.
    failures: u32,
    attempts: u32,
    sent_at: Millis,
    stream: reply::Stream,
}

impl Attempt {
    fn new(conv: ConversationId, mut models: Vec<Model>, head: RequestHead, messages: Vec<Piece>) -> Result<Box<Self>> {
        if models.is_empty() {
            let message = "The agent has no model. Pass `llm` to it or to the run, or call setLLMService().";
            return Err(ErrorCode::InvalidArgument.error(message));
        }
        Ok(Box::new(Self { conv, model: models.remove(0), fallbacks: models, head, messages, ..Self::default() }))
    }

    fn options(&self) -> GenerateOptions {
        let mut options = self.model.options.clone().merged(&self.head.options);
        // The provider's `serverTools` are here, and a model that only summarises has no use for them.
        if let Some(extra) = options.extra_body.as_mut().filter(|_| self.is_transcript()) {
            extra.retain(|key, _| !TOOL_FIELDS.contains(&key.as_str()));
        }
        options
    }

    /// Says whether it asks for a summary of a transcript, which shares nothing with the conversation's requests.
    fn is_transcript(&self) -> bool {
        self.summary.is_some_and(|summary| !summary.is_on_prefix())
    }

    fn whole_head(&self) -> RequestHead {
        RequestHead { model: self.model.name.clone(), options: self.options(), ..self.head.clone() }
    }
}

impl ModelCalls {
    pub fn ops(&self) -> impl Iterator<Item = OpId> {
        self.tasks.values().map(|(op, _)| *op)
    }

    pub fn is_busy(&self, conv: ConversationId) -> bool {
        self.tasks.contains_key(&conv)
    }

    /// When the next retry is due.
    pub fn deadline(&self, cx: &Context) -> Option<Millis> {
        let due = |(_, work): &(_, Work)| if let Work::Ready { not_before, .. } = work { *not_before } else { 0 };
        self.tasks.values().map(due).filter(|at| *at > cx.now()).min()
    }

    /// If the run `has_input` that is not stored yet, a request that the hooks saw without it is not sent.
    pub fn take_reply(&mut self, cx: &mut Context, op: OpId, reply: HostReply, has_input: bool) {
        let Some((conv, work)) = self.take(op) else { return };
        let thrown = |error| Err(Error { cause: Some(op), ..error });
        match (work, reply) {
            (Work::Task(messages), HostReply::Input(reply)) => task::take_screened(cx, conv, messages, reply),
            (Work::Prompt, HostReply::Prompt { system }) => cx.record(conv, Entry::Prompted { system }),
            (Work::PreReasoning { attempt, history }, HostReply::PreReasoning(reply)) => {
                // A steer that came in meanwhile is promised this call, so the hooks are then asked again.
                let is_outdated = cx[conv].messages.len() != history || conv == ROOT && has_input;
                if !is_outdated && !cx.stop.is_requested() {
                    self.edit_request(cx, attempt, *reply);
                }
            }
            (Work::ApiKey(attempt), HostReply::ApiKey { key }) => self.send(cx, attempt, Some(key)),
            (Work::ApiKey(attempt), HostReply::Threw { .. }) => {
                // What the function threw stays out of the message, since it may quote the key.
                let message = "The apiKey function threw, or gave no string. See this error's cause.";
                self.end(cx, attempt, thrown(ErrorCode::Auth.error(message)));
            }
            (Work::Streaming(attempt), HostReply::Chat(reply)) => self.end(cx, attempt, Ok(reply.into())),
            (Work::Streaming(attempt), HostReply::ChatFailed(error)) => self.end(cx, attempt, thrown(error.into())),
            (Work::PostReasoning(attempt, replied), HostReply::PostReasoning(edit)) => {
                reply::record(cx, attempt, *replied, *edit);
            }
            (Work::CheckOutput { json }, HostReply::CheckOutput { error }) => match error {
                Some(error) => answer::send_back(cx, conv, error),
                None => _ = self.checked_answers.insert(conv, json),
            },
            (work, reply) => {
                abandon(cx, conv, work);
                cx.stop.fail(reply_error(op, reply));
            }
        }
    }

    /// Takes the end of a stream.
    pub fn take_result(&mut self, cx: &mut Context, op: OpId, result: Result<Reply>) {
        if let Some((_, Work::Streaming(attempt))) = self.take(op) {
            self.end(cx, attempt, result);
        }
    }

    /// Drops the calls that a stop has made pointless. While a close drains the run, those under way may end.
    pub fn supervise(&mut self, cx: &mut Context, promises: &Promises) {
        let is_pointless = |_: &_, (op, work): &mut (OpId, Work)| {
            let is_idle = matches!(work, Work::Ready { .. }) || promises.only_waits(cx, *op);
            !cx.stop.may_finish() || cx.stop.is_requested() && is_idle
        };
        for (conv, (op, work)) in self.tasks.extract_if(.., is_pointless).collect::<Vec<_>>() {
            match &work {
                Work::Streaming(attempt) if !attempt.model.custom => cx.host.perform(Effect::AbortModel(op)),
                _ => cx.drop_call(op, cancelled()),
            }
            abandon(cx, conv, work);
        }
    }

    fn call_host(&mut self, cx: &mut Context, conv: ConversationId, call: HostCall, work: Work) {
        self.tasks.insert(conv, (cx.call_host(conv, call), work));
    }

    fn take(&mut self, op: OpId) -> Option<(ConversationId, Work)> {
        self.tasks.extract_if(.., |_, (id, _)| *id == op).next().map(|(conv, (_, work))| (conv, work))
    }
}

/// A reply that will never be stored may have been shown in part, or paid for, which budgets must count.
fn abandon(cx: &mut Context, conv: ConversationId, work: Work) {
    match work {
        Work::Streaming(mut attempt) => reply::record_partial(cx, &mut attempt),
        Work::PostReasoning(_, replied) => cx.record(conv, Entry::Spent(replied.call)),
        _ => {}
    }
}
