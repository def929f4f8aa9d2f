//! Writes a Responses request.

use crate::protocol::{ContentBlock, Dict, ErrorCode, ModelRequest, Result, ToolChoice};
use crate::provider::encode::history::{self, Few, Part, ToolResult, Turn};
use crate::provider::encode::media::{self, UrlOf};
use crate::provider::encode::prefix::Prefix;
use crate::provider::encode::writer::Writer;
use crate::provider::encode::{
    Encoded, enforced_output, merged_settings, reasoning_effort, schema, stop_sequences, system_prompt, tool_choice,
    write_tools,
};
use crate::provider::{Provenance, target::Target};
use serde_json::{Value, json};
use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

/// What the history so far holds of code that the server ran, and that called our tools.
#[derive(Default)]
struct Programs<'a> {
    ids: HashSet<&'a str>,
    /// The program that made each call, by the call's id. The call's result must name it too.
    callers: HashMap<Cow<'a, str>, &'a Value>,
}

pub fn encode(target: Target, request: &ModelRequest, prefix: &mut Prefix) -> Result<Encoded> {
    if stop_sequences(request).is_some() {
        let message = "The Responses API has no stop sequences. Remove `stop`, or use `api: 'chat'`.";
        return Err(ErrorCode::InvalidArgument.error(message));
    }
    let provenance = Provenance::of(target);
    let settings = settings(target, request);
    let mut out = Writer::sized_for(request, prefix);
    out.object();
    write_tools(&mut out, request, |out, tool| {
        out.typed("function").text("name", &tool.name).text("description", &tool.description);
        // If `strict` is left out, the server may make every optional parameter a required one.
        out.field("parameters", &tool.parameters);
        out.field("strict", false).end();
    });
    if !settings.contains_key("input") {
        let sends_item = |block: &ContentBlock| {
            provenance.models_own(block.provider_data()).is_some_and(|data| data["orphan"] != true)
        };
        let mut programs = Programs::default();
        out.key("input").open(b'[');
        history::write_turns(&mut out, target, request, prefix, &sends_item, |out, turn| match turn {
            Turn::System(text) => _ = out.typed("message").text("role", "system").text("content", text).end(),
            Turn::User { results, parts } => user(out, results, parts, &programs),
            Turn::Assistant(blocks) => assistant(out, target, &provenance, request, &blocks, &mut programs),
        });
        out.close(b']');
    }
    Ok(Encoded { body: out.finish(&settings), provenance })
}

fn settings(target: Target, request: &ModelRequest) -> Dict {
    let options = &request.options;
    let never_reasons = ["gpt-3", "gpt-4"].iter().any(|family| request.model.starts_with(family));
    let output = enforced_output(request, target.is_openai());
    let text = output.and_then(|output| schema::openai_format(output, target)).map(|mut format| {
        format.insert("type".to_owned(), "json_schema".into());
        json!({ "format": format })
    });
    let samples = target.takes_sampling(reasoning_effort(request));
    let ours = [
        ("model", json!(request.model)),
        ("instructions", json!(system_prompt(request))),
        ("stream", json!(true)),
        ("store", json!(false)),
        ("include", json!((!never_reasons).then_some(["reasoning.encrypted_content"]))),
        ("temperature", json!(options.temperature.filter(|_| samples))),
        ("top_p", json!(options.top_p.filter(|_| samples))),
        ("max_output_tokens", json!(options.max_tokens)),
        ("reasoning", json!(options.reasoning_effort.as_ref().map(|effort| json!({ "effort": effort })))),
        (
            "tool_choice",
            json!(tool_choice(target, request).map(|choice| match choice {
                ToolChoice::Named { name } => json!({ "type": "function", "name": name }),
                mode => json!(mode),
            })),
        ),
        ("text", json!(text)),
    ];
    merged_settings(ours, request)
}

fn user(out: &mut Writer, results: Few<ToolResult>, parts: Few<Part>, programs: &Programs) {
    for result in results {
        out.typed("function_call_output").optional("caller", programs.callers.get(&*result.id));
        content(out.text("call_id", &result.id), "output", result.parts);
    }
    if !parts.is_empty() {
        content(out.typed("message").text("role", "user"), "content", parts);
    }
}

/// Writes an item's last field, and ends the item.
fn content(out: &mut Writer, key: &str, parts: Few<Part>) {
    if parts.iter().all(|part| part.text().is_some()) {
        out.text(key, history::joined_text(&parts));
    } else {
        out.list(key, parts, part);
    }
    out.end();
}

fn part(out: &mut Writer, part: Part) {
    match part {
        Part::Text(text) => out.typed("input_text").text("text", text),
        Part::Image(media) => out.typed("input_image").field("image_url", UrlOf(media)).field("detail", "auto"),
        Part::File(media) if media.data.is_some() => {
            out.typed("input_file").field("filename", media::file_name(media)).field("file_data", UrlOf(media))
        }
        Part::File(media) => out.typed("input_file").field("file_url", &media.url),
    }
    .end();
}

fn assistant<'a>(
    out: &mut Writer,
    target: Target,
    provenance: &Provenance,
    request: &ModelRequest,
    blocks: &[&'a ContentBlock],
    programs: &mut Programs<'a>,
) {
    // A reasoning item is refused unless the item that it led to follows.
    let last_said = blocks.iter().rposition(|block| history::says_something(block)).unwrap_or(0);
    for &block in blocks.iter().take(last_said + 1) {
        let own = |key| provenance.models_own(block.provider_data()).and_then(|data| data.get(key));
        match block {
            ContentBlock::Thinking { text, .. } => {
                if let Some(Value::Object(item)) = own("server_item") {
                    programs.ids.extend(item.get("call_id").and_then(Value::as_str));
                    out.object();
                    // The server adds `created_by`, and does not take it back.
                    item.iter()
                        .filter(|(key, _)| *key != "created_by")
                        .for_each(|(key, value)| _ = out.field(key, value));
                    out.end();
                } else if let Some(item) = own("item") {
                    out.value(item);
                } else if let Some(id) = own("id").filter(|_| target.is_deepseek()) {
                    out.typed("reasoning").field("id", id).field("summary", json!([]));
                    out.field("content", json!([{ "type": "reasoning_text", "text": text }])).end();
                }
            }
            ContentBlock::Text { text, .. } if history::says_something(block) => {
                let phase = provenance.servers_own(block.provider_data()).and_then(|data| data.get("phase"));
                out.typed("message").text("role", "assistant").text("content", text).optional("phase", phase).end();
            }
            ContentBlock::ToolUse { id, name, input, .. } => {
                let id = history::call_id(target, id);
                let caller = own("caller")
                    .filter(|caller| caller["caller_id"].as_str().is_some_and(|id| programs.ids.contains(id)));
                out.typed("function_call").text("call_id", &id).optional("caller", caller);
                out.optional("namespace", own("namespace")).text("name", history::call_name(request, name));
                out.json_text("arguments", input).end();
                programs.callers.extend(caller.map(|caller| (id, caller)));
            }
            _ => {}
        }
    }
}
