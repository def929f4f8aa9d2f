//! A reply while it is being received, in no API's own terms. Every limit on its size is applied here.

use crate::{
    protocol::{ContentBlock, Delta, Dict, Ending, ErrorCode, Reply, Result, TokenUsage, limits, parse_shallow},
    provider::{
        Failure, Provenance,
        json::{Field, fields},
    },
};
use serde_json::Value;
use std::mem::take;

/// What a block costs before it holds anything, so that endless empty ones reach the limit too.
const BLOCK_BYTES: usize = 256;
/// Leaves room for the tag and the record that wrap a server's opaque data.
const OPAQUE_LEVELS: usize = limits::NESTING.max / 2;
const CUT: &str = "The reply reached its output limit before this call's arguments were complete, so the tool \
                   did not run. Call it again, with shorter arguments or fewer calls at once.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Thinking,
    Text,
    /// Holds its place among the reply's calls.
    Call(usize),
}

pub struct Block {
    pub kind: Kind,
    /// The text, the thinking or the arguments.
    pub text: String,
    pub id: String,
    pub name: String,
    /// What the server wants back with this block.
    pub opaque: Option<Value>,
}

/// The last number that the server gave for each count.
#[derive(Default, PartialEq)]
struct Counts {
    prompt: Option<u64>,
    completion: Option<u64>,
    total: Option<u64>,
    cached: Option<u64>,
    cache_write: Option<u64>,
    reasoning: Option<u64>,
}

fields! {
    Usage {
        prompt_tokens, completion_tokens, total_tokens, prompt_tokens_details, completion_tokens_details,
        input_tokens, output_tokens, input_tokens_details, output_tokens_details,
        cache_read_input_tokens, cache_creation_input_tokens, prompt_cache_hit_tokens,
    }
    UsageDetails { cached_tokens, cache_write_tokens, reasoning_tokens, thinking_tokens }
}

#[derive(Default)]
pub struct Draft {
    pub blocks: Vec<Block>,
    pub deltas: Vec<Delta>,
    /// Nothing that follows is read.
    pub closed: bool,
    /// The model declined in words, so the reply is filtered however it ends.
    pub refused: bool,
    /// The prompt's count leaves out cache reads and writes.
    pub counts_cache_apart: bool,
    ending: Option<(Ending, String)>,
    model: Option<String>,
    counts: Counts,
    calls: usize,
    size: usize,
}

impl Draft {
    /// Counts bytes that are kept against the limit.
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.size = self.size.saturating_add(bytes);
        limits::REPLY.check("The model's reply", self.size)
    }

    /// Adds a block, and gives its place.
    pub fn open(&mut self, kind: Kind) -> Result<usize> {
        self.charge(BLOCK_BYTES)?;
        self.blocks.push(Block { kind, text: String::new(), id: String::new(), name: String::new(), opaque: None });
        Ok(self.blocks.len() - 1)
    }

    /// Opens a block unless `place` already holds one.
    pub fn open_once(&mut self, place: &mut Option<usize>, kind: Kind) -> Result<usize> {
        let at = place.map_or_else(|| self.open(kind), Ok)?;
        Ok(*place.insert(at))
    }

    pub fn open_call(&mut self) -> Result<usize> {
        self.calls += 1;
        limits::CALLS_PER_REPLY.check("The model's reply", self.calls)?;
        self.open(Kind::Call(self.calls - 1))
    }

    /// Sets a call's id and name, where they are not blank. The first name is announced.
    pub fn label(&mut self, at: usize, id: &str, name: &str) -> Result<()> {
        let Some(block @ &mut Block { kind: Kind::Call(index), .. }) = self.blocks.get_mut(at) else { return Ok(()) };
        if !name.trim().is_empty() {
            let was_nameless = block.name.is_empty();
            block.name = clipped(name);
            if was_nameless {
                self.deltas.push(Delta::ToolCallDelta { index, name: block.name.clone(), data: String::new() });
            }
        }
        if id.trim().is_empty() || block.id == id {
            return Ok(());
        }
        id.clone_into(&mut block.id);
        self.charge(id.len())
    }

    /// Adds to a block, and announces it.
    pub fn append(&mut self, at: usize, text: &str) -> Result<()> {
        self.charge(text.len())?;
        let Some(block) = self.blocks.get_mut(at).filter(|_| !text.is_empty()) else { return Ok(()) };
        let data = text.to_owned();
        self.deltas.push(match block.kind {
            Kind::Text => Delta::Token { data },
            Kind::Thinking => Delta::Thinking { data },
            Kind::Call(index) => {
                limits::TOOL_ARGUMENTS.check("A tool call in the model's reply", block.text.len() + text.len())?;
                Delta::ToolCallDelta { index, name: block.name.clone(), data }
            }
        });
        block.text.push_str(text);
        Ok(())
    }

    /// Adds to the block at `place`, which its first text opens.
    pub fn append_to(&mut self, place: &mut Option<usize>, kind: Kind, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let at = self.open_once(place, kind)?;
        self.append(at, text)
    }

    /// Parses data that is to be stored and sent back.
    pub fn opaque(&mut self, field: Field) -> Result<Value> {
        // A parsed value is far larger than its text, and each comma may stand for one more.
        let values = field.raw().bytes().filter(|byte| *byte == b',').count();
        self.charge(field.raw().len().saturating_add(values.saturating_mul(size_of::<Value>())))?;
        parse_shallow(field.raw(), OPAQUE_LEVELS).map_err(|error| {
            ErrorCode::LimitExceeded.error(format!(
                "The model's signed thinking cannot be stored ({error}; {OPAQUE_LEVELS} levels at most). \
                 Use another model, or turn its thinking off."
            ))
        })
    }

    pub fn attach(&mut self, at: usize, opaque: Value) {
        if let Some(block) = self.blocks.get_mut(at) {
            block.opaque = Some(opaque);
        }
    }

    pub fn note_model(&mut self, model: Field) {
        if self.model.is_none() {
            self.model = Some(clipped(&model.text())).filter(|model| !model.is_empty());
        }
    }

    /// Reads the usage of any of the APIs, since gateways mix their names.
    pub fn note_usage(&mut self, usage: Field) -> Result<()> {
        if !usage.is_object() {
            return Ok(());
        }
        let usage: Usage = usage.object()?;
        let details = |a, b| if Field::is_object(a) { a } else { b }.object::<UsageDetails>();
        let input = details(usage.prompt_tokens_details, usage.input_tokens_details)?;
        let output = details(usage.completion_tokens_details, usage.output_tokens_details)?;
        let update = |count: &mut Option<u64>, names: &[Field]| {
            *count = names.iter().find_map(|field| field.number()).or(*count);
        };
        let counts = &mut self.counts;
        update(&mut counts.prompt, &[usage.input_tokens, usage.prompt_tokens]);
        update(&mut counts.completion, &[usage.output_tokens, usage.completion_tokens]);
        if !self.counts_cache_apart {
            // Some Chat servers pad their usage with the other APIs' names, set to 0.
            update(&mut counts.prompt, &[usage.prompt_tokens]);
            update(&mut counts.completion, &[usage.completion_tokens]);
            update(&mut counts.total, &[usage.total_tokens]);
        }
        update(
            &mut counts.cached,
            &[input.cached_tokens, usage.cache_read_input_tokens, usage.prompt_cache_hit_tokens],
        );
        update(&mut counts.cache_write, &[input.cache_write_tokens, usage.cache_creation_input_tokens]);
        update(&mut counts.reasoning, &[output.reasoning_tokens, output.thinking_tokens]);
        Ok(())
    }

    /// Ends the reply for a reason in the words of any of the APIs. A blank one is padding.
    pub fn end_for(&mut self, reason: &str) -> Result<(), Failure> {
        let ending = match reason.trim().to_ascii_lowercase().as_str() {
            "" => return Ok(()),
            "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded" => {
                Ending::OutputLimit
            }
            "content_filter" | "refusal" | "safety" | "recitation" | "prohibited_content" | "sensitive" => {
                Ending::Filtered
            }
            "error"
            | "network_error"
            | "abort"
            | "insufficient_system_resource"
            | "malformed_function_call"
            | "schema_enforcement_failed"
            | "pause_turn" => return Err(gave_up(reason)),
            _ => Ending::Complete,
        };
        self.end(ending, reason);
        Ok(())
    }

    /// A later `stop` does not undo a limit or a filter.
    pub fn end(&mut self, ending: Ending, reason: &str) {
        if ending == Ending::Filtered || matches!(self.ending, None | Some((Ending::Complete, _))) {
            self.ending = Some((ending, clipped(reason)));
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// The reply, if it has ended.
    pub fn take_reply(&mut self, provenance: &Provenance) -> Option<Reply> {
        let (ending, stop_reason) = self.ending.take()?;
        let mut reply = Reply {
            ending: if self.refused { Ending::Filtered } else { ending },
            stop_reason,
            usage: self.usage(),
            model: self.model.take(),
            ..Reply::default()
        };
        for Block { kind, text, id, name, opaque } in take(&mut self.blocks) {
            let provider_data = opaque.map(|data| provenance.tag(data));
            let block = match kind {
                Kind::Text | Kind::Thinking if text.is_empty() && provider_data.is_none() => continue,
                Kind::Text => ContentBlock::Text { text },
                Kind::Thinking => ContentBlock::Thinking { text, provider_data },
                Kind::Call(_) => {
                    let input = arguments(&text, ending).unwrap_or_else(|fault| {
                        reply.faults.insert(reply.content.len(), fault);
                        Dict::new()
                    });
                    ContentBlock::ToolUse { id, name, input, provider_data }
                }
            };
            reply.content.push(block);
        }
        Some(reply)
    }

    fn usage(&self) -> Option<TokenUsage> {
        let Counts { prompt, completion, total, cached, cache_write, reasoning } = self.counts;
        let apart = if self.counts_cache_apart { cached.unwrap_or(0) + cache_write.unwrap_or(0) } else { 0 };
        let prompt_tokens = prompt.unwrap_or(0) + apart;
        let counted = prompt_tokens + completion.unwrap_or(0);
        let total_tokens = total.unwrap_or(0).max(counted);
        // Gemini and xAI count reasoning in the total alone, yet bill it as output.
        let hidden = prompt.map(|_| total_tokens - counted).filter(|hidden| *hidden > 0);
        (self.counts != Counts::default()).then_some(TokenUsage {
            prompt_tokens,
            completion_tokens: completion.unwrap_or(0) + hidden.unwrap_or(0),
            total_tokens,
            cached_tokens: cached,
            cache_write_tokens: cache_write,
            reasoning_tokens: reasoning.or(hidden.filter(|_| completion.is_some())),
        })
    }
}

/// The server ended the reply in a way that makes it no answer.
pub fn gave_up(reason: &str) -> Failure {
    let message = "The model server gave up before the reply was complete. Try again, or add a fallback provider.";
    Failure::quoting(ErrorCode::ServerError.error(message), reason)
}

/// A name is copied into each delta, so it must stay small. No real one is this long.
fn clipped(name: &str) -> String {
    name.char_indices().take_while(|(at, c)| at + c.len_utf8() <= limits::ID_LENGTH.max).map(|(_, c)| c).collect()
}

/// A call's input, or what to tell the model instead of running it.
fn arguments(text: &str, ending: Ending) -> Result<Dict, String> {
    let at_limit = ending == Ending::OutputLimit;
    if text.trim().is_empty() {
        return if at_limit { Err(CUT.to_owned()) } else { Ok(Dict::new()) };
    }
    let problem = match parse_shallow(text, limits::NESTING.max) {
        Ok(Value::Object(input)) => return Ok(input),
        Ok(_) => "not a JSON object".to_owned(),
        Err(error) if error.is_eof() && at_limit => return Err(CUT.to_owned()),
        Err(error) => format!("not usable JSON ({error})"),
    };
    Err(format!("The arguments are {problem}, so the tool did not run. Call it again with one complete JSON object."))
}
