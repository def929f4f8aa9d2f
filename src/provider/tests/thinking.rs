//! Signed thinking goes back to the model that made it, and to no other.

use super::*;
use std::sync::Arc;

/// Adds a call to `request` that the model made after thinking signed with `signature`, and its result.
fn think_and_call(api: Api, request: &mut ModelRequest, signature: &str) {
    let thinking = match api {
        Api::Chat => chunk(json!({ "reasoning_details": [{ "type": "reasoning.encrypted", "data": signature }] })),
        Api::Messages => json!({ "type": "content_block_start", "index": 9,
            "content_block": { "type": "thinking", "signature": signature } }),
        Api::Responses => json!({ "type": "response.output_item.done",
            "item": { "type": "reasoning", "id": "rs", "summary": [], "encrypted_content": signature } }),
    };
    let bytes = sse(&[vec![thinking], stream(api, &[], &[vec![]])].concat());
    let reply = decode_as(encode(api, HOST, request).unwrap().provenance, [&bytes[..]]).0.unwrap();
    // Through JSON, as it is through a store.
    let messages = [json!(Message::new(Role::Assistant, reply.content)), result("call_0", json!([]))];
    request.messages.extend(messages.map(|message| Arc::new(serde_json::from_value(message).unwrap())));
}

fn sends(api: Api, host: &str, request: &ModelRequest, signature: &str) -> bool {
    body(api, host, request).to_string().contains(signature)
}

#[test]
fn a_signature_goes_to_no_other_api_host_or_model() {
    for api in APIS {
        let mut request = request(json!({}));
        think_and_call(api, &mut request, "SIGNED");
        assert_eq!(APIS.map(|other| sends(other, HOST, &request, "SIGNED")), APIS.map(|other| other == api));
        assert!(!sends(api, "elsewhere.test", &request, "SIGNED"));
        assert!(!sends(api, HOST, &ModelRequest { model: "other".into(), ..request }, "SIGNED"));
    }
}

#[test]
fn claudes_thinking_outlives_moving_cache_markers_but_not_a_changed_prefix() {
    let signatures = ["FIRST", "SECOND", "THIRD"];
    let kept = |request: &ModelRequest| signatures.map(|signature| sends(Api::Messages, HOST, request, signature));
    let mut request = request(json!({ "system": "Be brief", "tools": tools() }));
    signatures.iter().for_each(|signature| think_and_call(Api::Messages, &mut request, signature));
    assert_eq!(kept(&request), [true; 3]);
    assert_eq!(kept(&ModelRequest { system: Some("Be long".into()), ..request.clone() }), [false; 3]);
    assert_eq!(kept(&ModelRequest { tools: Vec::new(), ..request.clone() }), [false; 3]);

    request.messages.insert(3, Arc::new(Message::user("A reminder")));
    assert_eq!(kept(&request), [true, false, false]);
    think_and_call(Api::Messages, &mut request, "AFTERWARDS");
    assert!(sends(Api::Messages, HOST, &request, "AFTERWARDS"));
}

#[test]
fn a_thinking_budget_waits_for_a_new_turn_if_this_one_began_without_thinking() {
    let thinks = |request: &ModelRequest| body(Api::Messages, HOST, request).get("thinking").is_some();
    let start = request(json!({ "model": "claude-haiku-4-5", "options": { "reasoningEffort": "low" } }));
    let (mut own, mut foreign) = (start.clone(), start);
    think_and_call(Api::Messages, &mut own, "SIGNED");
    think_and_call(Api::Chat, &mut foreign, "SIGNED");
    assert_eq!((thinks(&own), thinks(&foreign)), (true, false));
    let answer = Message::new(Role::Assistant, vec![ContentBlock::text("Done")]);
    foreign.messages.extend([answer, Message::user("More")].map(Arc::new));
    assert!(thinks(&foreign));
}

#[test]
fn chat_reasoning_goes_back_under_one_name_with_its_fragments_joined() {
    let detail =
        |text, signature| json!([{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }]);
    let events = [
        chunk(json!({ "reasoning": "A", "reasoning_content": "A", "reasoning_details": detail("A", "") })),
        chunk(json!({ "reasoning": "B", "reasoning_content": "B", "reasoning_details": detail("B", "SIGNED") })),
        chunk(json!({ "content": "Hi" })),
        finish("stop"),
    ];
    let said = Message::new(Role::Assistant, reply(Api::Chat, &events).unwrap().content);
    assert_eq!(
        body(Api::Chat, HOST, &request(json!({ "messages": [user("Go"), said] })))["messages"][1],
        json!({ "role": "assistant", "content": "Hi", "reasoning_content": "AB", "reasoning_details": detail("AB", "SIGNED") })
    );
}

#[test]
fn provider_data_of_any_shape_is_ignored() {
    for data in [json!(7), json!([]), json!({ "version": 2, "data": { "signature": "SIGNED" } })] {
        let content =
            json!([{ "type": "thinking", "text": "SIGNED", "provider_data": data }, ContentBlock::text("Hi")]);
        let request = request(json!({ "messages": [user("Go"), { "role": "assistant", "content": content }] }));
        assert_eq!(APIS.map(|api| sends(api, HOST, &request, "SIGNED")), [false; 3]);
    }
}
