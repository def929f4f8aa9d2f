//! From a request to the bytes of its body. The same request always gives the same bytes.

mod chat;
mod history;
mod messages;
mod messages_settings;
mod responses;
mod schema;
mod writer;

use super::{Api, Provenance, target::Target};
use crate::protocol::{ContentBlock, Dict, ModelRequest, Result, ToolChoice};
use serde_json::Value;

/// A request's body, and the tag for the thinking that answers it.
pub struct Encoded {
    pub body: Vec<u8>,
    pub provenance: Provenance,
}

pub fn encode(api: Api, host: &str, request: &ModelRequest) -> Result<Encoded> {
    let target = Target { api, host, model: &request.model };
    match api {
        Api::Chat => Ok(chat::encode(target, request)),
        Api::Messages => Ok(messages::encode(target, request)),
        Api::Responses => responses::encode(target, request),
    }
}

/// The size of a request's text, images and files.
pub fn content_bytes(request: &ModelRequest) -> usize {
    fn within(blocks: &[ContentBlock]) -> usize {
        let size = |block: &ContentBlock| match block {
            ContentBlock::Image(media) | ContentBlock::File(media) => media.data.as_ref().map_or(0, String::len),
            ContentBlock::Text { text } => text.len(),
            ContentBlock::ToolResult { content, .. } => within(content),
            _ => 0,
        };
        blocks.iter().map(size).sum()
    }
    request.messages.iter().map(|message| within(&message.content)).sum()
}

/// The small fields of a body: ours that are not null, with `extraBody` laid over them.
fn settings(ours: impl IntoIterator<Item = (&'static str, Value)>, request: &ModelRequest) -> Dict {
    let given = ours.into_iter().filter(|(_, value)| !value.is_null());
    let mut settings: Dict = given.map(|(key, value)| (key.to_owned(), value)).collect();
    for (key, value) in request.options.extra_body.iter().flatten() {
        match (settings.get_mut(key), value) {
            (Some(_), Value::Null) => drop(settings.shift_remove(key)),
            // An object with a `type` is one choice among several, and would not mix with another.
            (Some(Value::Object(ours)), Value::Object(more)) if !more.contains_key("type") => ours.extend(more.clone()),
            _ => drop(settings.insert(key.clone(), value.clone())),
        }
    }
    settings
}

fn system_prompt(request: &ModelRequest) -> Option<&str> {
    request.system.as_deref().filter(|system| !system.trim().is_empty())
}

/// Servers refuse a choice when there are no tools.
fn tool_choice(request: &ModelRequest) -> Option<&ToolChoice> {
    request.options.tool_choice.as_ref().filter(|_| !request.tools.is_empty())
}

fn stop_sequences(request: &ModelRequest) -> Option<&Vec<String>> {
    request.options.stop.as_ref().filter(|stop| !stop.is_empty())
}

/// The schema to enforce. Most servers enforce one with a grammar that would shut out tool calls.
fn enforced_output(request: &ModelRequest, goes_with_tools: bool) -> Option<&Dict> {
    request.output.as_ref().filter(|_| goes_with_tools || request.tools.is_empty())
}
