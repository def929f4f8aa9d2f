//! Plays the wire cases through the encoders and decoders, with the least of a run around them.

use super::*;
use crate::provider::Failure;
use std::{fs, path::Path, sync::Arc};

pub fn load() -> Vec<(Api, String, Value)> {
    let mut cases = Vec::new();
    for api in APIS {
        let folder =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("__test__/wire/cases").join(json!(api).as_str().unwrap());
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            cases.push((api, path.display().to_string(), serde_json::from_slice(&fs::read(&path).unwrap()).unwrap()));
        }
    }
    cases.sort_by(|a, b| a.1.cmp(&b.1));
    cases
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn bytes_of(reply: &Value) -> Vec<u8> {
    match &reply["body"] {
        Value::Null => {}
        Value::String(text) => return text.clone().into_bytes(),
        document => return document.to_string().into_bytes(),
    }
    let mut bytes = sse(list(&reply["events"]));
    for piece in list(&reply["raw"]) {
        bytes.extend(piece.as_str().unwrap_or_default().bytes());
        let hex = piece["hex"].as_str().unwrap_or_default();
        bytes.extend((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()));
    }
    bytes
}

fn fits(value: &Value, pattern: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(key, part)| fits(&value[key], part)),
        Value::Array(parts) => {
            let mut items = list(value).iter();
            value.is_array() && parts.iter().all(|part| items.any(|item| fits(item, part)))
        }
        _ => value == pattern,
    }
}

fn contains(value: &Value, pattern: &Value) -> bool {
    match value {
        Value::String(text) => pattern.as_str().is_some_and(|part| text.contains(part)),
        Value::Object(fields) => fits(value, pattern) || fields.values().any(|part| contains(part, pattern)),
        _ => fits(value, pattern) || list(value).iter().any(|part| contains(part, pattern)),
    }
}

#[derive(Default)]
struct Played {
    sent: Vec<Value>,
    ran: Vec<Value>,
    usage: TokenUsage,
}

fn play(api: Api, replies: &[Value], played: &mut Played) -> Result<String, ErrorCode> {
    let city = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    let mut request = request(json!({
        "model": "test-model",
        "messages": [user("What is the weather, and what time is it?")],
        "tools": [
            { "name": "get_weather", "description": "Get the current weather in a city", "parameters": city },
            { "name": "now", "description": "Get the current time", "parameters": { "type": "object" } },
        ],
    }));
    let mut failure = ErrorCode::Internal;
    // The last reply repeats for a retry.
    for scripted in replies.iter().chain(replies.last()) {
        played.sent.push(body(api, HOST, &request));
        let (provenance, bytes) = (encode(api, HOST, &request).unwrap().provenance, bytes_of(scripted));
        let outcome = match scripted["status"].as_u64().filter(|status| *status != 200) {
            Some(status) => Err(Failure::reported(Some(status as u16), str::from_utf8(&bytes).unwrap()).code()),
            None => decode_as(provenance, [&bytes[..]]).0.map_err(|error| error.code),
        };
        let Ok(reply) = outcome.inspect_err(|code| failure = *code) else { continue };
        played.usage += reply.usage.unwrap_or_default();
        match (reply.ending, calls_of(&reply).is_empty()) {
            (Ending::Filtered, _) => return Err(ErrorCode::ContentFilter),
            (Ending::OutputLimit, true) => return Err(ErrorCode::Truncated),
            (Ending::Complete, true) => return Ok(text_of(&reply.content)),
            _ => request.messages.push(Arc::new(Message::new(Role::Assistant, reply.content.clone()))),
        }
        for (at, block) in reply.content.iter().enumerate() {
            let ContentBlock::ToolUse { id, name, input, .. } = block else { continue };
            let is_error = reply.faults.contains_key(&at);
            played.ran.extend((!is_error).then(|| json!([name, input])));
            let content = vec![ContentBlock::text("Done")];
            let result = ContentBlock::ToolResult { tool_use_id: id.clone(), content, is_error: Some(is_error) };
            request.messages.push(Arc::new(Message::new(Role::Tool, vec![result])));
        }
    }
    Err(failure)
}

#[test]
fn every_wire_case_ends_as_it_says() {
    let cases = load();
    assert!(cases.len() >= 50);
    for (api, name, case) in cases {
        let (expect, mut played) = (&case["expect"], Played::default());
        match (play(api, list(&case["replies"]), &mut played), expect["error"].as_str()) {
            // Without a socket, a stall or a reset is a cut like any other.
            (outcome, Some("timeout" | "network")) => assert_eq!(outcome, Err(ErrorCode::BadStream), "{name}"),
            (Err(code), _) => assert_eq!(json!(code), expect["error"], "{name}"),
            (Ok(answer), _) => assert_eq!(answer, expect["answer"], "{name}"),
        }
        assert_eq!(played.ran, list(&expect["calls"]), "{name}");
        assert!(expect["usage"].is_null() || fits(&json!(played.usage), &expect["usage"]), "{name}");
        for rule in list(&expect["sent"]) {
            let sent = &played.sent[rule["request"].as_u64().unwrap() as usize - 1];
            assert!(list(&rule["has"]).iter().all(|pattern| contains(sent, pattern)), "{name}: {sent}");
            assert!(!list(&rule["lacks"]).iter().any(|pattern| contains(sent, pattern)), "{name}: {sent}");
        }
    }
}
