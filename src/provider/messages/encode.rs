//! Writes the tools, system prompt and history of a Messages request.

use super::{server_state::ServerState, settings::settings};
use crate::protocol::{ContentBlock, Media, ModelRequest};
use crate::provider::encode::history::{self, Few, Part, ToolResult, Turn};
use crate::provider::encode::prefix::{Prefix, Stretch};
use crate::provider::encode::{Encoded, extra, forced_in_words, system_prompt, write_tools, writer::Writer};
use crate::provider::{Provenance, provenance::short_hex, target::Target};
use ring::digest::{Context, SHA256};
use serde_json::json;
use smallvec::smallvec;

/// A body being written, with a running digest of what the API binds thinking to: all of it but the cache markers.
struct Prompt<'a> {
    out: Writer,
    target: Target<'a>,
    digest: Context,
    digested: usize,
    provenance: Provenance,
    server: ServerState<'a>,
    marks_cache: bool,
}

pub fn encode(target: Target, request: &ModelRequest, prefix: &mut Prefix) -> Encoded {
    let extra = |key| extra(request, key);
    let mut prompt = Prompt {
        out: Writer::sized_for(request, prefix),
        target,
        digest: Context::new(&SHA256),
        digested: 0,
        provenance: Provenance::of(target),
        server: ServerState::of(Provenance::of(target), request),
        marks_cache: extra("cache_control").is_none() && !request.skips_cache,
    };
    prompt.digest.update(json!([extra("tools"), extra("system")]).to_string().as_bytes());
    prompt.out.object();

    let system = system_prompt(request).filter(|_| extra("system").is_none());
    prompt.tools(request, system.is_none());
    if let Some(system) = system {
        prompt.out.key("system").open(b'[').typed("text").text("text", system).end();
        prompt.mark_cache();
        prompt.out.close(b']');
    }
    let turn_may_think = extra("messages").is_some() || prompt.messages(request, prefix);
    let body = prompt.out.finish(&settings(target, request, turn_may_think, prompt.server.container));
    Encoded { body, provenance: prompt.provenance }
}

impl Prompt<'_> {
    fn digest_written(&mut self) {
        self.digest.update(self.out.bytes.get(self.digested..).unwrap_or_default());
        self.digested = self.out.bytes.len();
    }

    /// Makes what is written so far the prefix that thinking must be bound to.
    fn bind(&mut self) {
        self.digest_written();
        self.provenance.prefix = Some(short_hex(self.digest.clone().finish()));
    }

    /// Puts a cache breakpoint on the object just written.
    fn mark_cache(&mut self) {
        if self.marks_cache {
            self.digest_written();
            self.out.bytes.pop();
            self.out.key("cache_control").typed("ephemeral").end().end();
            self.digested = self.out.bytes.len();
        }
    }

    fn tools(&mut self, request: &ModelRequest, marks_cache: bool) {
        let has_tools = write_tools(&mut self.out, request, |out, tool| {
            out.object().text("name", &tool.name).text("description", &tool.description);
            out.field("input_schema", &tool.parameters).end();
        });
        // A tool in the vendor's own JSON may have a marker already, or be of a kind that takes none.
        if has_tools && marks_cache && extra(request, "tools").is_none() {
            self.out.bytes.pop();
            self.mark_cache();
            self.out.close(b']');
        }
    }

    /// Says whether the model's turn is new, or else began with thinking that was kept.
    fn messages(&mut self, request: &ModelRequest, prefix: &mut Prefix) -> bool {
        let mut began_with_thinking = prefix.began_with_thinking;
        self.out.key("messages").open(b'[');
        for stretch in prefix.write(&mut self.out, request) {
            began_with_thinking = self.stretch(request, &stretch, began_with_thinking);
            if !stretch.is_last {
                prefix.began_with_thinking = began_with_thinking;
            }
            prefix.take_in(&self.out, request, stretch);
        }
        self.out.close(b']');
        began_with_thinking.unwrap_or(true)
    }

    /// Gives `began_with_thinking` as it is after these messages.
    fn stretch(
        &mut self,
        request: &ModelRequest,
        stretch: &Stretch,
        mut began_with_thinking: Option<bool>,
    ) -> Option<bool> {
        let mut turns = history::turns(self.target, request, stretch, &|block| self.server.sends(block));
        // A history must start with the user, and newer models refuse one that ends with their own words
        // unless they paused there.
        let filler = |text: &'static str| Turn::User { results: Few::new(), parts: smallvec![Part::Text(text.into())] };
        if stretch.messages.start == 0 && !matches!(turns.first(), Some(Turn::User { .. })) {
            turns.insert(0, filler("Begin."));
        }
        let resumes = self.server.is_paused && matches!(turns.last(), Some(Turn::Assistant(_)));
        if !resumes && !matches!(turns.last(), Some(Turn::User { .. })) {
            turns.push(filler("Continue."));
        }

        for (turns_left, turn) in (0..turns.len()).rev().zip(turns) {
            let turns_left = if stretch.is_last { turns_left } else { usize::MAX };
            match turn {
                Turn::User { results, parts } => {
                    began_with_thinking = began_with_thinking.filter(|_| !results.is_empty());
                    self.out.object().text("role", "user").key("content").open(b'[');
                    let mut attachments = Few::new();
                    results.into_iter().for_each(|result| tool_result(&mut self.out, result, &mut attachments));
                    attachments.into_iter().chain(parts).for_each(|each| part(&mut self.out, each));
                    // The last turn writes the cache, and the user's turn before it reads what the last request wrote.
                    if turns_left <= 2 + usize::from(resumes) {
                        self.mark_cache();
                    }
                    if let Some(words) = forced_in_words(self.target, request).filter(|_| turns_left == 0) {
                        part(&mut self.out, Part::Text(words.into()));
                    }
                    self.out.close(b']').end();
                }
                Turn::Assistant(blocks) => {
                    // A resumed reply joins the paused one in a single message, so both have the same prefix.
                    if turns_left == 0 || blocks.iter().any(|block| matches!(block, ContentBlock::Thinking { .. })) {
                        self.bind();
                    }
                    let thought = self.assistant(request, &blocks);
                    began_with_thinking.get_or_insert(thought);
                }
                Turn::System(_) => {}
            }
        }
        if stretch.is_last && !resumes {
            self.bind();
        }
        began_with_thinking
    }

    /// Says whether any thinking was kept.
    fn assistant(&mut self, request: &ModelRequest, blocks: &[&ContentBlock]) -> bool {
        let mut thought = false;
        let last_said = blocks.iter().rposition(|block| history::says_something(block)).unwrap_or(0);
        self.out.object().text("role", "assistant");
        // A message may not end in thinking.
        self.out.list("content", blocks.iter().take(last_said + 1), |out, block| match block {
            ContentBlock::Thinking { .. } if block.server_item().is_some() => _ = out.value(block.server_item()),
            ContentBlock::Thinking { text, .. } => {
                let Some(data) = self.provenance.prefixes_own(block.provider_data()) else { return };
                match (data["signature"].as_str(), data["redacted"].as_str()) {
                    (Some(signature), _) => out.typed("thinking").text("thinking", text).text("signature", signature),
                    (_, Some(data)) => out.typed("redacted_thinking").field("data", data),
                    _ => return,
                }
                .end();
                thought = true;
            }
            ContentBlock::Text { text, .. } if history::says_something(block) => {
                let citations =
                    self.provenance.models_own(block.provider_data()).and_then(|data| data.get("citations"));
                out.typed("text").text("text", text).optional("citations", citations).end();
            }
            ContentBlock::ToolUse { id, name, input, .. } => {
                out.typed("tool_use").text("id", history::call_id(self.target, id));
                out.text("name", history::call_name(request, name)).field("input", input);
                out.optional("caller", self.server.caller_of(block)).end();
            }
            _ => {}
        });
        self.out.end();
        thought
    }
}

fn tool_result<'a>(out: &mut Writer, mut result: ToolResult<'a>, user_parts: &mut Few<Part<'a>>) {
    // The API takes only text in a failed result.
    if result.is_error {
        result.move_attachments(user_parts);
    }
    let ToolResult { id, parts, is_error } = result;
    out.typed("tool_result").text("tool_use_id", id).optional("is_error", is_error.then_some(true));
    out.list("content", parts, part);
    out.end();
}

fn part(out: &mut Writer, part: Part) {
    match part {
        Part::Text(text) => out.typed("text").text("text", text),
        Part::Image(media) => source(out.typed("image"), media),
        Part::File(media) => source(out.typed("document"), media).optional("title", media.name.as_ref()),
    }
    .end();
}

fn source<'w>(out: &'w mut Writer, media: &Media) -> &'w mut Writer {
    match &media.data {
        Some(data) => out.key("source").typed("base64").field("media_type", media.essence()).field("data", data),
        None => out.key("source").typed("url").field("url", &media.url),
    }
    .end()
}
