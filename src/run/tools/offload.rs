//! A long result is stored whole, and the model reads it in parts with `read_result`. The session knows only which
//! record has the text, so the driver fetches that for each read.

use super::execution::{Finished, record_start, refuse};
use super::{CallKey, ToolCalls, Work, excerpt, skills};
use crate::protocol::*;
use crate::run::config::{Tool, ToolKind};
use crate::run::{Effect, context::Context};
use crate::strategy::Builtin;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

pub const READ_RESULT: &str = "read_result";

const DEFAULT_MAX_RESULT_BYTES: usize = 256 * 1024;
/// A few pages of the default limit would fill most windows.
const MOST_PAGE_BYTES: usize = 32 * 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Args {
    call_id: String,
    offset: Option<usize>,
    query: Option<String>,
}

/// What a call of `read_result` asks of a stored record.
#[derive(Debug)]
pub struct ResultRead {
    /// The record's place in the log, counted from 1.
    pub seq: u64,
    call_id: String,
    offset: usize,
    query: Option<String>,
    page_bytes: usize,
}

impl ResultRead {
    /// Answers the call from the record's stored text. That may be long, so the driver chooses the thread.
    pub fn answer(&self, record: Option<&str>) -> Result<ToolOutput> {
        let Self { call_id, offset, query, .. } = self;
        let whole = match record.map(Record::decode).and_then(Result::ok).map(|record| record.entry) {
            Some(Entry::ToolCompleted(Completion { call_id: id, whole: Some(whole), .. })) if id == *call_id => whole,
            _ => {
                let message = format!("Record {} lacks the result of {call_id:?}. Restore it from a backup.", self.seq);
                return Err(ErrorCode::Storage.error(message));
            }
        };
        Ok(match query {
            _ if *offset >= whole.len() => {
                ToolOutput::text(format!("The result has {} bytes, so `offset` must be less.", whole.len()), true)
            }
            Some(query) => ToolOutput::text(excerpt::matches(&whole, query, *offset, self.page_bytes), false),
            None => ToolOutput::text(excerpt::page(&whole, call_id, *offset, self.page_bytes), false),
        })
    }
}

pub fn read_spec() -> ToolSpec {
    let description = "Read more of a tool result that was too long to show whole. Such a result says so at its end.";
    let properties = json!({
        "callId": { "type": "string", "description": "The callId that the result names." },
        "offset": { "type": "integer", "description": "The byte to read or search from. The default is 0." },
        "query": { "type": "string", "description": "Exact text to find, in any case. Leave it out to read a page." },
    });
    let parameters = json!({ "type": "object", "properties": properties, "required": ["callId"] });
    ToolSpec::builtin(READ_RESULT, description, parameters)
}

/// The tool is there before any result is long, since one that joined later would void the prompt cache.
pub fn is_offered(cx: &Context, conv: ConversationId, others: &[Arc<Tool>]) -> bool {
    let may_be_long = |tool: &Arc<Tool>| {
        matches!(tool.kind, ToolKind::User { .. } | ToolKind::Builtin(Builtin::Spawn | Builtin::SubmitJobs))
    };
    cx.setup().offload_tool_results == Some(true)
        && !cx.profile(conv).disallows(READ_RESULT)
        && (others.iter().any(may_be_long) || !cx[conv].loads.results.is_empty())
}

fn max_bytes(cx: &Context) -> usize {
    cx.setup().max_tool_result_bytes.unwrap_or(DEFAULT_MAX_RESULT_BYTES)
}

/// Brings a result within `maxToolResultBytes`. This follows onPostActing, so no text is stored that it has not passed.
pub(super) fn shorten(cx: &mut Context, conv: ConversationId, result: &mut Completion) {
    let most = max_bytes(cx);
    let is_reader = |tool: &Arc<Tool>| matches!(tool.kind, ToolKind::Builtin(Builtin::ReadResult));
    if text_size(&result.content) <= most || !cx.tools(conv).iter().any(is_reader) {
        return cap_text(&mut result.content, most);
    }
    // The model has asked for just this text, and a low limit would take out a middle that it could never read.
    if cx[conv].call(&result.call_id).is_some_and(|call| call.name() == READ_RESULT || skills::is_load(cx, call)) {
        return cap_text(&mut result.content, most.max(DEFAULT_MAX_RESULT_BYTES));
    }
    let whole = cut_text(text_of(&result.content), limits::STORED_RESULT.max);
    replace_text(&mut result.content, excerpt::page(&whole, &result.call_id, 0, most.min(MOST_PAGE_BYTES)));
    result.whole = Some(whole);
}

impl ToolCalls {
    /// Starts a call of `read_result`. Only the results of its own conversation are found.
    pub(super) fn start_read(&mut self, cx: &mut Context, key: &CallKey, args: Dict, by: Vec<String>) {
        let read = match read_of(cx, key.conv, &args) {
            Ok(read) => read,
            Err(why) => return refuse(cx, key, ToolErrorCode::InvalidArguments, why, by),
        };
        let Some((call, _)) = record_start(cx, key, args, Recovery::Repeat, by) else { return };
        cx.emit_observed(key.conv, HostEvent::Delegated { call }, &[Hook::OnToolStart]);
        let op = cx.host.new_op();
        cx.host.perform(Effect::ReadResult(op, read));
        self.add_task(op, key, Work::Reading { since: cx.now() });
    }

    /// If the store has failed, the call stays open and a resume reads again.
    pub fn take_read(&mut self, cx: &mut Context, op: OpId, result: Result<ToolOutput>) {
        match (self.take_task(op).map(|task| (task.key, task.work)), result) {
            (Some((key, Work::Reading { since })), Ok(output)) => {
                self.finish(cx, &key, Finished::new(&key, output, cx.now().saturating_sub(since)));
            }
            (Some(_), Err(error)) => cx.stop.fail(error),
            _ => {}
        }
    }
}

fn read_of(cx: &Context, conv: ConversationId, args: &Dict) -> Result<ResultRead, String> {
    let Args { call_id, offset, query } =
        Args::deserialize(args).map_err(|error| format!("The arguments do not fit the schema: {error}."))?;
    let query = query.filter(|query| !query.trim().is_empty());
    limits::RESULT_QUERY.check("The query", query.as_ref().map_or(0, String::len)).map_err(|error| error.message)?;
    let loads = &cx[conv].loads;
    let Some(stored) = loads.results.iter().find(|stored| stored.call_id == call_id) else {
        let others = loads.list_results(usize::MAX).unwrap_or_else(|| "No result has been too long to show.".into());
        return Err(format!("No stored result has that callId. {others}"));
    };
    let page_bytes = max_bytes(cx).min(MOST_PAGE_BYTES);
    Ok(ResultRead { seq: stored.seq, call_id, offset: offset.unwrap_or(0), query, page_bytes })
}
