//! Shows each tool's schema in a form that the server takes, since one schema that it refuses fails every request.
//! A rule that it would refuse is told in words. The log, the check and the tool only ever see the original.

mod aliases;
mod dialect;
mod gemini;
mod patterns;
#[cfg(test)]
mod tests;

pub use dialect::{Dialect, NOT_AT_THE_ROOT};

use crate::protocol::{ContentBlock, Dict, ModelRequest, Parameters, Reply, ToolSpec};
use aliases::{Aliases, Direction};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// A tool as a model is shown it.
struct ShownTool {
    spec: Arc<ToolSpec>,
    aliases: Option<Aliases>,
    is_rewritten: bool,
}

/// Keeps the forms of the tools that still exist, since each is sent with every request.
#[derive(Default)]
pub struct ToolSchemas(Mutex<HashMap<(Dialect, usize), Cached>>);

struct Cached {
    /// While this is held, no other tool can get the address that is the entry's key.
    original: Weak<ToolSpec>,
    shown: Arc<ShownTool>,
}

/// The tools of one request.
pub struct ShownTools(Vec<Arc<ShownTool>>);

impl ToolSchemas {
    pub fn show(&self, dialect: Dialect, tools: &[Arc<ToolSpec>]) -> ShownTools {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = cache.len();
        let shown = tools.iter().map(|tool| {
            let cached = cache.entry((dialect, Arc::as_ptr(tool).addr())).or_insert_with(|| {
                let (parameters, aliases) = dialect.parameters(&tool.parameters);
                let parameters = Parameters::from(parameters);
                let is_rewritten = !parameters.has_same_text(&tool.parameters);
                let (name, description) = (tool.name.clone(), tool.description.clone());
                let spec = Arc::new(ToolSpec { name, description, parameters });
                Cached { original: Arc::downgrade(tool), shown: Arc::new(ShownTool { spec, aliases, is_rewritten }) }
            });
            cached.shown.clone()
        });
        let shown = ShownTools(shown.collect());
        if cache.len() > known {
            cache.retain(|_, cached| cached.original.strong_count() > 0);
        }
        shown
    }
}

impl ShownTools {
    /// Gives the request with these tools, and with its earlier calls in the keys that they show.
    pub fn request<'a>(&self, request: &'a ModelRequest) -> Cow<'a, ModelRequest> {
        if !self.0.iter().any(|tool| tool.is_rewritten) {
            return Cow::Borrowed(request);
        }
        let mut request = request.clone();
        request.tools = self.0.iter().map(|tool| tool.spec.clone()).collect();
        if self.0.iter().any(|tool| tool.aliases.is_some()) {
            let has_aliases = |block: &ContentBlock| matches!(block, ContentBlock::ToolUse { name, .. } if self.aliases(name).is_some());
            for message in request.messages.iter_mut().filter(|message| message.content.iter().any(has_aliases)) {
                self.rename(&mut Arc::make_mut(message).content, Direction::ToModel);
            }
        }
        Cow::Owned(request)
    }

    /// Gives a reply's calls their tools' own keys.
    pub fn with_own_keys(&self, mut reply: Reply) -> Reply {
        self.rename(&mut reply.content, Direction::ToTool);
        reply
    }

    fn rename(&self, content: &mut [ContentBlock], direction: Direction) {
        for block in content {
            if let ContentBlock::ToolUse { name, input, .. } = block
                && let Some(aliases) = self.aliases(name)
            {
                aliases.rename(input, direction);
            }
        }
    }

    fn aliases(&self, name: &str) -> Option<&Aliases> {
        self.0.iter().find(|tool| tool.spec.name == name)?.aliases.as_ref()
    }
}

/// Adds a sentence to a schema's description.
fn describe(schema: &mut Dict, sentence: &str) {
    let before = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{before}\n{sentence}");
    schema.insert("description".into(), description.trim_start().into());
}

/// Moves the keywords that `is_refused` picks into the description.
fn tell_in_words(schema: &mut Dict, is_refused: impl Fn(&str, &Value) -> bool) {
    let mut rules = Dict::new();
    schema.retain(|keyword, value| {
        let is_refused = is_refused(keyword, value);
        rules.extend(is_refused.then(|| (keyword.clone(), value.take())));
        !is_refused
    });
    // In JSON each backslash would be doubled, and a model would have to undo that.
    if let Some(Value::String(pattern)) = rules.shift_remove("pattern") {
        describe(schema, &format!("It must match the regular expression {pattern}"));
    }
    if !rules.is_empty() {
        describe(schema, &format!("It must also fit this schema: {}", Value::from(rules)));
    }
}
