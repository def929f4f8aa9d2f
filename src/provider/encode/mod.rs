//! What the APIs' encoders share.

pub mod history;
pub mod media;
pub mod prefix;
pub mod schema;
pub mod writer;

use super::{Api, Provenance, target::Target};
use crate::protocol::{Dict, ModelRequest, Result, ToolChoice, ToolSpec, content_size};
use prefix::Prefix;
use serde_json::Value;
use writer::Writer;

/// The first version of Claude that refuses a forced `tool_choice`.
const REFUSES_FORCED_TOOLS: Option<(u8, u8)> = Some((5, 1));

/// A request's body, and the tag for what the server wants back from its reply.
pub struct Encoded {
    pub body: Vec<u8>,
    pub provenance: Provenance,
}

pub fn encode(api: Api, host: &str, request: &ModelRequest, prefix: &mut Prefix) -> Result<Encoded> {
    api.rules().encode(Target { api, host, model: &request.model }, request, prefix)
}

/// Gives the size of a request's text, images and files.
pub fn content_bytes(request: &ModelRequest, prefix: &Prefix) -> usize {
    let rest = request.messages.iter().skip(prefix.message_count());
    prefix.json_bytes() + rest.map(|message| content_size(&message.content)).sum::<usize>()
}

/// Gives the small fields of a body: ours that are not null, merged with `extraBody`.
pub fn merged_settings(ours: impl IntoIterator<Item = (&'static str, Value)>, request: &ModelRequest) -> Dict {
    let given = ours.into_iter().filter(|(_, value)| !value.is_null());
    let mut settings: Dict = given.map(|(key, value)| (key.to_owned(), value)).collect();
    for (key, value) in request.options.extra_body.iter().flatten() {
        match (settings.get_mut(key), value) {
            // `write_tools` has sent these beside the agent's.
            (_, Value::Array(_)) if key == "tools" => {}
            (Some(_), Value::Null) => drop(settings.shift_remove(key)),
            // An object with a `type` is one choice among several, and would not mix with another.
            (Some(Value::Object(ours)), Value::Object(more)) if !more.contains_key("type") => ours.extend(more.clone()),
            _ => drop(settings.insert(key.clone(), value.clone())),
        }
    }
    settings
}

pub fn system_prompt(request: &ModelRequest) -> Option<&str> {
    request.system.as_deref().filter(|system| !system.trim().is_empty())
}

/// Gives a field of `extraBody`.
pub fn extra<'a>(request: &'a ModelRequest, key: &str) -> Option<&'a Value> {
    request.options.extra_body.as_ref()?.get(key)
}

/// Gives the tools that come in the vendor's own JSON. `serverTools` arrive here as `extraBody.tools`.
pub fn server_tools(request: &ModelRequest) -> &[Value] {
    extra(request, "tools").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Writes the one list of the agent's tools and the server's, and says whether there is one. A tool in the vendor's
/// JSON takes the place of an agent's tool with its name.
pub fn write_tools(out: &mut Writer, request: &ModelRequest, mut write: impl FnMut(&mut Writer, &ToolSpec)) -> bool {
    let given = server_tools(request);
    if extra(request, "tools").is_some_and(|tools| !tools.is_array()) || request.tools.len() + given.len() == 0 {
        return false;
    }
    let is_given = |name: &str| given.iter().any(|tool| tool["name"] == name || tool["function"]["name"] == name);
    out.key("tools").open(b'[');
    request.tools.iter().filter(|tool| !is_given(&tool.name)).for_each(|tool| write(out, tool));
    given.iter().for_each(|tool| _ = out.value(tool));
    out.close(b']');
    true
}

/// Gives the choice to send. Servers refuse one when there are no tools.
pub fn tool_choice<'a>(target: Target, request: &'a ModelRequest) -> Option<&'a ToolChoice> {
    let has_tools = !request.tools.is_empty() || !server_tools(request).is_empty();
    request.options.tool_choice.as_ref().filter(|_| has_tools && forced_in_words(target, request).is_none())
}

/// Gives the words that stand in for a forced `tool_choice` on models that refuse one.
pub fn forced_in_words(target: Target, request: &ModelRequest) -> Option<String> {
    let is_thinking_off = extra(request, "thinking").is_some_and(|thinking| thinking["type"] == "disabled");
    let refuses = (target.is_deepseek() && target.model != "deepseek-chat" && !is_thinking_off)
        || (target.api == Api::Messages && target.claude_version() >= REFUSES_FORCED_TOOLS);
    match request.options.tool_choice.as_ref().filter(|_| refuses && !request.tools.is_empty())? {
        ToolChoice::Required => Some("Reply by calling one of the tools.".to_owned()),
        ToolChoice::Named { name } => Some(format!("Reply by calling the tool {name}.")),
        ToolChoice::Auto | ToolChoice::None => None,
    }
}

/// Gives the effort that the server will see, which `extraBody` may have set.
pub fn reasoning_effort(request: &ModelRequest) -> Option<&str> {
    let given = extra(request, "reasoning_effort").or_else(|| extra(request, "reasoning")?.get("effort"));
    given.map_or(request.options.reasoning_effort.as_deref(), Value::as_str)
}

pub fn stop_sequences(request: &ModelRequest) -> Option<&Vec<String>> {
    request.options.stop.as_ref().filter(|stop| !stop.is_empty())
}

/// Gives the schema to enforce. Most servers enforce one with a grammar that would shut out tool calls.
pub fn enforced_output(request: &ModelRequest, goes_with_tools: bool) -> Option<&Dict> {
    request.output.as_ref().filter(|_| goes_with_tools || request.tools.is_empty())
}
