use super::*;
use crate::provider::encode::{encode as encode_after, prefix::Prefixes};
use proptest::{collection::vec, prelude::*, sample::select, strategy::Strategy, test_runner::RngSeed};
use std::sync::Arc;

/// Encodes as an endpoint does, checks the body against a fresh one, and says how many messages were copied.
fn send(prefixes: &Prefixes, api: Api, request: &ModelRequest) -> (usize, Provenance) {
    let mut prefix = prefixes.take(api, request);
    let copied = prefix.message_count();
    let (ours, fresh) = (encode_after(api, HOST, request, &mut prefix).unwrap(), encode(api, HOST, request).unwrap());
    prefixes.put(prefix);
    assert_eq!(String::from_utf8(ours.body), String::from_utf8(fresh.body));
    assert_eq!(ours.provenance.prefix, fresh.provenance.prefix);
    (copied, ours.provenance)
}

fn add(request: &mut ModelRequest, message: Value) {
    request.messages.push(Arc::new(serde_json::from_value(message).unwrap()));
}

fn add_exchange(request: &mut ModelRequest, text: &str) {
    add(request, json!({ "role": "assistant", "content": [ContentBlock::text(text)] }));
    add(request, user("More"));
}

fn long_chat(text: &str) -> ModelRequest {
    let mut request = request(json!({ "tools": tools() }));
    (0..16).for_each(|_| add_exchange(&mut request, text));
    request
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Say(&'static str, &'static str),
    Call { thinks: bool },
    ServerCall,
    ServerResult,
    CallOfProgram,
    Rewind(usize),
    Edit(usize),
    Set(&'static str, &'static str),
    SwitchApi,
}

fn step() -> impl Strategy<Value = Step> {
    let settings = [
        ("system", r#""Be brief.""#),
        ("system", "null"),
        ("model", r#""gpt-4o""#),
        ("tools", "[]"),
        ("options", r#"{"extraBody":{"tools":[{"name":"web"}]}}"#),
        ("options", r#"{"extraBody":{"thinking":{"type":"enabled","budget_tokens":2000}}}"#),
        ("options", r#"{"toolChoice":"required"}"#),
    ];
    let roles = select(&["user", "user", "assistant", "assistant", "system"][..]);
    prop_oneof![
        40 => (roles, select(&["Yes", "a \"b\"\n", " "][..])).prop_map(|(role, text)| Step::Say(role, text)),
        40 => any::<bool>().prop_map(|thinks| Step::Call { thinks }),
        3 => select(&[Step::ServerCall, Step::ServerResult, Step::CallOfProgram][..]),
        3 => (1..12usize).prop_map(Step::Rewind),
        1 => (0..40usize).prop_map(Step::Edit),
        3 => select(settings.to_vec()).prop_map(|(key, json)| Step::Set(key, json)),
        1 => Just(Step::SwitchApi),
    ]
}

fn take(step: Step, request: &mut ModelRequest, api: &mut Api, from: &Provenance) {
    let id = format!("call_{}", request.messages.len());
    let reply = |blocks: Vec<Value>| json!({ "role": "assistant", "content": blocks });
    let thinking = |data| json!({ "type": "thinking", "text": "Hm", "provider_data": from.tag(data) });
    let call =
        |data| json!({ "type": "tool_use", "id": id, "name": "f", "input": {}, "provider_data": from.tag(data) });
    let item = |item| reply(vec![thinking(json!({ "server_item": item }))]);
    match step {
        Step::Say(role, text) => add(request, json!({ "role": role, "content": [ContentBlock::text(text)] })),
        Step::Call { thinks } => {
            let thought = thinks.then(|| thinking(json!({ "signature": "s", "field": "reasoning" })));
            add(request, reply(thought.into_iter().chain([call(json!({}))]).collect()));
            add(request, result(&id, json!([ContentBlock::text("Done")])));
        }
        Step::ServerCall => add(request, item(json!({ "type": "server_tool_use", "id": "own", "call_id": "own" }))),
        Step::ServerResult => add(request, item(json!({ "type": "own_result", "tool_use_id": "own" }))),
        Step::CallOfProgram => {
            add(request, reply(vec![call(json!({ "caller": { "tool_id": "own", "caller_id": "own" } }))]));
            add(request, result(&id, json!([])));
        }
        Step::Rewind(by) => request.messages.truncate(request.messages.len().saturating_sub(by)),
        Step::Edit(at) => {
            let message = request.messages.get_mut(at).into_iter();
            message.for_each(|message| Arc::make_mut(message).content.push(ContentBlock::text("Edited")));
        }
        Step::Set(key, json) => {
            let messages = std::mem::take(&mut request.messages);
            let mut fields = json!(request);
            fields[key] = serde_json::from_str(json).unwrap();
            *request = ModelRequest { messages, ..serde_json::from_value(fields).unwrap() };
        }
        Step::SwitchApi => *api = if *api == Api::Chat { Api::Responses } else { Api::Chat },
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 90, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_body_is_the_same_whatever_was_sent_before(mut api in select(&APIS[..]), steps in vec(step(), 10..40)) {
        let (prefixes, mut request) = (Prefixes::default(), long_chat("Yes"));
        for step in steps {
            let (_, provenance) = send(&prefixes, api, &request);
            take(step, &mut request, &mut api, &provenance);
        }
    }
}

#[test]
fn a_long_chat_has_only_its_last_turns_encoded_again() {
    for api in APIS {
        let (prefixes, mut request) = (Prefixes::default(), long_chat("Yes"));
        assert_eq!(send(&prefixes, api, &request).0, 0);
        for _ in 0..3 {
            add_exchange(&mut request, "Yes");
            assert_eq!(request.messages.len() - send(&prefixes, api, &request).0, 8);
        }
    }
}

#[test]
fn tools_that_are_made_anew_keep_the_prefix_unless_their_text_differs() {
    let (prefixes, mut request) = (Prefixes::default(), long_chat("Yes"));
    let offered = [
        ("f", json!({ "type": "object", "required": [] })),
        ("f", json!({ "type": "object", "required": [] })),
        ("f", json!({ "required": [], "type": "object" })),
        ("g", json!({ "required": [], "type": "object" })),
    ];
    let is_kept = offered.map(|(name, schema)| {
        request.tools = vec![Arc::new(ToolSpec::builtin(name, "", schema))];
        send(&prefixes, Api::Messages, &request).0 > 0
    });
    assert_eq!(is_kept, [false, true, false, false]);
}

#[test]
fn what_is_kept_has_a_bound_for_each_session_and_for_all() {
    let (prefixes, text) = (Prefixes::default(), "a".repeat(200_000));
    let is_kept = |request: &ModelRequest| prefixes.take(Api::Chat, request).message_count() > 0;
    let keep = |request: &ModelRequest| {
        let mut prefix = prefixes.take(Api::Chat, request);
        encode_after(Api::Chat, HOST, request, &mut prefix).unwrap();
        prefixes.put(prefix);
    };
    let chats: Vec<_> = (0..14).map(|_| long_chat(&text)).inspect(keep).collect();
    assert_eq!([&chats[0], &chats[3], &chats[13]].map(is_kept), [false, true, true]);
    let large = long_chat(&text.repeat(2));
    keep(&large);
    assert!(!is_kept(&large));
}
