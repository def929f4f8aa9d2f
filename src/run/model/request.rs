//! From the decision to call a model until the request goes out.

use super::{Attempt, ModelCalls, Work, compaction, retry, summary, tool_choice};
use crate::log::edit_system;
use crate::protocol::*;
use crate::run::{Effect, budget, config::ToolKind, context::Context, lifecycle::fail_conversation, tools::deferred};
use std::collections::HashSet;

const DEFAULT_MAX_ITERATIONS: u64 = 25;

impl ModelCalls {
    /// Begins the conversation's next model call, or what must come first: its system prompt, or a summary.
    pub fn begin(&mut self, cx: &mut Context, conv: ConversationId) {
        let (state, profile) = (&cx[conv], cx.profile(conv));
        let of_run = cx.session().run.limits.max_iterations.filter(|_| conv == ROOT);
        let most = of_run.or(cx.first_profile(conv).max_iterations).unwrap_or(DEFAULT_MAX_ITERATIONS);
        if state.iterations >= most {
            let message = format!("There is no answer after {most} model calls. Raise maxIterations and resume.");
            fail_conversation(cx, conv, ErrorCode::MaxIterations.error(message));
        } else if let Err(error) = budget::check_model_call(cx) {
            cx.stop.fail(error);
        } else if profile.asks_for_system && state.prompt.is_none() {
            let said = state.messages.since(state.run_start).iter().filter(|message| message.role == Role::User);
            let input = said.map(|message| message.text()).collect::<Vec<_>>().join("\n");
            self.call_host(cx, conv, HostCall::Prompt { input }, Work::Prompt);
        } else if let Some(piece) = self.next_piece(cx, conv) {
            self.queue(cx, piece, 0);
        } else if let Some(summary) = compaction::when_near_limit(cx, conv, self.put_off.contains(&conv)) {
            self.queue(cx, summary, 0);
        } else {
            match draft(cx, conv) {
                Ok(attempt) if cx.has_hook(conv, Hook::OnPreReasoning) => self.show_to_hooks(cx, attempt),
                Ok(attempt) => self.record_request(cx, attempt, Vec::new()),
                Err(error) => cx.stop.fail(error),
            }
        }
    }

    /// Begins the summary of an idle session, unless there is nothing to gain.
    pub fn begin_compaction(&mut self, cx: &mut Context) {
        compaction::on_request(cx).into_iter().for_each(|summary| self.queue(cx, summary, 0));
    }

    /// Moves that summary on, from piece to piece.
    pub fn advance_compaction(&mut self, cx: &mut Context) {
        if let Some(piece) = self.next_piece(cx, ROOT).filter(|_| !cx.stop.is_requested()) {
            self.queue(cx, piece, 0);
        }
        self.send_when_ready(cx, ROOT);
    }

    fn next_piece(&mut self, cx: &Context, conv: ConversationId) -> Option<Box<Attempt>> {
        summary::next_piece(cx, conv, self.summaries.remove(&conv)?)
    }

    fn show_to_hooks(&mut self, cx: &mut Context, attempt: Box<Attempt>) {
        let call = HostCall::PreReasoning {
            model: attempt.model.name.clone(),
            options: attempt.options().into(),
            messages: attempt.messages.clone(),
            tools: attempt.head.tools.iter().map(|tool| tool.name.clone()).collect(),
        };
        let (conv, history) = (attempt.conv, cx[attempt.conv].messages.len());
        self.call_host(cx, conv, call, Work::PreReasoning { attempt, history });
    }

    pub(super) fn edit_request(&mut self, cx: &mut Context, mut attempt: Box<Attempt>, reply: PreReasoningReply) {
        let PreReasoningReply { edits, messages, options, active_tools } = reply;
        if let Some(pieces) = messages {
            let messages = cx[attempt.conv].assemble(&pieces);
            if let Err(why) = check_history(messages.iter().map(|message| &**message)) {
                let message = format!("onPreReasoning set messages that no provider accepts: {why}.");
                return cx.stop.fail(ErrorCode::HookFailed.error(message));
            }
            attempt.messages = cx[attempt.conv].pack(pieces);
            attempt.is_edited = true;
        }
        let head = &mut attempt.head;
        head.system = edits.system.iter().fold(head.system.take(), edit_system).filter(|system| !system.is_empty());
        head.options = std::mem::take(&mut head.options).merged(&options.unwrap_or_default());
        if let Some(names) = active_tools {
            // A strategy cannot go on without its own tools, and may have forced the choice of one.
            let needed = cx.position(attempt.conv).tools().into_iter().map(|(_, spec)| spec.name);
            let names: HashSet<String> = names.into_iter().chain(needed).collect();
            head.tools.retain(|tool| names.contains(&tool.name));
        }
        self.record_request(cx, attempt, edits.changed_by);
    }

    pub(super) fn record_request(&mut self, cx: &mut Context, attempt: Box<Attempt>, changed_by: Vec<String>) {
        if attempt.summary.is_none() {
            let head = cx[attempt.conv].head.changes_to(&attempt.whole_head());
            let messages = attempt.is_edited.then(|| attempt.messages.clone());
            cx.record_changed(attempt.conv, Entry::ReasoningStarted { head, messages }, changed_by);
        }
        self.queue(cx, attempt, 0);
    }

    pub(super) fn queue(&mut self, cx: &mut Context, attempt: Box<Attempt>, not_before: Millis) {
        self.tasks.insert(attempt.conv, (cx.host.new_op(), Work::Ready { attempt, not_before }));
    }

    pub fn send_when_ready(&mut self, cx: &mut Context, conv: ConversationId) {
        let Some(&(op, Work::Ready { not_before, .. })) = self.tasks.get(&conv) else { return };
        if not_before > cx.now() || cx.stop.is_requested() || !cx.observers_settled(conv) {
            return;
        }
        let Some((_, Work::Ready { mut attempt, .. })) = self.take(op) else { return };
        attempt.attempts += 1;
        if attempt.model.asks_for_key {
            self.call_host(cx, conv, HostCall::ApiKey { provider: attempt.model.handle }, Work::ApiKey(attempt));
        } else {
            self.send(cx, attempt, None);
        }
    }

    pub(super) fn send(&mut self, cx: &mut Context, mut attempt: Box<Attempt>, api_key: Option<String>) {
        attempt.sent_at = cx.now();
        let (conv, provider, head) = (attempt.conv, attempt.model.handle, attempt.whole_head());
        let summarises = attempt.summary.is_some();
        let mut messages = attempt.messages.clone();
        if !summarises {
            cx.host.clear_text(conv);
            messages = cx[conv].trimmed(&head.model, messages);
        }
        if attempt.model.custom {
            let call = HostCall::Chat { provider, head: head.into(), messages, summarises };
            self.call_host(cx, conv, call, Work::Streaming(attempt));
        } else {
            let (op, mut request) = (cx.host.new_op(), head.with_messages(cx[conv].assemble(&messages)));
            request.skips_cache = attempt.is_transcript();
            let max_wait_ms = retry::max_wait_ms(cx, &attempt);
            cx.host.perform(Effect::CallModel { op, provider, request: request.into(), api_key, max_wait_ms });
            self.tasks.insert(conv, (op, Work::Streaming(attempt)));
        }
    }
}

/// The request as it is before onPreReasoning.
fn draft(cx: &mut Context, conv: ConversationId) -> Result<Box<Attempt>> {
    let tools = cx.current_tools(conv);
    let (builtins, own): (Vec<_>, Vec<_>) = tools.iter().partition(|it| matches!(it.kind, ToolKind::Builtin(_)));
    if let Some(clash) = builtins.iter().find(|builtin| own.iter().any(|it| it.spec.name == builtin.spec.name)) {
        let message = format!("This agent has a tool {:?} of its own. Rename yours.", clash.spec.name);
        return Err(ErrorCode::InvalidArgument.error(message));
    }
    let (at, models) = (cx.position(conv), cx.models(conv));
    let tool_choice = tool_choice::overriding(cx, conv, &models, tools.len() > 1);
    let head = RequestHead {
        model: String::new(),
        system: cx[conv].system_with_edits(cx.base_system(conv)),
        tools: deferred::offered(cx, conv, &tools, &models),
        options: cx
            .profile(conv)
            .options
            .clone()
            .unwrap_or_default()
            .merged(&GenerateOptions { tool_choice, ..Default::default() }),
        output: cx.output_schema(conv).filter(|_| at.expects_answer()).cloned(),
    };
    Attempt::new(conv, models, head, cx[conv].context())
}
