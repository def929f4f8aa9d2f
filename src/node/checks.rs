//! JavaScript must apply these rules of the core synchronously.

use crate::protocol::{self, Dict, ErrorCode, Message, WaitKind, from_json, to_json};
use crate::provider::SdkFailure;
use crate::run::{self, Schema, split_goto};
use napi::bindgen_prelude::*;
use napi_derive::napi;

#[napi(catch_unwind)]
pub fn new_session_id() -> String {
    protocol::new_session_id()
}

#[napi(catch_unwind)]
pub fn is_generated_session_id(id: String) -> bool {
    protocol::is_generated_session_id(&id)
}

#[napi(catch_unwind)]
pub fn new_run_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

#[napi(catch_unwind)]
pub fn check_schema(what: String, schema: String) -> Result<()> {
    Schema::compile(&what, &from_json::<Dict>(&what, &schema)?)?;
    Ok(())
}

/// Whether these entries of `disallowedTools` match one of `tools`, or a built-in tool that can be disallowed.
#[napi(catch_unwind)]
pub fn disallows_any(entries: Vec<String>, tools: Vec<String>) -> bool {
    run::disallows_any(entries, &tools)
}

/// `json` is the reply and the messages of `gotoReasoning`.
#[napi(catch_unwind)]
pub fn check_goto(json: String) -> Result<()> {
    let (reply, goto): (Option<Message>, Vec<Message>) = from_json("What gotoReasoning was given", &json)?;
    split_goto(reply.as_ref(), Some(&goto))
        .map_err(|problem| ErrorCode::InvalidArgument.error(format!("{problem}.")))?;
    Ok(())
}

/// `json` is the wait's kind and the decision.
#[napi(catch_unwind)]
pub fn check_decision(what: String, json: String) -> Result<()> {
    let (kind, decision): (WaitKind, Dict) = from_json(&what, &json)?;
    Ok(run::check_decision(&what, kind, &decision)?)
}

/// `json` is the elicitation's payload and the decision.
#[napi(catch_unwind)]
pub fn check_content(wait_id: String, json: String) -> Result<()> {
    let (payload, decision): (Option<Dict>, Dict) = from_json("decision", &json)?;
    Ok(run::check_content(&wait_id, payload.as_ref(), &decision)?)
}

/// Gives what to tell a model whose arguments hold an integer that `JSON.parse` would round.
#[napi(catch_unwind)]
pub fn rounding_error(json: String) -> Option<String> {
    protocol::rounded_integer(&json).map(protocol::too_long_a_number)
}

/// Reads another SDK's failed model call by our own table, and gives the error as JSON.
#[napi(catch_unwind)]
pub fn classify_failure(json: String) -> Result<String> {
    Ok(to_json(&from_json::<SdkFailure>("The provider's error", &json)?.classify()))
}

/// Says whether a server's reason for ending a reply is one that we can read.
#[napi(catch_unwind)]
pub fn knows_ending(reason: String) -> bool {
    protocol::Ending::of(&reason).is_some()
}
