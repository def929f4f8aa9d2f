//! Writes the requests for a summary. A history that is too long for one goes in pieces, each with the summary of
//! those before it. Each piece's summary is recorded, so a crash loses none.

use super::{Attempt, size};
use crate::log::Conversation;
use crate::protocol::*;
use crate::run::context::Context;
use std::sync::Arc;

/// This bounds what one summary costs. A history that would need more pieces has its messages shortened.
const MOST_PIECES: usize = 16;
const LEAST_BYTES_PER_MESSAGE: usize = 200;
/// The mark that `cut_text` leaves, and the blank line after a message, take about this much.
const BYTES_PER_MARK: usize = 48;
const MOST_EXCERPT_BYTES: usize = 16 << 10;
const EXCERPTS_HEADING: &str = "No summary could be made, so these are excerpts, and much is missing.";

const WHAT_TO_KEEP: &str = "for the assistant that will carry it on without seeing it. Keep the user's goals and \
    instructions, decisions, facts, names, ids and numbers, what the tools did, and what is left to do. Reply with the \
    summary alone.";

/// Why a summary is made, which says what follows if none can be had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Occasion {
    /// The caller of `compact` gets the error.
    Asked,
    /// The request still fits, and goes whole.
    NearLimit,
    /// Excerpts take the summary's place.
    OverLimit,
}

/// A summary that is being made.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summary {
    /// In the end it stands for the messages before `goal`, and after the current piece for those before `upto`.
    goal: usize,
    upto: usize,
    /// The most text that a piece may have.
    room: usize,
    pieces_left: usize,
    /// The request is the conversation's own with one more message, and not a transcript.
    is_on_prefix: bool,
    pub occasion: Occasion,
}

/// Gives the first call. `likely_window` serves if the window of the model that writes summaries is unknown.
pub(super) fn begin(
    cx: &Context,
    conv: ConversationId,
    goal: usize,
    likely_window: Option<usize>,
    occasion: Occasion,
) -> Option<Box<Attempt>> {
    let window = size::window(cx, writers(cx, conv).first()?).or(likely_window);
    let room = window.map_or(usize::MAX, room_within);
    next_piece(cx, conv, Summary { goal, upto: goal, room, pieces_left: MOST_PIECES, is_on_prefix: false, occasion })
}

pub(super) fn next_piece(cx: &Context, conv: ConversationId, summary: Summary) -> Option<Box<Attempt>> {
    let mut attempt = Attempt::new(conv, writers(cx, conv), RequestHead::default(), Vec::new()).ok()?;
    write_transcript(&cx[conv], &mut attempt, summary);
    Some(attempt)
}

/// If the server has the conversation in its prompt cache, a request with the same start reads it at a fraction of
/// the price of a transcript. A forced tool call or an output schema would not let the model write a summary there.
pub(super) fn on_cached_prefix(cx: &Context, mut attempt: Box<Attempt>) -> Box<Attempt> {
    let (state, Some(summary)) = (&cx[attempt.conv], &mut attempt.summary) else { return attempt };
    let is_free =
        state.head.output.is_none() && matches!(state.head.options.tool_choice, None | Some(ToolChoice::Auto));
    if state.is_cached && is_free && state.head.model == attempt.model.name && own_writers(cx).is_empty() {
        (summary.upto, summary.is_on_prefix) = (summary.goal, true);
        attempt.head = (*state.head).clone();
        (attempt.head.options.max_tokens, attempt.head.options.stop) = (None, None);
        attempt.messages = state.trimmed(&attempt.model.name, state.context_before(summary.goal));
        let ask = format!("Call no tool now. Summarise the conversation so far, {WHAT_TO_KEEP}");
        attempt.messages.push(Piece::Message(Arc::new(Message::user(ask))));
    }
    attempt
}

/// Changes a call that failed into one that may not, and says whether there is one.
pub(super) fn rewrite(cx: &Context, attempt: &mut Attempt, refusal: Refusal) -> bool {
    let (state, Some(mut summary)) = (&cx[attempt.conv], attempt.summary) else { return false };
    if !summary.is_on_prefix {
        let sent: usize = state.assemble(&attempt.messages).iter().map(|it| content_size(&it.content)).sum();
        if !matches!(refusal, Refusal::Window | Refusal::Size) || sent.min(summary.room) <= size::LEAST_ROOM {
            return false;
        }
        summary.room = (sent.min(summary.room) / 2).max(size::LEAST_ROOM);
    }
    summary.room = summary.room.min(size::window(cx, &attempt.model).map_or(usize::MAX, room_within));
    write_transcript(state, attempt, summary);
    true
}

impl Summary {
    pub fn is_on_prefix(self) -> bool {
        self.is_on_prefix
    }

    /// Records the model's `text` for the current piece, and gives what is left to do.
    pub fn record(self, cx: &mut Context, conv: ConversationId, text: String) -> Option<Self> {
        cx.record(conv, Entry::Compacted { upto: self.upto, summary: text });
        (self.upto < self.goal).then(|| Self { pieces_left: self.pieces_left - 1, ..self })
    }

    /// Records excerpts in place of all the pieces that are left. They take about a quarter of what they stand for.
    pub fn record_excerpts(self, cx: &mut Context, conv: ConversationId) {
        let whole: usize = self.messages(&cx[conv]).iter().map(|message| line(message).len()).sum();
        let room = (whole.min(self.room) / 4).clamp(size::LEAST_ROOM, MOST_EXCERPT_BYTES);
        let (upto, text) = transcript(&cx[conv], Self { room, pieces_left: 1, ..self });
        cx.record(conv, Entry::Compacted { upto, summary: format!("{EXCERPTS_HEADING}\n\n{text}") });
    }

    /// Gives the messages that it has yet to take in.
    fn messages(self, conv: &Conversation) -> &[Arc<Message>] {
        let messages = conv.messages.since(conv.summarised());
        messages.get(..self.goal.saturating_sub(conv.summarised())).unwrap_or_default()
    }
}

fn own_writers(cx: &Context) -> &[Model] {
    cx.setup().compaction.as_ref().map_or(&[], |settings| &settings.models)
}

/// The conversation's models are the fallbacks of those that are set to write summaries.
fn writers(cx: &Context, conv: ConversationId) -> Vec<Model> {
    let own = own_writers(cx);
    let others = cx.models(conv).into_iter().filter(|model| own.iter().all(|it| it.handle != model.handle));
    own.iter().cloned().chain(others).collect()
}

/// The rest of the window is for the instructions and the reply.
fn room_within(window: usize) -> usize {
    (window / 4 * 3).max(size::LEAST_ROOM)
}

/// Makes `attempt` ask for the next piece as plain text, which any model takes.
fn write_transcript(conv: &Conversation, attempt: &mut Attempt, summary: Summary) {
    let (upto, text) = transcript(conv, summary);
    let system = format!("Summarise the conversation that you are given, {WHAT_TO_KEEP}");
    attempt.head = RequestHead { system: Some(system), ..RequestHead::default() };
    attempt.messages = vec![Piece::Message(Arc::new(Message::user(text)))];
    attempt.summary = Some(Summary { upto, is_on_prefix: false, ..summary });
}

/// Gives where the next piece ends, and its text after the summary so far.
fn transcript(conv: &Conversation, summary: Summary) -> (usize, String) {
    let without_skills = |it: &Message| Message::new(it.role, it.content.iter().take(1).cloned().collect());
    let earlier = conv.summary.as_ref().map(|(_, earlier)| cut_text(line(&without_skills(earlier)), summary.room / 3));
    let room = summary.room - earlier.as_ref().map_or(0, String::len);
    let messages = summary.messages(conv);
    let mut lines: Vec<_> = messages.iter().map(|message| cut_text(line(message), room - BYTES_PER_MARK)).collect();
    let sizes: Vec<_> = lines.iter().map(|line| line.len() + "\n\n".len()).collect();
    let fair_part = sizes.iter().sum::<usize>().div_ceil(summary.pieces_left);
    lines.truncate(length_of_piece(messages, &sizes, room.max(fair_part)));

    let upto = conv.summarised() + lines.len();
    let share = size::fair_share(sizes[..lines.len()].to_vec(), room).saturating_sub(BYTES_PER_MARK);
    let shortened: Vec<_> = lines.into_iter().map(|line| cut_text(line, share.max(LEAST_BYTES_PER_MESSAGE))).collect();
    (upto, earlier.into_iter().chain([cut_text(shortened.join("\n\n"), room)]).collect::<Vec<_>>().join("\n\n"))
}

/// Counts the messages that fit in `room`, and takes at least one. A piece never parts a call from its results.
fn length_of_piece(messages: &[Arc<Message>], sizes: &[usize], room: usize) -> usize {
    let (mut length, mut used) = (0, 0);
    for (at, size) in sizes.iter().enumerate() {
        used += size;
        if used > room && length > 0 {
            break;
        }
        if messages.get(at + 1).is_none_or(|next| next.role != Role::Tool) {
            length = at + 1;
        }
    }
    length
}

fn line(message: &Message) -> String {
    fn words(block: &ContentBlock) -> String {
        match block {
            ContentBlock::Text { text, .. } => text.clone(),
            ContentBlock::Thinking { .. } => String::new(),
            ContentBlock::Image(media) | ContentBlock::File(media) => {
                let (name, text) = (media.name.as_deref().unwrap_or("attachment"), block.readable_text());
                format!("[{} {name}]{}", media.mime, text.unwrap_or_default())
            }
            ContentBlock::ToolUse { name, input, .. } => format!("[calls {name} with {}]", to_json(input)),
            ContentBlock::ToolResult { content, is_error, .. } => {
                let mark = (*is_error == Some(true)).then(|| "[failed] ".to_owned());
                mark.into_iter().chain(content.iter().map(words)).collect()
            }
        }
    }
    format!("{:?}: {}", message.role, message.content.iter().map(words).collect::<String>())
}
