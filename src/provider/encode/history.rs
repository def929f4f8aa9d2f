//! A session's messages as turns that any server accepts, whichever provider they came from.

use crate::{
    protocol::{ContentBlock, Media, ModelRequest, Role},
    provider::{Api, provenance::fingerprint, target::Target},
};
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use std::borrow::Cow;

const MAX_NAME_CHARS: usize = 64;
/// Stands for blank content, which some servers refuse.
const EMPTY: &str = "(empty)";
const ERROR_MARK: &str = "Error:";
const PDF: &str = "application/pdf";

pub enum Turn<'a> {
    /// Only where the server takes one in mid-history.
    System(String),
    /// All that lies between two of the model's turns.
    User { results: Vec<ToolResult<'a>>, parts: Vec<Part<'a>> },
    /// Has some text or a call.
    Assistant(Vec<&'a ContentBlock>),
}

pub struct ToolResult<'a> {
    pub id: Cow<'a, str>,
    pub parts: Vec<Part<'a>>,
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

/// Neighbours from one side are merged, since many chat templates insist that the sides alternate.
pub fn turns<'a>(target: Target, request: &'a ModelRequest) -> Vec<Turn<'a>> {
    let takes_system = target.api != Api::Messages && target.is_openai();
    let mut turns = Vec::with_capacity(request.messages.len());
    for message in &request.messages {
        let (mut results, mut parts) = (Vec::new(), Vec::new());
        match message.role {
            Role::Assistant => {
                match turns.last_mut() {
                    _ if !message.content.iter().any(says_something) => {}
                    Some(Turn::Assistant(blocks)) => blocks.extend(&message.content),
                    _ => turns.push(Turn::Assistant(message.content.iter().collect())),
                }
                continue;
            }
            Role::System => {
                let text = message.text();
                let leads = target.api != Api::Messages && turns.is_empty() && super::system_prompt(request).is_none();
                if text.trim().is_empty() {
                    continue;
                } else if takes_system || leads {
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

pub fn says_something(block: &ContentBlock) -> bool {
    match block {
        ContentBlock::Text { text } => !text.trim().is_empty(),
        block => matches!(block, ContentBlock::ToolUse { .. }),
    }
}

fn result_of<'a>(target: Target, block: &'a ContentBlock) -> Option<ToolResult<'a>> {
    let ContentBlock::ToolResult { tool_use_id, content, is_error } = block else { return None };
    let (mut parts, is_error) = (parts_of(target, content), is_error.unwrap_or(false));
    if parts.is_empty() {
        parts.push(Part::Text(if is_error { "The tool failed." } else { EMPTY }.into()));
    }
    if is_error && target.api != Api::Messages {
        mark_as_error(&mut parts);
    }
    Some(ToolResult { id: call_id(target, tool_use_id), parts, is_error })
}

/// Only Messages has a field for it. Elsewhere the text alone tells the model that a call failed.
fn mark_as_error(parts: &mut Vec<Part>) {
    match parts.first_mut() {
        Some(Part::Text(text)) if text.starts_with(ERROR_MARK) => {}
        Some(Part::Text(text)) => *text = format!("{ERROR_MARK} {text}").into(),
        _ => parts.insert(0, Part::Text(ERROR_MARK.into())),
    }
}

fn parts_of<'a>(target: Target, blocks: &'a [ContentBlock]) -> Vec<Part<'a>> {
    let part = |block: &'a ContentBlock| match block {
        ContentBlock::Text { text } if !text.trim().is_empty() => Some(Part::Text(text.into())),
        ContentBlock::Image(media) | ContentBlock::File(media) => Some(media_part(target, media)),
        _ => None,
    };
    blocks.iter().filter_map(part).collect()
}

/// What the API cannot take becomes a note to the model: it stays in the history, and would fail every later call.
fn media_part<'a>(target: Target, media: &'a Media) -> Part<'a> {
    let mime = essence(media);
    let name = media.name.as_deref().unwrap_or("attachment");
    if let Some(text) = as_text(mime, media) {
        return Part::Text(format!("<file name={name:?} type={mime:?}>\n{text}\n</file>").into());
    }
    let is_image = matches!(mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp");
    let is_file = match target.api {
        Api::Chat => media.data.is_some() && (mime == PDF || audio_format(media).is_some()),
        Api::Messages => mime == PDF,
        Api::Responses => mime == PDF || mime.starts_with("text/") || mime.contains("officedocument"),
    };
    match (&media.data, &media.url) {
        (Some(_), _) | (_, Some(_)) if is_image => Part::Image(media),
        (Some(_), _) | (_, Some(_)) if is_file => Part::File(media),
        (_, url) => {
            let place = url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
            Part::Text(format!("[The file {name:?} ({mime}){place} is left out: this API cannot take it.]").into())
        }
    }
}

/// The MIME type without its parameters.
pub fn essence(media: &Media) -> &str {
    match media.mime.split(';').next().unwrap_or_default().trim() {
        "image/jpg" => "image/jpeg",
        mime => mime,
    }
}

fn as_text(mime: &str, media: &Media) -> Option<String> {
    let is_text = mime.starts_with("text/")
        || matches!(
            mime.rsplit(['/', '+', '-']).next(),
            Some("json" | "ndjson" | "xml" | "yaml" | "toml" | "javascript")
        );
    let bytes = STANDARD_PAD_INDIFFERENT.decode(media.data.as_ref().filter(|_| is_text)?).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn audio_format(media: &Media) -> Option<&'static str> {
    match essence(media) {
        "audio/wav" | "audio/x-wav" => Some("wav"),
        "audio/mpeg" | "audio/mp3" => Some("mp3"),
        _ => None,
    }
}

/// OpenAI tells a file's type by its name.
pub fn file_name(media: &Media) -> &str {
    media.name.as_deref().unwrap_or(if essence(media) == PDF { "attachment.pdf" } else { "attachment" })
}

/// The text parts as one, with a blank line between them.
pub fn joined_text<'a>(parts: &'a [Part]) -> Cow<'a, str> {
    match parts {
        [Part::Text(text)] => Cow::Borrowed(text),
        _ => parts.iter().filter_map(Part::text).collect::<Vec<_>>().join("\n\n").into(),
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// The id itself if the target accepts it, or else one that depends on it alone.
pub fn call_id<'a>(target: Target, id: &'a str) -> Cow<'a, str> {
    let is_mistral = target.api == Api::Chat && target.is_under("mistral.ai");
    let fits = match target.api {
        Api::Messages => id.chars().all(is_name_char),
        Api::Responses => id.len() <= 64,
        Api::Chat if is_mistral => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        Api::Chat => id.len() <= 40 || !target.is_openai(),
    };
    match (fits && !id.trim().is_empty(), is_mistral) {
        (true, _) => id.into(),
        (false, true) => fingerprint(id).chars().take(9).collect(),
        (false, false) => format!("call_{}", fingerprint(id)).into(),
    }
}

/// A name that every API accepts, since a model may invent any.
pub fn call_name(name: &str) -> Cow<'_, str> {
    if name.is_empty() {
        "unnamed".into()
    } else if name.len() <= MAX_NAME_CHARS && name.chars().all(is_name_char) {
        name.into()
    } else {
        name.chars().take(MAX_NAME_CHARS).map(|c| if is_name_char(c) { c } else { '_' }).collect()
    }
}
