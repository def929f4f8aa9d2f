//! What goes to a model and what comes back, in no API's own terms.

use super::{ContentBlock, Dict, Message, Parameters};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::{collections::BTreeMap, ops::AddAssign, sync::Arc};
use ts_rs::TS;

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// JSON Schema.
    #[ts(as = "Dict")]
    pub parameters: Parameters,
}

impl ToolSpec {
    /// Describes one of the runtime's own tools. `parameters` is an object.
    pub fn builtin(name: &str, description: &str, parameters: Value) -> Self {
        let parameters = if let Value::Object(schema) = parameters { schema } else { Dict::new() };
        Self { name: name.into(), description: description.into(), parameters: parameters.into() }
    }
}

/// Whether the model may, must or must not call a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    #[serde(untagged)]
    Named {
        name: String,
    },
}

/// Settings of a model call. A hook's are merged over the agent's, and the agent's over the provider's.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct GenerateOptions {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    /// The most tokens that a reply may have.
    pub max_tokens: Option<u64>,
    pub stop: Option<Vec<String>>,
    pub tool_choice: Option<ToolChoice>,
    pub reasoning_effort: Option<String>,
    /// Merged into the request body as it is.
    pub extra_body: Option<Dict>,
}

impl GenerateOptions {
    pub fn merged(self, top: &Self) -> Self {
        let top = top.clone();
        Self {
            temperature: top.temperature.or(self.temperature),
            top_p: top.top_p.or(self.top_p),
            max_tokens: top.max_tokens.or(self.max_tokens),
            stop: top.stop.or(self.stop),
            tool_choice: top.tool_choice.or(self.tool_choice),
            reasoning_effort: top.reasoning_effort.or(self.reasoning_effort),
            extra_body: [self.extra_body, top.extra_body].into_iter().flatten().reduce(|mut below, above| {
                below.extend(above);
                below
            }),
        }
    }
}

/// Everything that a provider is given for one model call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct ModelRequest {
    pub model: String,
    pub system: Option<String>,
    pub messages: Vec<Arc<Message>>,
    pub tools: Vec<Arc<ToolSpec>>,
    pub options: GenerateOptions,
    /// The JSON Schema that the answer must fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub output: Option<Dict>,
    /// No later request will start as this one does, so writing it to the prompt cache would only cost more.
    #[serde(skip)]
    #[ts(skip)]
    pub skips_cache: bool,
}

/// Prompt tokens include cache reads and writes; completion tokens include reasoning.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct TokenUsage {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    pub total_tokens: u64,
    pub cached_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
}

impl AddAssign for TokenUsage {
    fn add_assign(&mut self, more: Self) {
        let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.prompt_tokens = self.prompt_tokens.saturating_add(more.prompt_tokens);
        self.completion_tokens = self.completion_tokens.saturating_add(more.completion_tokens);
        self.total_tokens = self.total_tokens.saturating_add(more.total_tokens);
        self.cached_tokens = sum(self.cached_tokens, more.cached_tokens);
        self.cache_write_tokens = sum(self.cache_write_tokens, more.cache_write_tokens);
        self.reasoning_tokens = sum(self.reasoning_tokens, more.reasoning_tokens);
    }
}

/// A piece of a reply, for display while it is being written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Delta {
    Token {
        data: String,
    },
    Thinking {
        data: String,
    },
    /// `index` counts the reply's calls from 0.
    ToolCallDelta {
        index: usize,
        name: String,
        data: String,
        /// The model's own id for the call comes with the first piece, if it is known by then.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[ts(optional)]
        id: Option<String>,
    },
}

/// How a reply that arrived whole came to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Complete,
    OutputLimit,
    Filtered,
    /// The context window filled up while the model wrote.
    ContextFull,
    /// The server has more to do, and goes on once it is sent this reply.
    Paused,
    /// The reply asks the client for something other than a tool call. Its `stop_reason` says for what.
    Unanswerable,
}

impl Ending {
    /// Reads a reason in the words of any server. One that is not listed here may mean anything, so it gives none.
    pub fn of(reason: &str) -> Option<Self> {
        // Gemini adds a cause, as in "content_filter: RECITATION".
        Some(match reason.split(':').next()?.trim().to_ascii_lowercase().as_str() {
            "stop" | "stop_sequence" | "end_turn" | "end" | "eos" | "eos_token" | "complete" | "completed"
            | "finished" | "normal" | "tool_calls" | "tool_call" | "tool_use" | "function_call" => Self::Complete,
            "length" | "max_tokens" | "max_output_tokens" | "model_length" => Self::OutputLimit,
            "content_filter"
            | "content_filtered"
            | "refusal"
            | "safety"
            | "recitation"
            | "prohibited_content"
            | "blocklist"
            | "spii"
            | "sensitive"
            | "guardrail_intervened" => Self::Filtered,
            "model_context_window_exceeded" => Self::ContextFull,
            "pause_turn" | "compaction" => Self::Paused,
            _ => return None,
        })
    }
}

/// A model's whole reply. The run decides what its ending means, and replaces blank or repeated call ids.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub content: Vec<ContentBlock>,
    /// Why a call cannot run, such as cut arguments, by its index in `content`. Its `input` is then empty.
    pub faults: BTreeMap<usize, String>,
    pub ending: Ending,
    /// The server's own word for the ending.
    pub stop_reason: String,
    pub usage: Option<TokenUsage>,
    /// The model that the server says it used.
    pub model: Option<String>,
    /// The size of the context, where `usage` adds up several passes of the server over it.
    pub context_tokens: Option<u64>,
    /// The vendor's id of the request, for the error that an ending may become.
    pub request_id: Option<String>,
}
