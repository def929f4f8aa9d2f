//! Writes a Chat Completions request.

use crate::protocol::{ContentBlock, Dict, Media, ModelRequest, ToolChoice};
use crate::provider::decode::think_tag;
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
use std::borrow::Cow;

pub fn encode(target: Target, request: &ModelRequest, prefix: &mut Prefix) -> Encoded {
    let provenance = Provenance::of(target);
    let settings = settings(target, request);
    let mut out = Writer::sized_for(request, prefix);
    out.object();
    write_tools(&mut out, request, |out, tool| {
        out.typed("function").key("function").object();
        out.text("name", &tool.name).text("description", &tool.description);
        out.field("parameters", &tool.parameters).end().end();
    });
    if !settings.contains_key("messages") {
        let system = |out: &mut Writer, text: &str| _ = out.object().text("role", "system").text("content", text).end();
        let sends_item = |block: &ContentBlock| provenance.models_own(block.provider_data()).is_some();
        out.key("messages").open(b'[');
        system_prompt(request).into_iter().for_each(|text| system(&mut out, text));
        history::write_turns(&mut out, target, request, prefix, &sends_item, |out, turn| match turn {
            Turn::System(text) => system(out, &text),
            Turn::User { results, parts } => user(out, target, results, parts),
            Turn::Assistant(blocks) => assistant(out, target, &provenance, request, &blocks),
        });
        out.close(b']');
    }
    Encoded { body: out.finish(&settings), provenance }
}

fn settings(target: Target, request: &ModelRequest) -> Dict {
    let options = &request.options;
    // OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
    let max_tokens = if target.is_openai() { "max_completion_tokens" } else { "max_tokens" };
    let samples = target.takes_sampling(reasoning_effort(request));
    // Claude caches nothing unless it is asked to.
    let asks_for_cache = !request.skips_cache && target.is_under("openrouter.ai") && target.claude_version().is_some();
    let ours = [
        ("model", json!(request.model)),
        ("stream", json!(true)),
        ("stream_options", json!({ "include_usage": true })),
        ("temperature", json!(options.temperature.filter(|_| samples))),
        ("top_p", json!(options.top_p.filter(|_| samples))),
        (max_tokens, json!(options.max_tokens)),
        ("stop", json!(stop_sequences(request))),
        ("reasoning_effort", json!(options.reasoning_effort)),
        (
            "tool_choice",
            json!(tool_choice(target, request).map(|choice| match choice {
                ToolChoice::Named { name } => json!({ "type": "function", "function": { "name": name } }),
                mode => json!(mode),
            })),
        ),
        ("response_format", json!(response_format(target, request))),
        ("cache_control", json!(asks_for_cache.then(|| json!({ "type": "ephemeral" })))),
    ];
    merged_settings(ours, request)
}

fn response_format(target: Target, request: &ModelRequest) -> Option<Value> {
    let output = enforced_output(request, target.is_openai())?;
    if target.is_under("deepseek.com") {
        // DeepSeek has only JSON mode, which it refuses unless the prompt says the word.
        let is_asked = system_prompt(request).is_some_and(|system| system.to_lowercase().contains("json"));
        return (is_asked && schema::is_plain_object(output)).then(|| json!({ "type": "json_object" }));
    }
    Some(json!({ "type": "json_schema", "json_schema": schema::openai_format(output, target)? }))
}

/// A tool message takes only text, so a result's images and files open the user message after it.
fn user<'a>(out: &mut Writer, target: Target, results: Few<ToolResult<'a>>, own_parts: Few<Part<'a>>) {
    let follows_results = !results.is_empty();
    let mut parts = Few::new();
    for mut result in results {
        result.move_attachments(&mut parts);
        let text = history::joined_text(&result.parts);
        out.object().text("role", "tool").text("tool_call_id", &result.id).text("content", text).end();
    }
    parts.extend(own_parts);
    if parts.is_empty() {
        return;
    }
    // Mistral refuses a user message directly after a tool's.
    if follows_results && target.is_under("mistral.ai") {
        out.object().text("role", "assistant").field("content", "Noted.").end();
    }
    out.object().text("role", "user");
    if parts.iter().all(|part| part.text().is_some()) {
        out.text("content", history::joined_text(&parts));
    } else {
        out.list("content", parts, part);
    }
    out.end();
}

fn part(out: &mut Writer, part: Part) {
    match part {
        Part::Text(text) => out.typed("text").text("text", text),
        Part::Image(media) => out.typed("image_url").key("image_url").object().field("url", UrlOf(media)).end(),
        Part::File(media) => match audio_format(media) {
            Some(format) => {
                out.typed("input_audio").key("input_audio").object();
                out.field("data", &media.data).field("format", format).end()
            }
            None => {
                out.typed("file").key("file").object();
                out.field("filename", media::file_name(media)).field("file_data", UrlOf(media)).end()
            }
        },
    }
    .end();
}

pub fn audio_format(media: &Media) -> Option<&'static str> {
    match media.essence() {
        "audio/wav" | "audio/x-wav" => Some("wav"),
        "audio/mpeg" | "audio/mp3" => Some("mp3"),
        _ => None,
    }
}

fn assistant(
    out: &mut Writer,
    target: Target,
    provenance: &Provenance,
    request: &ModelRequest,
    blocks: &[&ContentBlock],
) {
    let (mut text, mut parts, mut calls, mut details) = (Cow::Borrowed(""), Vec::new(), Few::new(), Vec::new());
    let (mut thinking, mut in_tags): (Option<(&str, String)>, _) = (None, None);
    for block in blocks {
        let data = block.provider_data();
        match block {
            ContentBlock::Text { text: more, .. } => text += more.as_str(),
            ContentBlock::ToolUse { id, name, input, .. } => calls.push((id, name, input, data)),
            ContentBlock::Thinking { text, .. } => {
                match provenance.servers_own(data).and_then(|data| data["field"].as_str()) {
                    Some(field @ ("reasoning_content" | "reasoning")) => {
                        thinking.get_or_insert((field, String::new())).1.push_str(text);
                    }
                    Some("content") => {
                        parts.push(json!({ "type": "thinking", "thinking": [{ "type": "text", "text": text }] }))
                    }
                    Some("<think>") => in_tags = Some(text),
                    _ => parts.extend(block.server_item().cloned()),
                }
                details.extend(
                    provenance.models_own(data).and_then(|data| data["details"].as_array()).into_iter().flatten(),
                );
            }
            _ => {}
        }
    }

    let text = in_tags.map(|thinking| think_tag::rejoin(thinking, &text).into()).unwrap_or(text);
    out.object().text("role", "assistant");
    if !parts.is_empty() {
        parts.extend((!text.is_empty()).then(|| json!({ "type": "text", "text": text })));
        out.field("content", parts);
    } else if text.is_empty() {
        out.field("content", Value::Null);
    } else {
        out.text("content", text);
    }
    // DeepSeek wants the field even on calls that another model made.
    let blank = (target.is_under("deepseek.com") && !calls.is_empty()).then(|| ("reasoning_content", String::new()));
    if let Some((field, text)) = thinking.or(blank) {
        out.field(field, text);
    }
    out.optional("reasoning_details", Some(details).filter(|details| !details.is_empty()));
    if !calls.is_empty() {
        out.list("tool_calls", calls.into_iter().enumerate(), |out, (at, (id, name, input, provider_data))| {
            out.object().text("id", history::call_id(target, id)).text("type", "function");
            out.key("function").object().text("name", history::call_name(request, name));
            out.json_text("arguments", input).end();
            match provenance.models_own(provider_data).and_then(|data| data.get("extra_content")) {
                Some(extra_content) => out.field("extra_content", extra_content),
                None => out.optional("extra_content", unsigned_call(target).filter(|_| at == 0)),
            }
            .end();
        });
    }
    out.end();
}

/// Gemini wants a signature on a turn's first call, and takes this one for calls that it did not make.
fn unsigned_call(target: Target) -> Option<Value> {
    (target.is_under("googleapis.com") && target.model.contains("gemini"))
        .then(|| json!({ "google": { "thought_signature": "skip_thought_signature_validator" } }))
}
