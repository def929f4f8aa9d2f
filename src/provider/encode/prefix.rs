//! Each request of a long session repeats the history of the one before. That part is kept as it was encoded and then
//! copied, which spares a walk through every message. The body is the same either way.

use super::{history::says_something, writer::Writer};
use crate::protocol::{ContentBlock, Message, ModelRequest, Role, ToolSpec, to_json};
use crate::provider::Api;
use hashlink::LinkedHashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// A shorter history costs less to encode than to keep.
const LEAST_MESSAGES: usize = 32;
/// The bound for one provider, and for one session within it.
const MOST_BYTES: usize = 32 << 20;
const MOST_BYTES_EACH: usize = 4 << 20;
/// This many of the model's last turns are encoded each time, since cache markers move along with them.
const OPEN_TURNS: usize = 3;

/// The first messages of a history, as they are in a body. The default one has none, and never takes any.
#[derive(Default)]
pub struct Prefix {
    head: Option<Head>,
    /// While these are held, no other message can get their addresses.
    messages: Vec<Weak<Message>>,
    json: Vec<u8>,
    /// Where `json` begins in the body that is being written.
    start: usize,
    /// Whether the model's turn that is under way at the prefix's end began with thinking.
    pub began_with_thinking: Option<bool>,
}

/// All in a request that bears on how its messages are encoded.
#[derive(Default)]
struct Head {
    settings_json: String,
    tools_json: String,
    /// A request that has these very tools need not serialise them to be compared.
    tools: Vec<Weak<ToolSpec>>,
}

impl Head {
    /// Becomes the head of this request, and says whether that is the same as before.
    fn update(&mut self, api: Api, ModelRequest { model, system, tools, options, .. }: &ModelRequest) -> bool {
        let set = |kept: &mut String, json: String| std::mem::replace(kept, json) == *kept;
        let mut is_same = set(&mut self.settings_json, to_json(&(api, model, system, &options.extra_body)));
        if !self.tools.iter().map(Weak::as_ptr).eq(tools.iter().map(Arc::as_ptr)) {
            is_same &= set(&mut self.tools_json, to_json(tools));
            self.tools = tools.iter().map(Arc::downgrade).collect();
        }
        is_same
    }

    fn bytes(&self) -> usize {
        self.settings_json.capacity() + self.tools_json.capacity() + self.tools.len() * size_of::<ToolSpec>()
    }
}

/// Messages that are encoded together. Any stretch but the first begins with a turn of the model.
pub struct Stretch {
    pub messages: Range<usize>,
    pub is_last: bool,
}

impl Prefix {
    pub fn message_count(&self) -> usize {
        self.messages.len()
    }

    pub fn json_bytes(&self) -> usize {
        self.json.len()
    }

    /// Writes the prefix, and gives the rest of the history. Call [`Self::take_in`] after writing each stretch.
    pub fn write(&mut self, out: &mut Writer, request: &ModelRequest) -> impl Iterator<Item = Stretch> + use<> {
        self.start = out.bytes.len();
        out.bytes.extend_from_slice(&self.json);
        let (from, messages) = (self.messages.len(), &request.messages);
        let open = self.head.as_ref().and_then(|_| first_open(messages)).unwrap_or(0);
        let limit = (from..open).find(|at| messages[*at].content.iter().any(is_tied_to_others)).unwrap_or(open);
        let settled = (from..=limit).rfind(|at| begins_turn(messages, *at)).unwrap_or(from);
        let first = (settled > from).then_some(Stretch { messages: from..settled, is_last: false });
        first.into_iter().chain([Stretch { messages: settled..messages.len(), is_last: true }])
    }

    /// Adds the stretch that was just written, unless it is the last.
    pub fn take_in(&mut self, out: &Writer, request: &ModelRequest, stretch: Stretch) {
        if stretch.is_last {
            return;
        }
        let written = &out.bytes[self.start..];
        if written.len() > MOST_BYTES_EACH {
            *self = Self::default();
        } else {
            self.json.extend_from_slice(&written[self.json.len()..]);
            self.messages.extend(request.messages[stretch.messages].iter().map(Arc::downgrade));
        }
    }

    fn leads(&self, messages: &[Arc<Message>]) -> bool {
        let count = self.messages.len();
        first_open(messages).is_some_and(|open| count <= open)
            && begins_turn(messages, count)
            && self.messages.iter().zip(messages).all(|(kept, message)| kept.as_ptr() == Arc::as_ptr(message))
    }

    fn bytes(&self) -> usize {
        let head = self.head.as_ref().map_or(0, Head::bytes);
        head + self.json.capacity() + self.messages.len() * size_of::<Message>()
    }
}

/// Says whether the model's turn begins with this message whatever the API, so that it merges with none before it.
fn begins_turn(messages: &[Arc<Message>], at: usize) -> bool {
    let Some([before, message]) = at.checked_sub(1).and_then(|before| messages.get(before..=at)) else { return false };
    matches!(before.role, Role::User | Role::Tool)
        && message.role == Role::Assistant
        && message.content.iter().any(|block| block.server_item().is_none() && says_something(block))
}

fn first_open(messages: &[Arc<Message>]) -> Option<usize> {
    (0..messages.len()).rev().filter(|at| begins_turn(messages, *at)).nth(OPEN_TURNS - 1)
}

/// What goes back of a server's own work depends on other messages, which may be yet to come.
fn is_tied_to_others(block: &ContentBlock) -> bool {
    block.server_item().is_some() || block.provider_data().is_some_and(|tagged| !tagged["data"]["caller"].is_null())
}

/// The prefixes of one provider's sessions.
#[derive(Default)]
pub struct Prefixes(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The key is the address of the first message. The one that was used longest ago is first.
    by_start: LinkedHashMap<usize, Prefix>,
    bytes: usize,
}

impl Prefixes {
    /// Gives the prefix that this request begins with, which may be empty.
    pub fn take(&self, api: Api, request: &ModelRequest) -> Prefix {
        let messages = &request.messages;
        if messages.len() < LEAST_MESSAGES {
            return Prefix::default();
        }
        let start = Arc::as_ptr(&messages[0]).addr();
        let mut found = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(start).unwrap_or_default();
        let fits = found.head.get_or_insert_default().update(api, request) && found.leads(messages);
        if fits { found } else { Prefix { head: found.head, ..Prefix::default() } }
    }

    pub fn put(&self, prefix: Prefix) {
        let Some(start) = prefix.messages.first().map(|first| first.as_ptr().addr()) else { return };
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.remove(start);
        kept.bytes += prefix.bytes();
        kept.by_start.insert(start, prefix);
        while let Some((&start, oldest)) = kept.by_start.front()
            && (kept.bytes > MOST_BYTES || oldest.messages[0].strong_count() == 0)
        {
            kept.remove(start);
        }
    }
}

impl Kept {
    fn remove(&mut self, start: usize) -> Option<Prefix> {
        self.by_start.remove(&start).inspect(|prefix| self.bytes -= prefix.bytes())
    }
}
