//! Decides when older turns give way to a summary, and which. The log keeps them; only requests change.

use super::Attempt;
use super::size::{self, Part};
use super::summary::{self, Occasion};
use crate::log::Conversation;
use crate::protocol::*;
use crate::run::context::Context;
use std::sync::Arc;

const DEFAULT_KEEP_TURNS: usize = 4;
/// A context that has reached this share of its limit is summarised.
const NEAR_PERCENT: usize = 80;
/// Servers keep a prompt in their cache for at least this long.
const CACHE_LIFE_MS: u64 = 5 * 60 * 1000;

/// Gives the model call for a summary, if the context is near its limit and a summary would help. One that
/// `is_put_off` waits for the limit itself.
pub(super) fn when_near_limit(cx: &Context, conv: ConversationId, is_put_off: bool) -> Option<Box<Attempt>> {
    let (settings, state) = (cx.setup().compaction.as_ref()?, &cx[conv]);
    let model = cx.models(conv).into_iter().next()?;
    let window = size::window(cx, &model);
    let limit = settings.max_tokens.map(size::of_tokens).into_iter().chain(window).min()?;
    let used = context_size(state, &model.name);
    if used < if is_put_off { limit } else { limit.saturating_mul(NEAR_PERCENT) / 100 } {
        return None;
    }
    let (pieces, cuts) = ([Piece::Range(state.summarised(), state.messages.len())], state.trims.current(&model.name));
    let parts = size::parts(state, &pieces, &cuts);
    // A long system prompt keeps the context near its limit for good, and must not cost a summary at every step.
    let least_gain = (size::total(&parts) / 4).max(if state.summary.is_some() { limit / 10 } else { 0 });
    // If the turns to keep are most of the context, fewer are kept.
    let keep = settings.keep_turns.unwrap_or(DEFAULT_KEEP_TURNS);
    let fewest = if settings.keep_turns.is_some() { keep } else { 1 };
    let mut goals = (fewest..=keep).rev().filter_map(|keep| start_of_turns(state, keep));
    let goal = goals.find(|goal| gain(&parts, *goal) >= least_gain.max(1))?;
    up_to(cx, conv, &model, goal, if used < limit { Occasion::NearLimit } else { Occasion::OverLimit })
}

/// Gives the model call for a summary of an idle session. It keeps as few turns as it may.
pub(super) fn on_request(cx: &Context) -> Option<Box<Attempt>> {
    let keep = cx.setup().compaction.as_ref().and_then(|settings| settings.keep_turns).unwrap_or(1);
    let goal = start_of_turns(&cx[ROOT], keep)?;
    let may_be_cached = cx.now().saturating_sub(cx.session().updated_at) < CACHE_LIFE_MS;
    match cx.models(ROOT).first() {
        Some(model) if may_be_cached => up_to(cx, ROOT, model, goal, Occasion::Asked),
        model => summary::begin(cx, ROOT, goal, model.and_then(|model| size::window(cx, model)), Occasion::Asked),
    }
}

/// Asks for a summary at the end of the conversation's own request to `model`, if it fits in what that leaves free.
fn up_to(cx: &Context, conv: ConversationId, model: &Model, goal: usize, occasion: Occasion) -> Option<Box<Attempt>> {
    let (state, window) = (&cx[conv], size::window(cx, model));
    let attempt = summary::begin(cx, conv, goal, window, occasion)?;
    let (kept, cuts) = ([Piece::Range(goal, state.messages.len())], state.trims.current(&model.name));
    let prefix = context_size(state, &model.name).saturating_sub(size::total(&size::parts(state, &kept, &cuts)));
    let has_room = window.is_none_or(|window| prefix <= window / 8 * 7);
    Some(if has_room { summary::on_cached_prefix(cx, attempt) } else { attempt })
}

/// Gives the model call for a summary after the `refused` request proved too long. It keeps as few turns as it may.
pub(super) fn of_old_turns(cx: &Context, refused: &Attempt) -> Option<Box<Attempt>> {
    let keep = cx.setup().compaction.as_ref()?.keep_turns.unwrap_or(1);
    first_that_helps(cx, refused, [keep, 1].map(|keep| start_of_turns(&cx[refused.conv], keep)))
}

/// This is the last resort, for a turn that is too long even with its texts cut. A user's last message stays if it can.
pub(super) fn of_latest_turn(cx: &Context, refused: &Attempt) -> Option<Box<Attempt>> {
    let messages = &cx[refused.conv].messages;
    let last_input = messages.last().filter(|last| last.role == Role::User).map(|_| messages.len() - 1);
    first_that_helps(cx, refused, [last_input, Some(messages.len())])
}

fn first_that_helps(cx: &Context, refused: &Attempt, goals: [Option<usize>; 2]) -> Option<Box<Attempt>> {
    let (state, window) = (&cx[refused.conv], size::window(cx, &refused.model));
    if window.is_some_and(|window| size::of_head(&refused.head) > window) {
        return None;
    }
    let pieces = [Piece::Range(state.summarised(), state.messages.len())];
    let cuts = state.trims.current(&refused.model.name);
    let parts = size::parts(state, &pieces, &cuts);
    let too_much = size::total(&parts);
    let least_gain = (too_much.min(window.unwrap_or(usize::MAX)) / 8).max(1);
    let goal = goals.into_iter().flatten().find(|goal| gain(&parts, *goal) >= least_gain)?;
    // All that is known of an unstated window is that this request did not fit it.
    let guess = (size::of_head(&refused.head) + too_much).max(size::LEAST_ROOM * 8) / 2;
    summary::begin(cx, refused.conv, goal, window.or(Some(guess)), Occasion::OverLimit)
}

/// Gives the room that a summary of the messages before `goal` would free. System messages outlive it.
fn gain(parts: &[Part], goal: usize) -> usize {
    size::total(parts.iter().filter(|part| part.place.message < goal && part.role != Role::System))
}

/// Where the last `keep` turns begin, if a reply lies before them. A turn is a reply with the messages that led to
/// it and the results of its calls, so no call is parted from its result. The turn to come counts once it has input.
fn start_of_turns(conv: &Conversation, keep: usize) -> Option<usize> {
    let from = conv.summarised();
    let messages = conv.messages.since(from);
    let ends_turn = |it: &Message| matches!(it.role, Role::Assistant | Role::Tool);
    let starts_turn = |pair: &[Arc<Message>]| ends_turn(&pair[0]) && pair[1].role != Role::Tool;
    let starts = messages.windows(2).enumerate().rev().filter(|(_, pair)| starts_turn(pair));
    starts.map(|(at, _)| from + at + 1).nth(keep.saturating_sub(1))
}

/// Gives the server's latest count, with a guess for what has come since.
fn context_size(conv: &Conversation, model: &str) -> usize {
    let (known, rest) = match conv.counted {
        Some((messages, tokens)) => (size::of_tokens(tokens), vec![Piece::Range(messages, conv.messages.len())]),
        None => (size::of_head(&conv.head), conv.context()),
    };
    known.saturating_add(size::total(&size::parts(conv, &rest, &conv.trims.current(model))))
}
