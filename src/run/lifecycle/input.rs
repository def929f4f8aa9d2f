//! What people say to a run: its input, steers and decisions. They are taken one at a time, and every message among
//! them passes this agent's onInput before it is stored.

use super::{Caller, FIRST_CALLER, Lifecycle, State, inbox, outcome};
use crate::log::{OpenWait, Phase};
use crate::protocol::*;
use crate::run::waits::{self, Deciding};
use crate::run::{Schema, Shortfall, budget, context::Context, handoff, host::reply_error, stop::cancelled, work};

#[derive(Debug)]
pub enum Item {
    /// A new run brings its input.
    Run(NewRun),
    /// A person says something to the working run.
    Steer(Steer),
    /// A resume brings decisions. The `limits` of one that has joined apply only once its decisions do.
    Decisions { caller: CallerId, deciding: Deciding, limits: RunLimits },
    /// A steer was in the inbox, under `id`.
    SentSteer { id: String, input: Box<SentInput> },
    /// Decisions were in the inbox, under `id`.
    StoredDecisions { id: String, deciding: Deciding },
}

impl Item {
    /// The conversations whose onInput it must pass: the agents as tools whose questions it answers, then the root.
    fn guards(&self, cx: &Context) -> Guards {
        let is_answered = |wait: &&OpenWait| match self {
            Self::Run(_) => true,
            Self::Steer(_) | Self::SentSteer { .. } => false,
            Self::Decisions { deciding, .. } | Self::StoredDecisions { deciding, .. } => {
                deciding.next_question() == Some(&wait.opening.id)
            }
        };
        let askers = cx.session().waits.open.iter().filter(is_answered).map(|wait| wait.conv);
        askers.filter(|conv| *conv != ROOT).chain([ROOT]).filter(|conv| cx.screens_input(*conv)).collect()
    }

    /// The messages that onInput has yet to see.
    fn unscreened(&self) -> Option<Vec<Message>> {
        match self {
            Self::Run(NewRun { messages, .. }) | Self::Steer(Steer { messages, .. }) => Some(messages.clone()),
            Self::SentSteer { input, .. } => Some(input.messages.clone()),
            Self::Decisions { deciding, .. } | Self::StoredDecisions { deciding, .. } => deciding.next_unscreened(),
        }
    }
}

impl Lifecycle {
    /// Queues the first caller's input or decisions. Gives false if the activation ends at once instead.
    pub fn open(&mut self, cx: &mut Context, opening: Opening, on_interrupt: OnInterrupt) -> bool {
        self.callers.push(Caller { id: FIRST_CALLER, on_interrupt, holds: false });
        let item = match opening {
            Opening::Run(run) => open_run(cx, *run).map(Some),
            Opening::Resume(resume) => open_resume(cx, resume),
            Opening::Compact => {
                self.open_compaction(cx);
                return self.is_compacting();
            }
        };
        match item {
            Ok(Some(item)) => self.queue.push_back(item),
            Ok(None) => self.end(cx, outcome(cx, Conclusion::WaitingForUser { pending: cx.session().pending() })),
            Err(error) => self.refuse(cx, FIRST_CALLER, error),
        }
        self.has_input()
    }

    pub fn steer(&mut self, steer: Steer) {
        // A steer from afar may have missed its run. Its sender sees that none is at work.
        if !self.is_compacting() {
            self.queue.push_back(Item::Steer(steer));
        }
    }

    /// Adds a caller to a run that has waits open, if it brings decisions or the run `is_quiet`.
    pub fn join(&mut self, cx: &mut Context, join: Join, is_quiet: bool) {
        let Join { caller, resume: Resume { decisions, by }, limits, on_interrupt } = join;
        let has_business = !cx.session().waits.open.is_empty() && (is_quiet || !decisions.is_empty());
        let checked = match self.state {
            // The host resumes afresh for a caller that the run has ended without.
            State::Ending(_) | State::Over => return,
            State::Active if cx.stop.is_requested() => return,
            State::Active if has_business => {
                budget::check_pricing(cx, limits.budget).and_then(|()| Deciding::of_caller(cx, decisions, by))
            }
            _ => Err(session_busy(&cx.session().id)),
        };
        match checked {
            Ok(deciding) => {
                self.callers.push(Caller { id: caller, on_interrupt, holds: false });
                cx.emit(ROOT, HostEvent::Joined { caller });
                self.queue.push_back(Item::Decisions { caller, deciding, limits });
            }
            Err(error) => self.refuse(cx, caller, error),
        }
    }

    /// Whether something that a person said has yet to be stored or rejected.
    pub fn has_input(&self) -> bool {
        !self.queue.is_empty() || self.screening.is_some()
    }

    /// Whether onInput holds up decisions from the inbox. No wait may time out meanwhile, since they may be in time for it.
    pub fn has_stored_decisions(&self, cx: &Context) -> bool {
        let is_decision = |item: &DueItem| matches!(item.sent, Sent::Decisions { .. });
        self.screening.as_ref().is_some_and(|(_, screened)| {
            matches!(screened, Item::StoredDecisions { .. }) || cx.inbox.items().iter().any(is_decision)
        })
    }

    /// Takes the queued items in order, until one needs onInput.
    pub fn take_input(&mut self, cx: &mut Context) {
        if let Some((op, _)) = self.screening.take_if(|_| cx.stop.is_aborted()) {
            cx.drop_call(op, cancelled());
        }
        while self.screening.is_none() && matches!(self.state, State::Opening | State::Active) {
            let from_inbox = || if self.state == State::Active { inbox::next_item(cx) } else { None };
            let Some(item) = self.queue.pop_front().or_else(from_inbox) else { return };
            let guards = item.guards(cx);
            let unscreened = match &item {
                Item::Steer(Steer { request_id: Some(id), .. }) if cx.session().requests.contains(id) => continue,
                _ if guards.is_empty() => None,
                item => item.unscreened(),
            };
            match unscreened {
                // Hooks no longer run after an abort, and nothing is stored without them.
                Some(_) if cx.stop.is_aborted() => {}
                Some(messages) => {
                    self.screening = Some((cx.call_host(ROOT, HostCall::Input { messages, guards }), item))
                }
                None => self.accept(cx, item, HookEdits::default()),
            }
        }
    }

    pub fn take_reply(&mut self, cx: &mut Context, op: OpId, reply: HostReply) {
        let Some((_, mut item)) = self.screening.take() else { return };
        let screened = match reply {
            HostReply::Input(reply) => read_screening(reply),
            reply => Err(reply_error(op, reply)),
        };
        match (&mut item, screened) {
            (_, Err(error)) => self.reject(cx, item, error),
            (Item::Decisions { deciding, .. } | Item::StoredDecisions { deciding, .. }, Ok((messages, edits))) => {
                deciding.take_screened(messages, edits);
                self.queue.push_front(item);
            }
            (Item::Run(NewRun { messages, .. }) | Item::Steer(Steer { messages, .. }), Ok((changed, edits))) => {
                *messages = changed.unwrap_or(std::mem::take(messages));
                self.accept(cx, item, edits);
            }
            (Item::SentSteer { input, .. }, Ok((changed, edits))) => {
                input.messages = changed.unwrap_or(std::mem::take(&mut input.messages));
                self.accept(cx, item, edits);
            }
        }
    }

    fn accept(&mut self, cx: &mut Context, item: Item, edits: HookEdits) {
        let checked = match &item {
            Item::Run(_) | Item::SentSteer { .. } => Ok(()),
            Item::Steer(steer) => check_input(&steer.messages),
            Item::Decisions { deciding, .. } | Item::StoredDecisions { deciding, .. } => deciding.check(cx),
        };
        match (checked, item, &cx.session().phase) {
            (Err(error), item, _) => self.reject(cx, item, error),
            (_, Item::Run(run), _) => {
                self.state = State::Active;
                start_run(cx, run, edits);
            }
            (_, Item::Steer(Steer { messages, request_id, edits: of_sender }), _) => {
                cx.add_messages(ROOT, messages, Source::Steer, of_sender.unwrap_or_default().followed_by(edits));
                acknowledge(cx, request_id, true);
            }
            // The steer stays in the inbox, since this run will make no more model calls.
            (_, Item::SentSteer { .. }, _) if cx.stop.is_requested() => {}
            (_, Item::SentSteer { id, input }, _) => {
                cx.add_messages(ROOT, input.messages, Source::Steer, edits);
                cx.record_input(id, input.request_id, InputOutcome::Joined);
            }
            (_, Item::StoredDecisions { id, deciding }, _) => {
                cx.inbox.take(&id);
                deciding.apply(cx);
            }
            (_, Item::Decisions { .. }, Phase::Succeeded(answer)) => {
                self.state = State::Ending(cx.success(ROOT, answer.clone()));
                cx.report_shortfalls();
            }
            (_, Item::Decisions { deciding, limits, .. }, _) => {
                self.state = State::Active;
                cx.change_limits(limits);
                deciding.apply(cx);
            }
        }
    }

    fn reject(&mut self, cx: &mut Context, item: Item, error: Error) {
        match (&item, error.code) {
            (_, ErrorCode::Internal) | (Item::Steer(_) | Item::SentSteer { .. }, ErrorCode::HookFailed) => {
                cx.stop.fail(error.clone())
            }
            (Item::Steer(_) | Item::SentSteer { .. } | Item::StoredDecisions { .. }, _) => {
                cx.emit(ROOT, HostEvent::Warning { error: error.clone() })
            }
            _ => {}
        }
        let refusal = InputOutcome::Refused { code: error.code, message: error.message.clone() };
        match item {
            Item::Run(run) if run.source == Some(RunSource::Sent) => {
                cx.record_input(run.run_id, run.request_id, refusal);
                self.refuse(cx, FIRST_CALLER, error);
            }
            Item::SentSteer { id, input } => cx.record_input(id, input.request_id, refusal),
            Item::StoredDecisions { id, deciding } => {
                cx.inbox.take(&id);
                // The same deadline would fall due again at once, and be refused for ever.
                if deciding.is_by_deadline() && deciding.closes_a_wait(cx) {
                    cx.stop.cancel();
                }
            }
            Item::Run(_) => self.refuse(cx, FIRST_CALLER, error),
            Item::Decisions { caller, .. } => self.refuse(cx, caller, error),
            Item::Steer(steer) => acknowledge(cx, steer.request_id, false),
        }
    }

    /// Fails one caller, with nothing stored. If that is the first, the activation ends with it.
    pub(super) fn refuse(&mut self, cx: &mut Context, caller: CallerId, error: Error) {
        if caller == FIRST_CALLER {
            return self.end(cx, Outcome::failed(error));
        }
        self.callers.retain(|other| other.id != caller);
        cx.emit(ROOT, HostEvent::Done { caller: Some(caller), outcome: Outcome::failed(error).into() });
    }
}

fn open_run(cx: &mut Context, mut run: NewRun) -> Result<Item> {
    if run.source == Some(RunSource::Sent) {
        cx.inbox.pick(&run.run_id);
        if run.context.agent_name.is_empty() {
            run.context.agent_name.clone_from(&cx.setup().agent.name);
        }
    }
    let waits = &cx.session().waits.open;
    if let Some(wait) = waits.iter().find(|wait| wait.opening.kind != WaitKind::Question) {
        let (session, id, kind) = (&cx.session().id, &wait.opening.id, to_json(&wait.opening.kind));
        let hint = match WaitKind::FOR_PEOPLE.contains(&wait.opening.kind) {
            true => "Decide it with resume(), or end the run with sessions.cancel()",
            false => "Queue the input with send(), or end the run with sessions.cancel()",
        };
        return Err(ErrorCode::SessionWaiting.error(format!("Session {session:?} waits on {id} ({kind}). {hint}.")));
    }
    check_input(&run.messages)?;
    crate::strategy::check_run(cx.setup(), run.output.is_some())?;
    run.output.iter().try_for_each(|schema| Schema::compile("The output schema", schema).map(drop))?;
    if let Some(missing) = cx.missing_sub_agents().first().filter(|_| !waits.is_empty()) {
        return Err(missing.error());
    }
    budget::check_pricing(cx, None)?;
    cx.announce_start(run.run_id.clone(), run.context.clone(), !waits.is_empty());
    Ok(Item::Run(run))
}

/// Gives `None` if the caller is only to be shown the open waits.
fn open_resume(cx: &mut Context, Resume { decisions, by }: Resume) -> Result<Option<Item>> {
    let is_stalled = |item: &&DueItem| cx.session().stalled.as_ref().is_some_and(|(id, _)| *id == item.id);
    let stalled = cx.inbox.items().iter().find(is_stalled).filter(|_| decisions.is_empty());
    if let Some((run, mut limits)) = stalled.and_then(work::sent_run) {
        limits.merge(cx.unstored_limits());
        cx.change_limits(limits);
        return open_run(cx, run).map(Some);
    }
    let session = cx.session();
    if session.phase == Phase::Idle {
        let message = format!("Session {:?} has no run to resume. Start one with run().", session.id);
        return Err(ErrorCode::SessionNotFound.error(message));
    }
    // Any agent may ask a waiting run for its waits, even one that could not carry it on.
    let is_roused = work::is_roused(session, cx.inbox.items(), cx.now());
    let only_looks = decisions.is_empty() && !is_roused && cx.is_left_waiting() && cx.missing_sub_agents().is_empty();
    let (deciding, shortfalls) = (Deciding::of_caller(cx, decisions, by)?, cx.shortfalls());
    let refusal = shortfalls.iter().find(|it| it.is_refused()).map(Shortfall::error);
    if let Some(error) = refusal.clone().filter(|_| !only_looks) {
        return Err(error);
    }
    if !matches!(session.phase, Phase::Succeeded(_)) {
        budget::check_pricing(cx, session.run.limits.budget)?;
    }
    cx.announce_start(session[ROOT].run_id.clone(), session.run.context.clone(), true);
    cx.unreported = shortfalls;
    Ok(refusal.is_none().then_some(Item::Decisions { caller: FIRST_CALLER, deciding, limits: RunLimits::default() }))
}

fn start_run(cx: &mut Context, run: NewRun, edits: HookEdits) {
    let NewRun { run_id, context, messages, output, request_id, source } = run;
    if source == Some(RunSource::Sent) {
        cx.inbox.take(&run_id);
    }
    let owner = Some(cx.setup().agent.name.clone()).filter(|name| *name != context.agent_name);
    let (limits, is_response) = (cx.begin_run(), !cx.session().waits.open.is_empty());
    if !is_response {
        super::close_leftovers(cx);
    }
    handoff::record_if_due(cx, ROOT);
    let needs = Some(cx.needs()).filter(|needs| cx.session().needs.as_ref() != Some(needs));
    cx.record(
        ROOT,
        Entry::RunStarted { run_id, context, limits, output, is_response, owner, needs, request_id, source },
    );
    handoff::take_back_if_gone(cx);
    match is_response {
        true => waits::respond(cx, messages, edits),
        false => cx.add_messages(ROOT, messages, Source::Input, edits),
    }
}

/// Tells a sender in another process, through the log, what came of its steer.
fn acknowledge(cx: &mut Context, request_id: Option<String>, accepted: bool) {
    if let Some(id) = request_id {
        cx.record(ROOT, Entry::RequestHandled { id, accepted });
    }
}

/// What onInput let through: the messages that it put in place of the originals, if any, and its other edits.
pub fn read_screening(InputReply { edits, messages, reject }: InputReply) -> Result<(Option<Vec<Message>>, HookEdits)> {
    if let Some(reason) = reject {
        return Err(ErrorCode::InputRejected.error(format!("The input was rejected: {reason}")));
    }
    let checked = messages.as_deref().map_or(Ok(()), check_input);
    checked.map_err(|error| ErrorCode::HookFailed.error(format!("After onInput: {error}")))?;
    Ok((messages, edits))
}

/// Makes the steer for a run in another process. It travels through the store, so the sender's onInput has its say in
/// `screening` first. The agent that works on the run still passes it through its own.
pub fn outgoing_steer(messages: Vec<Message>, screening: Option<InputReply>, request_id: String) -> Result<Steer> {
    let (changed, edits) = screening.map(read_screening).transpose()?.unzip();
    let messages = changed.flatten().unwrap_or(messages);
    check_input(&messages)?;
    Ok(Steer { messages, request_id: Some(request_id), edits })
}

/// Checks a run's input, a steer, or a history that is taken over.
pub fn check_input(messages: &[Message]) -> Result<()> {
    let invalid = |why: &str| ErrorCode::InvalidArgument.error(format!("The input is not valid: {why}."));
    if messages.is_empty() {
        return Err(invalid("it has no message"));
    }
    check_messages("The input", messages)?;
    check_attachments(messages)?;
    check_history(messages).map_err(|why| invalid(&why))
}
