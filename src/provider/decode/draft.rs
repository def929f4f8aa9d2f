//! A reply while it is being received, in no API's own terms. Every limit on its size is applied here.

use super::{json::Field, think_tag::ThinkTag, usage::Usage};
use crate::protocol::{ContentBlock, Delta, Dict, Ending, ErrorCode, Reply, Result, limits, parse_shallow};
use crate::protocol::{rounded_integer, too_long_a_number};
use crate::provider::{Failure, Provenance};
use serde_json::{Value, json};
use std::mem::take;

/// A block costs this much before it holds anything, so that endless empty ones reach the limit too.
const BLOCK_BYTES: usize = 256;
/// This leaves room for the tag and the record that wrap a server's opaque data.
const OPAQUE_LEVELS: usize = limits::NESTING.max / 2;
const CUT: &str = "The reply reached its output limit before this call's arguments were complete, so the tool \
                   did not run. Call it again, with shorter arguments or fewer calls at once.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Thinking,
    /// A block in the server's own JSON, such as a server tool's call or result, or one of a kind that we do not know.
    ServerItem,
    Text,
    /// A tool call, with its place among the reply's calls.
    Call(usize),
}

pub struct Block {
    pub kind: Kind,
    /// The text, the thinking or the arguments.
    pub text: String,
    pub id: String,
    pub name: String,
    /// What is stored in the block's `provider_data`, most of which the server wants back.
    pub data: Dict,
    /// Only a reply's first text may begin with a `<think>` block.
    think_tag: Option<ThinkTag>,
}

impl Block {
    pub fn server_item(&self) -> &Value {
        self.data.get("server_item").unwrap_or(&Value::Null)
    }
}

#[derive(Default)]
pub struct Draft {
    pub blocks: Vec<Block>,
    pub deltas: Vec<Delta>,
    /// Nothing that follows is read.
    pub closed: bool,
    /// The model declined in words, so the reply is filtered however it ends.
    pub refused: bool,
    pub usage: Usage,
    ending: Option<(Ending, String)>,
    pub model: Option<String>,
    has_text: bool,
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
        let think_tag = (kind == Kind::Text && !self.has_text).then(ThinkTag::default);
        self.has_text |= kind == Kind::Text;
        let (text, id, name, data) = Default::default();
        self.blocks.push(Block { kind, text, id, name, data, think_tag });
        Ok(self.blocks.len() - 1)
    }

    /// Opens a block unless `place` already holds one.
    pub fn open_once(&mut self, place: &mut Option<usize>, kind: Kind) -> Result<usize> {
        let at = place.map_or_else(|| self.open(kind), Ok)?;
        Ok(*place.insert(at))
    }

    /// Keeps a block of the server's own, whole.
    pub fn open_server_item(&mut self, item: Field) -> Result<usize> {
        let at = self.open(Kind::ServerItem)?;
        self.keep(at, "server_item", item).map(|()| at)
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
                let id = [id, block.id.as_str()].into_iter().find(|id| !id.trim().is_empty()).map(str::to_owned);
                self.deltas.push(Delta::ToolCallDelta { index, name: block.name.clone(), data: String::new(), id });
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
        let (thinking, data) =
            block.think_tag.as_mut().map_or_else(|| (String::new(), text.to_owned()), |tag| tag.split(text));
        self.deltas.extend((!thinking.is_empty()).then_some(Delta::Thinking { data: thinking }));
        block.text.push_str(&data);
        self.deltas.push(match block.kind {
            Kind::Text if !data.is_empty() => Delta::Token { data },
            Kind::Text | Kind::ServerItem => return Ok(()),
            Kind::Thinking => Delta::Thinking { data },
            Kind::Call(index) => {
                limits::TOOL_ARGUMENTS.check("A tool call in the model's reply", block.text.len())?;
                Delta::ToolCallDelta { index, name: block.name.clone(), data, id: None }
            }
        });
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
                "A part of the model's reply cannot be stored ({error}; {OPAQUE_LEVELS} levels at most). \
                 Use another model, or turn off its thinking or the server tool that gave it."
            ))
        })
    }

    pub fn attach(&mut self, at: usize, key: &str, value: impl Into<Value>) {
        if let Some(block) = self.blocks.get_mut(at) {
            block.data.insert(key.to_owned(), value.into());
        }
    }

    /// Attaches a field of the server's, unless it is empty.
    pub fn keep(&mut self, at: usize, key: &str, field: Field) -> Result<()> {
        if field.is_filled() {
            let value = self.opaque(field)?;
            self.attach(at, key, value);
        }
        Ok(())
    }

    /// Adds to a list in a block's data.
    pub fn add_to_list(&mut self, at: usize, key: &str, value: Value) -> Result<()> {
        self.charge(value.to_string().len() + BLOCK_BYTES)?;
        let list = self.blocks.get_mut(at).map(|block| block.data.entry(key).or_insert_with(|| json!([])));
        if let Some(Value::Array(list)) = list {
            list.push(value);
        }
        Ok(())
    }

    /// Notes the source of a citation, for the run's result.
    pub fn cite(&mut self, at: usize, citation: Field) -> Result<()> {
        super::citation::source_of(citation)?.map_or(Ok(()), |source| self.add_to_list(at, "sources", source))
    }

    pub fn set_model(&mut self, model: Field) {
        if self.model.is_none() {
            self.model = Some(clipped(&model.text())).filter(|model| !model.is_empty());
        }
    }

    /// Ends the reply for the reason that the server gave. A blank reason is ignored, and an unknown one is a failure.
    pub fn end_for(&mut self, reason: &str) -> Result<(), Failure> {
        if !matches!(reason.trim(), "" | "null") {
            self.end(Ending::of(reason).ok_or_else(|| gave_up(reason))?, reason);
        }
        Ok(())
    }

    /// A later `stop` does not undo a limit or a filter.
    pub fn end(&mut self, ending: Ending, reason: &str) {
        if ending == Ending::Filtered || matches!(self.ending, None | Some((Ending::Complete, _))) {
            self.ending = Some((ending, clipped(reason)));
        }
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.ending, Some((Ending::Paused, _)))
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// Gives the reply, if it has ended.
    pub fn take_reply(&mut self, provenance: &Provenance) -> Option<Reply> {
        let (ending, stop_reason) = self.ending.take()?;
        let mut reply = Reply {
            ending: if self.refused { Ending::Filtered } else { ending },
            stop_reason,
            usage: self.usage.tokens(),
            context_tokens: self.usage.context_tokens,
            model: self.model.take(),
            ..Reply::default()
        };
        for Block { kind, mut text, id, name, data, think_tag } in take(&mut self.blocks) {
            if let Some(mut tag) = think_tag {
                let rest = tag.finish();
                text.push_str(&rest);
                self.deltas.extend((!rest.is_empty()).then_some(Delta::Token { data: rest }));
                if let Some(thinking) = tag.thinking {
                    text = text.trim_start().to_owned();
                    let provider_data = Some(provenance.tag(json!({ "field": "<think>" })));
                    reply.content.push(ContentBlock::Thinking { text: thinking, provider_data });
                }
            }
            let provider_data = (!data.is_empty()).then(|| provenance.tag(data.into()));
            let block = match kind {
                Kind::Text | Kind::Thinking if text.is_empty() && provider_data.is_none() => continue,
                Kind::Text => ContentBlock::Text { text, provider_data },
                Kind::Thinking => ContentBlock::Thinking { text, provider_data },
                Kind::ServerItem => ContentBlock::Thinking { text: String::new(), provider_data },
                Kind::Call(_) => {
                    let input = arguments(&text, ending).unwrap_or_else(|error| {
                        reply.faults.insert(reply.content.len(), error);
                        Dict::new()
                    });
                    ContentBlock::ToolUse { id, name, input, provider_data }
                }
            };
            reply.content.push(block);
        }
        Some(reply)
    }
}

/// The server ended the reply in a way that makes it no answer.
pub fn gave_up(reason: &str) -> Failure {
    let message =
        "The model server ended the reply without saying that it was complete. Try again, or add a fallback provider.";
    Failure::quoting(ErrorCode::ServerError.error(message), reason)
}

/// A name is copied into each delta, so it must stay small. No real one is this long.
pub fn clipped(name: &str) -> String {
    name.char_indices().take_while(|(at, c)| at + c.len_utf8() <= limits::ID_LENGTH.max).map(|(_, c)| c).collect()
}

/// Gives a call's input, or what to tell the model instead of running it.
fn arguments(text: &str, ending: Ending) -> Result<Dict, String> {
    let at_limit = ending == Ending::OutputLimit;
    if text.trim().is_empty() {
        return if at_limit { Err(CUT.to_owned()) } else { Ok(Dict::new()) };
    }
    let problem = match parse_shallow(text, limits::NESTING.max) {
        Ok(Value::Object(input)) => return rounded_integer(text).map(too_long_a_number).map_or(Ok(input), Err),
        Ok(_) => "not a JSON object".to_owned(),
        Err(error) if error.is_eof() && at_limit => return Err(CUT.to_owned()),
        Err(error) => format!("not usable JSON ({error})"),
    };
    Err(format!("The arguments are {problem}, so the tool did not run. Call it again with one complete JSON object."))
}
