//! Turns a session's messages into turns that any server accepts, whichever provider they came from.

use super::prefix::{Prefix, Stretch};
use super::{media, writer::Writer};
use crate::protocol::{ContentBlock, Media, ModelRequest, Role};
use crate::provider::{provenance::fingerprint, target::Target};
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;

const MAX_NAME_CHARS: usize = 64;
/// This stands for blank content, which some servers refuse.
const EMPTY: &str = "(empty)";
const ERROR_MARK: &str = "Error:";

/// Most messages have one block, so a list of one needs no allocation.
pub type Few<T> = SmallVec<[T; 1]>;

pub enum Turn<'a> {
    /// A system message, which is kept as one only where the server takes it in that place.
    System(String),
    /// All that lies between two of the model's turns.
    User { results: Few<ToolResult<'a>>, parts: Few<Part<'a>> },
    /// A turn of the model, which always has some text, a call or a server item.
    Assistant(SmallVec<[&'a ContentBlock; 4]>),
}

pub struct ToolResult<'a> {
    pub id: Cow<'a, str>,
    pub parts: Few<Part<'a>>,
    pub is_error: bool,
}

/// Input that the target can take.
pub enum Part<'a> {
    Text(Cow<'a, str>),
    Image(&'a Media),
    File(&'a Media),
}

impl Part<'_> {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl<'a> ToolResult<'a> {
    /// Moves the images and files to `user_parts`, for a server that takes only text in this result.
    pub fn move_attachments(&mut self, user_parts: &mut Few<Part<'a>>) {
        if self.parts.iter().any(|part| part.text().is_none()) {
            user_parts.push(Part::Text(format!("Attachments from the result of tool call {}:", self.id).into()));
            let attachments: Few<_>;
            (self.parts, attachments) = self.parts.drain(..).partition(|part| part.text().is_some());
            user_parts.extend(attachments);
            self.parts.push(Part::Text("[Its attachments are in the next user message.]".into()));
        }
    }
}

/// Writes the whole history: the part that `prefix` has kept, and then each later turn with `write`.
pub fn write_turns<'a>(
    out: &mut Writer,
    target: Target,
    request: &'a ModelRequest,
    prefix: &mut Prefix,
    sends_item: &dyn Fn(&ContentBlock) -> bool,
    mut write: impl FnMut(&mut Writer, Turn<'a>),
) {
    for stretch in prefix.write(out, request) {
        let mut turns = turns(target, request, &stretch, sends_item);
        force_in_words(target, request, &stretch, &mut turns);
        turns.into_iter().for_each(|turn| write(out, turn));
        prefix.take_in(out, request, stretch);
    }
}

/// Neighbours from one side are merged, since many chat templates insist that the sides alternate.
/// `sends_item` says whether a block that holds a server item goes back.
pub fn turns<'a>(
    target: Target,
    request: &'a ModelRequest,
    stretch: &Stretch,
    sends_item: &dyn Fn(&ContentBlock) -> bool,
) -> Vec<Turn<'a>> {
    let has_system_role = target.api.rules().has_system_role();
    let mut turns = Vec::with_capacity(stretch.messages.len());
    for message in &request.messages[stretch.messages.clone()] {
        let (mut results, mut parts) = (Few::new(), Few::new());
        match message.role {
            Role::Assistant => {
                let sent = message.content.iter().filter(|block| block.server_item().is_none() || sends_item(block));
                match turns.last_mut() {
                    _ if !sent.clone().any(says_something) => {}
                    Some(Turn::Assistant(blocks)) => blocks.extend(sent),
                    _ => turns.push(Turn::Assistant(sent.collect())),
                }
                continue;
            }
            Role::System => {
                let text = message.text();
                let leads = turns.is_empty() && super::system_prompt(request).is_none();
                if is_blank(&text) {
                    continue;
                } else if has_system_role && (leads || target.is_openai()) {
                    turns.push(Turn::System(text));
                    continue;
                }
                parts.push(Part::Text(format!("<system>\n{text}\n</system>").into()));
            }
            Role::User | Role::Tool => {
                parts = parts_of(target, &message.content);
                results.extend(message.content.iter().filter_map(|block| result_of(target, block)));
            }
        }
        if let Some(Turn::User { results: earlier_results, parts: earlier_parts }) = turns.last_mut() {
            earlier_results.append(&mut results);
            earlier_parts.append(&mut parts);
        } else {
            turns.push(Turn::User { results, parts });
        }
    }
    for turn in &mut turns {
        if let Turn::User { results, parts } = turn
            && results.is_empty()
            && parts.is_empty()
        {
            parts.push(Part::Text(EMPTY.into()));
        }
    }
    turns
}

/// Ends the history with the user's words for a forced `tool_choice`, if the model takes none.
pub fn force_in_words(target: Target, request: &ModelRequest, stretch: &Stretch, turns: &mut Vec<Turn>) {
    let Some(text) = super::forced_in_words(target, request).filter(|_| stretch.is_last) else { return };
    match turns.last_mut() {
        Some(Turn::User { parts, .. }) => parts.push(Part::Text(text.into())),
        _ => turns.push(Turn::User { results: Few::new(), parts: smallvec![Part::Text(text.into())] }),
    }
}

pub fn says_something(block: &ContentBlock) -> bool {
    match block {
        ContentBlock::Text { text, .. } => !is_blank(text),
        block => matches!(block, ContentBlock::ToolUse { .. }) || block.server_item().is_some(),
    }
}

fn is_blank(text: &str) -> bool {
    text.chars().all(char::is_whitespace)
}

fn result_of<'a>(target: Target, block: &'a ContentBlock) -> Option<ToolResult<'a>> {
    let ContentBlock::ToolResult { tool_use_id, content, is_error } = block else { return None };
    let (mut parts, is_error) = (parts_of(target, content), is_error.unwrap_or(false));
    if parts.is_empty() {
        parts.push(Part::Text(if is_error { "The tool failed." } else { EMPTY }.into()));
    }
    if is_error && !target.api.rules().has_error_flag() {
        mark_as_error(&mut parts);
    }
    Some(ToolResult { id: call_id(target, tool_use_id), parts, is_error })
}

/// On an API with no field for it, the text alone tells the model that a call failed.
fn mark_as_error(parts: &mut Few<Part>) {
    match parts.first_mut() {
        Some(Part::Text(text)) if text.starts_with(ERROR_MARK) => {}
        Some(Part::Text(text)) => *text = format!("{ERROR_MARK} {text}").into(),
        _ => parts.insert(0, Part::Text(ERROR_MARK.into())),
    }
}

fn parts_of<'a>(target: Target, blocks: &'a [ContentBlock]) -> Few<Part<'a>> {
    let part = |block: &'a ContentBlock| match block {
        ContentBlock::Text { text, .. } if !is_blank(text) => Some(Part::Text(text.into())),
        ContentBlock::Image(media) | ContentBlock::File(media) => Some(media::part(target, media)),
        _ => None,
    };
    blocks.iter().filter_map(part).collect()
}

/// Joins the text parts, with a blank line between them.
pub fn joined_text<'a>(parts: &'a [Part]) -> Cow<'a, str> {
    match parts {
        [Part::Text(text)] => Cow::Borrowed(text),
        _ => parts.iter().filter_map(Part::text).collect::<Vec<_>>().join("\n\n").into(),
    }
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub fn call_id<'a>(target: Target, id: &'a str) -> Cow<'a, str> {
    target.api.rules().call_id(target, id)
}

/// Gives the id if it `fits` the API's rule and is not blank, or else a digest of it.
pub fn id_or_digest(id: &str, fits: bool) -> Cow<'_, str> {
    if fits && !is_blank(id) { id.into() } else { format!("call_{}", fingerprint(id)).into() }
}

/// Gives a name that every API accepts, since a model may invent any. An offered tool's name stays as it is, or
/// the model would copy a name that no tool has.
pub fn call_name<'a>(request: &ModelRequest, name: &'a str) -> Cow<'a, str> {
    let is_plain = name.len() <= MAX_NAME_CHARS && name.chars().all(is_name_char);
    if name.is_empty() {
        "unnamed".into()
    } else if is_plain || request.tools.iter().any(|tool| tool.name == name) {
        name.into()
    } else {
        name.chars().take(MAX_NAME_CHARS).map(|c| if is_name_char(c) { c } else { '_' }).collect()
    }
}
