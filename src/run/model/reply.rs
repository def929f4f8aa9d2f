//! From a model's first token until its reply is stored.

use super::{Attempt, ModelCalls, Summary, Work};
use crate::protocol::*;
use crate::run::{budget, context::Context, tools};
use std::{collections::BTreeMap, sync::Arc};

/// Hardly any server has an output limit of its own below this.
const FEW_TOKENS: u64 = 256;

/// What has come in of a reply so far.
#[derive(Debug, Default)]
pub struct Stream {
    bytes: usize,
    has_text: bool,
    is_shown: bool,
    shown: PartialReply,
    /// With `holdTokens`, the deltas wait here until onPostReasoning has passed the reply.
    buffered: Vec<Delta>,
}

impl Stream {
    fn note_shown(&mut self, deltas: &[Delta]) {
        self.is_shown = true;
        for delta in deltas {
            match delta {
                Delta::Token { data } => self.shown.text.push_str(data),
                Delta::Thinking { data } => self.shown.thinking.push_str(data),
                _ => {}
            }
        }
    }
}

impl ModelCalls {
    /// Gives an error if a provider in the host has sent too much. A provider in Rust counts for itself.
    pub fn count_delta(&mut self, op: OpId, delta: &Delta) -> Result<()> {
        let Some(Attempt { stream, .. }) = self.streaming(op) else { return Ok(()) };
        stream.bytes += streamed_size(delta);
        limits::REPLY.check("The model's reply", stream.bytes)
    }

    pub fn take_deltas(&mut self, cx: &mut Context, op: OpId, mut deltas: Vec<Delta>) {
        let Some(attempt) = self.streaming(op) else { return };
        let stream = &mut attempt.stream;
        for delta in &mut deltas {
            // A listener would wait in vain for the result of a call that is stored under another id.
            if let Delta::ToolCallDelta { id, .. } = delta {
                id.take_if(|id| !cx.accepts_call_id(id));
            }
        }
        if attempt.summary.is_none() {
            stream.has_text |= deltas.iter().any(|delta| matches!(delta, Delta::Token { .. }));
            if cx.holds_tokens(attempt.conv) {
                stream.buffered.extend(deltas);
            } else {
                stream.note_shown(&deltas);
                cx.host.show(attempt.conv, deltas);
            }
        }
    }

    fn streaming(&mut self, op: OpId) -> Option<&mut Attempt> {
        match self.tasks.values_mut().find(|(id, _)| *id == op)? {
            (_, Work::Streaming(attempt)) => Some(attempt),
            _ => None,
        }
    }

    /// Every attempt that was not dropped ends here.
    pub(super) fn end(&mut self, cx: &mut Context, attempt: Box<Attempt>, result: Result<Reply>) {
        let (conv, reply) = match result {
            Ok(reply) => (attempt.conv, reply),
            Err(error) => return self.take_refusal(cx, attempt, error),
        };
        let call = ModelCall {
            model: reply.model.clone().unwrap_or_else(|| attempt.model.name.clone()),
            stop_reason: reply.stop_reason.clone(),
            usage: reply.usage,
            cost_usd: attempt.model.pricing.zip(reply.usage).map(|(pricing, usage)| budget::cost(pricing, usage)),
            latency_ms: cx.now().saturating_sub(attempt.sent_at),
        };
        if let Err(error) = check_window(&reply, &attempt.options()) {
            cx.record(conv, Entry::Spent(call));
            return self.take_refusal(cx, attempt, Error { request_id: reply.request_id, ..error });
        }
        if let Some(summary) = attempt.summary {
            cx.record(conv, Entry::Spent(call));
            return self.take_summary(cx, attempt, summary, reply);
        }
        if let Err(error) = check_reply(&reply) {
            cx.record(conv, Entry::Spent(call));
            return self.retry_or_fail(cx, attempt, Error { request_id: reply.request_id, ..error }, None);
        }

        let mut message = Message::new(Role::Assistant, reply.content);
        claim_call_ids(cx, &mut message, &mut BTreeMap::new());
        let by_call_id = |(at, error): (usize, String)| match message.content.get(at)? {
            ContentBlock::ToolUse { id, .. } => Some((id.clone(), error)),
            _ => None,
        };
        let call_errors = reply.faults.into_iter().filter_map(by_call_id).collect();
        let hook_call = cx.has_hook(conv, Hook::OnPostReasoning).then(|| HostCall::PostReasoning {
            model: attempt.model.name.clone(),
            options: attempt.options().into(),
            message: message.clone(),
        });
        let (message, again) = (Some(Arc::new(message)), reply.ending == Ending::Paused);
        let replied = Replied { message, call, call_errors, review: None, again, context_tokens: reply.context_tokens };
        match hook_call {
            Some(call) => self.call_host(cx, conv, call, Work::PostReasoning(attempt, Box::new(replied))),
            None => record(cx, attempt, replied, PostReasoningReply::default()),
        }
    }

    fn take_summary(&mut self, cx: &mut Context, attempt: Box<Attempt>, summary: Summary, mut reply: Reply) {
        let text = Message::new(Role::Assistant, reply.content.clone()).answer();
        // A reply that the server has paused is in the middle of a call to one of its own tools.
        let calls_tool = reply.ending == Ending::Paused
            || reply.content.iter().any(|block| matches!(block, ContentBlock::ToolUse { .. }));
        // A model that runs on past its limit would do so each time, and most of a summary is better than none.
        if reply.ending == Ending::OutputLimit && !text.trim().is_empty() {
            reply.ending = Ending::Complete;
        }
        let is_missing = text.trim().is_empty() || calls_tool && summary.is_on_prefix();
        let missing = is_missing.then(|| ErrorCode::BadStream.error("The model gave no summary."));
        match check_reply(&reply).err().or(missing) {
            Some(error) => self.retry_or_fail(cx, attempt, error, summary.is_on_prefix().then_some(Refusal::Content)),
            None => self.summaries.extend(summary.record(cx, attempt.conv, text).map(|rest| (attempt.conv, rest))),
        }
    }
}

/// Records what was shown of a reply that will never be whole. No text is stored that onPostReasoning has not passed.
pub(super) fn record_partial(cx: &mut Context, attempt: &mut Attempt) {
    let shown = std::mem::take(&mut attempt.stream.shown);
    if shown != PartialReply::default() && !cx.has_hook(attempt.conv, Hook::OnPostReasoning) {
        cx.record(attempt.conv, Entry::PartialReply(shown));
    }
}

/// Takes back what has come in of the reply.
pub(super) fn discard(cx: &mut Context, attempt: &mut Attempt, reason: DiscardReason) {
    if std::mem::take(&mut attempt.stream).is_shown {
        cx.emit(attempt.conv, HostEvent::Discard { reason });
        cx.host.clear_text(attempt.conv);
    }
}

/// Records the model's reply as onPostReasoning has left it.
pub(super) fn record(cx: &mut Context, mut attempt: Box<Attempt>, mut replied: Replied, hooks: PostReasoningReply) {
    let PostReasoningReply { edits, message: new, drop_message, goto, review } = hooks;
    let (conv, old, is_dropped) = (attempt.conv, replied.message.take(), drop_message == Some(true));
    let is_changed = new.as_ref().is_some_and(|new| old.as_ref().is_none_or(|old| old.content != new.content));
    let mut message = if is_dropped { None } else { new.or_else(|| old.map(Arc::unwrap_or_clone)) };
    let goto = goto.filter(|_| review.is_none());
    let (mut results, others) = match split_goto(message.as_ref(), goto.as_deref()) {
        Ok(parts) => parts,
        Err(why) => {
            cx.record(conv, Entry::Spent(replied.call));
            return cx.stop.fail(ErrorCode::HookFailed.error(format!("After onPostReasoning, {why}.")));
        }
    };
    if is_dropped || is_changed {
        discard(cx, &mut attempt, DiscardReason::Replaced);
        // A call whose arguments a hook has filled in can run after all.
        let repaired = message.iter().flat_map(Message::tool_calls).filter(|call| !call.args.is_empty());
        repaired.for_each(|call| _ = replied.call_errors.remove(&call.id));
    }
    // Even if the hooks changed nothing, another conversation may have taken an id while they ran.
    message.iter_mut().for_each(|message| claim_call_ids(cx, message, &mut replied.call_errors));
    // A reply that did not come as a stream is shown whole.
    let Stream { has_text, is_shown, mut buffered, .. } = attempt.stream;
    if !is_shown && buffered.is_empty() {
        buffered.extend(message.iter().flat_map(|message| &message.content).filter_map(|block| match block {
            ContentBlock::Thinking { text, .. } if !text.is_empty() => Some(Delta::Thinking { data: text.clone() }),
            _ => None,
        }));
    }
    let text = message.as_ref().filter(|_| !has_text).map(Message::text).filter(|text| !text.is_empty());
    buffered.extend(text.map(|data| Delta::Token { data }));
    cx.host.show(conv, buffered);

    let calls = message.iter().flat_map(Message::tool_calls);
    results.iter_mut().zip(calls).for_each(|(result, call)| result.call_id = call.id);
    let replied = Replied { message: message.map(Arc::new), review, again: replied.again || goto.is_some(), ..replied };
    cx.record_changed(conv, Entry::Replied(replied), edits.changed_by.clone());
    results.into_iter().for_each(|result| tools::complete(cx, conv, result, edits.changed_by.clone()));
    cx.add_messages(conv, others, Source::Hook, edits);
}

/// Gives each tool call an id that is unique in the session. The `errors` follow their calls to the new ids.
fn claim_call_ids(cx: &mut Context, message: &mut Message, errors: &mut BTreeMap<String, String>) {
    let (mut taken, mut by_old_id) = (Vec::new(), std::mem::take(errors));
    rename_calls(std::slice::from_mut(message), |id| {
        let claimed = cx.claim_call_id(id, &mut taken);
        errors.extend(by_old_id.remove(id).map(|error| (claimed.clone(), error)));
        claimed
    });
}

/// An empty delta counts as a byte, since it takes memory too.
fn streamed_size(delta: &Delta) -> usize {
    let (Delta::Token { data } | Delta::Thinking { data } | Delta::ToolCallDelta { data, .. }) = delta;
    data.len().max(1)
}

/// Gives an overflow if the context window filled up while the model wrote.
fn check_window(reply: &Reply, options: &GenerateOptions) -> Result<()> {
    let TokenUsage { prompt_tokens, total_tokens, .. } = reply.usage.unwrap_or_default();
    // llama.cpp ends such a reply as one at its output limit. It gives itself away by stopping early, at a round total.
    let few = options.max_tokens.map_or(FEW_TOKENS, |most| FEW_TOKENS.min(most / 2));
    let is_early = prompt_tokens >= 4 * FEW_TOKENS && total_tokens.saturating_sub(prompt_tokens) < few;
    let is_round = total_tokens > 0 && [256, 1000].iter().any(|unit| total_tokens.is_multiple_of(*unit));
    let size = match reply.ending {
        Ending::OutputLimit if is_early && is_round => format!(", at the limit of {total_tokens} tokens"),
        Ending::ContextFull => String::new(),
        _ => return Ok(()),
    };
    let message = format!("The context window filled up in mid-reply{size}. Send less, or turn on `compaction`.");
    Err(ErrorCode::ContextOverflow.error(message))
}

fn check_reply(reply: &Reply) -> Result<()> {
    let calls = reply.content.iter().filter(|block| matches!(block, ContentBlock::ToolUse { .. })).count();
    limits::REPLY.check("The model's reply", checked_size("The model's reply", &reply.content)?)?;
    if reply.content.iter().any(|block| matches!(block, ContentBlock::ToolResult { .. })) {
        return Err(ErrorCode::InvalidArgument.error("The provider's reply holds a tool_result. Leave it out."));
    }
    match reply.ending {
        Ending::Filtered => {
            Err(ErrorCode::ContentFilter.error("The provider's filter stopped the reply. Rephrase the input."))
        }
        Ending::OutputLimit if calls == 0 => {
            Err(ErrorCode::Truncated.error("The reply was cut at the output limit. Raise maxTokens."))
        }
        Ending::Unanswerable => Err(ErrorCode::BadRequest.error(format!(
            "The model's reply holds a request ({:?}) that runspool cannot answer. Keep only tools that the server \
             runs unasked in `serverTools`, and give the others to the agent as its own tools.",
            reply.stop_reason
        ))),
        Ending::Complete | Ending::OutputLimit | Ending::Paused | Ending::ContextFull => Ok(()),
    }
}

/// Splits the messages of `gotoReasoning` into the results of the reply's calls, in their order, and the others.
pub fn split_goto(
    reply: Option<&Message>,
    goto: Option<&[Message]>,
) -> Result<(Vec<Completion>, Vec<Message>), String> {
    let is_result = |block: &ContentBlock| matches!(block, ContentBlock::ToolResult { .. });
    if reply.is_some_and(|reply| reply.role != Role::Assistant || reply.content.iter().any(is_result)) {
        return Err("the reply must have the role 'assistant', and no tool_result".into());
    }
    let Some(goto) = goto else { return Ok(Default::default()) };
    let mut others = goto.to_vec();
    let mut results = Vec::new();
    for call in reply.into_iter().flat_map(Message::tool_calls) {
        let is_its = |it: &mut _| matches!(it, ContentBlock::ToolResult { tool_use_id: id, .. } if *id == call.id);
        let found: Vec<_> = others.iter_mut().flat_map(|message| message.content.extract_if(.., is_its)).collect();
        let Ok([ContentBlock::ToolResult { content, is_error, .. }]) = <[_; 1]>::try_from(found) else {
            return Err(format!("gotoReasoning needs exactly one result for the tool call {:?}", call.id));
        };
        let error = (is_error == Some(true)).then_some(ToolErrorCode::Denied);
        results.push(Completion { content, error, ..Completion::default() });
    }
    others.retain(|message| !message.content.is_empty());
    check_history(&others).map_err(|why| format!("gotoReasoning has messages that no provider accepts: {why}"))?;
    Ok((results, others))
}
