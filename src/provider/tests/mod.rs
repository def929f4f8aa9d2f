mod cases;
mod decoding;
mod encoding;
mod environment;
mod exchange;
mod prefixes;
mod properties;
mod thinking;
mod vendors;

use super::encode::{Encoded, prefix::Prefix};
use super::{Api, Decoder, Provenance, secrets::Secrets};
use crate::protocol::*;
use bytes::Bytes;
use serde_json::{Value, json};

const APIS: [Api; 3] = [Api::Chat, Api::Messages, Api::Responses];
const HOST: &str = "localhost";

fn encode(api: Api, host: &str, request: &ModelRequest) -> Result<Encoded> {
    super::encode::encode(api, host, request, &mut Prefix::default())
}

fn sse(events: &[Value]) -> Vec<u8> {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    events.iter().flat_map(|event| format!("data: {}\n\n", data(event)).into_bytes()).collect()
}

fn decode_as<'a>(provenance: Provenance, reads: impl IntoIterator<Item = &'a [u8]>) -> (Result<Reply>, Vec<Delta>) {
    let mut decoder = Decoder::new(provenance);
    let fed = reads.into_iter().try_for_each(|read| decoder.feed(Bytes::copy_from_slice(read)));
    let reply = fed.and_then(|()| decoder.finish()).map_err(|failure| failure.into_error(&Secrets::default()));
    (reply, decoder.take_deltas())
}

fn decode<'a>(api: Api, reads: impl IntoIterator<Item = &'a [u8]>) -> (Result<Reply>, Vec<Delta>) {
    decode_as(Provenance::new(api, HOST, "model"), reads)
}

fn reply(api: Api, events: &[Value]) -> Result<Reply> {
    decode(api, [&sse(events)[..]]).0
}

fn calls_of(reply: &Reply) -> Vec<Value> {
    let message = Message::new(Role::Assistant, reply.content.clone());
    message.tool_calls().map(|call| json!([call.name, call.args])).collect()
}

fn chunk(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] })
}

/// A whole stream in which the model says `texts`, then calls `f` with the pieces of each of `calls`.
fn stream(api: Api, texts: &[String], calls: &[Vec<String>]) -> Vec<Value> {
    let mut events = Vec::new();
    let done = |item| json!({ "type": "response.output_item.done", "item": item });
    let change = |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let start = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    if api == Api::Messages {
        events.push(start(0, json!({ "type": "text", "text": "" })));
    }
    events.extend(texts.iter().map(|text| match api {
        Api::Chat => chunk(json!({ "content": text })),
        Api::Messages => change(0, json!({ "type": "text_delta", "text": text })),
        Api::Responses => json!({ "type": "response.output_text.delta", "delta": text }),
    }));
    if api == Api::Responses {
        events.push(done(json!({ "type": "message", "content": [{ "type": "output_text", "text": texts.concat() }] })));
    }
    for (at, pieces) in calls.iter().enumerate() {
        let id = format!("call_{at}");
        let item = |arguments| json!({ "type": "function_call", "call_id": id, "name": "f", "arguments": arguments });
        events.push(match api {
            Api::Chat => chunk(json!({ "tool_calls": [{ "index": at, "id": id, "function": { "name": "f" } }] })),
            Api::Messages => start(at + 1, json!({ "type": "tool_use", "id": id, "name": "f", "input": {} })),
            Api::Responses => json!({ "type": "response.output_item.added", "item": item(String::new()) }),
        });
        events.extend(pieces.iter().map(|piece| match api {
            Api::Chat => chunk(json!({ "tool_calls": [{ "index": at, "function": { "arguments": piece } }] })),
            Api::Messages => change(at + 1, json!({ "type": "input_json_delta", "partial_json": piece })),
            Api::Responses => json!({ "type": "response.function_call_arguments.delta", "delta": piece }),
        }));
        if api == Api::Responses {
            events.push(done(item(pieces.concat())));
        }
    }
    events.push(match api {
        Api::Chat => finish("stop"),
        Api::Messages => json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" } }),
        Api::Responses => json!({ "type": "response.completed", "response": {} }),
    });
    events
}

/// A request with `fields` laid over a bare one.
fn request(fields: Value) -> ModelRequest {
    let mut request = json!({ "model": "model", "messages": [user("Hi")], "tools": [], "options": {} });
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(request).unwrap()
}

fn user(text: &str) -> Value {
    json!(Message::user(text))
}

fn result(id: &str, content: Value) -> Value {
    json!({ "role": "tool", "content": [{ "type": "tool_result", "tool_use_id": id, "content": content }] })
}

fn tools() -> Value {
    json!([{ "name": "f", "description": "Does it", "parameters": { "type": "object", "properties": {} } }])
}

fn body(api: Api, host: &str, request: &ModelRequest) -> Value {
    serde_json::from_slice(&encode(api, host, request).unwrap().body).unwrap()
}
