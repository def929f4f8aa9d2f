//! Whatever a history holds and whatever a server refuses of it, a short message is answered in a bounded number of
//! requests.

use crate::agent::{config, dict};
use crate::dice::Dice;
use crate::model::as_host_reply;
use runspool::log::Session;
use runspool::protocol::*;
use runspool::run::{Effect, Input, Machine, created};
use serde_json::json;
use std::{collections::VecDeque, sync::Arc};

const DEFAULT_HISTORIES: u64 = 300;
/// This holds for the histories below, of up to a few megabytes, with up to two providers. It counts summaries too.
const MOST_REQUESTS: usize = 100;
const QUESTION: &str = "Which day comes after Monday?";
const TYPES: [&str; 4] = ["image/png", "image/gif", "application/pdf", "audio/wav"];

struct Server {
    window: usize,
    /// Its tokenizer may be far from the run's guess of four bytes for a token, and of 1,500 tokens for an image.
    bytes_per_token: usize,
    tokens_per_media: usize,
    states_window: bool,
    most_bytes: usize,
    most_media: usize,
    most_media_bytes: usize,
    refused_types: Vec<&'static str>,
    checks_window_first: bool,
}

impl Server {
    fn new(dice: &mut Dice) -> Self {
        let mut limit = |range| dice.maybe(40, range).map_or(usize::MAX, |most| most as usize);
        let (most_bytes, most_media, most_media_bytes) = (limit(8_000..=400_000), limit(0..=8), limit(100..=50_000));
        Self {
            window: dice.one_of([2048, 4096, 8192, 32_000, 200_000]),
            bytes_per_token: dice.roll(2..=6) as usize,
            tokens_per_media: dice.one_of([85, 1500, 6000]),
            states_window: dice.chance(60),
            refused_types: TYPES.into_iter().filter(|_| dice.chance(20)).collect(),
            checks_window_first: dice.chance(50),
            most_bytes,
            most_media,
            most_media_bytes,
        }
    }

    fn reply_to(&self, request: &ModelRequest, dice: &mut Dice) -> Result<Reply> {
        check_history(request.messages.iter().map(|it| &**it)).expect("a request is not a valid history");
        let as_media = |block| {
            if let &ContentBlock::Image(ref it) | &ContentBlock::File(ref it) = block { Some(it) } else { None }
        };
        let media: Vec<&Media> = request.messages.iter().flat_map(|it| it.parts()).filter_map(as_media).collect();
        let size_of = |media: &Media| media.data.as_deref().map_or(0, String::len);
        let contents = request.messages.iter().map(|it| content_size(&it.content) + 20);
        let bytes = contents.sum::<usize>() + request.system.as_ref().map_or(0, String::len);
        let text = bytes - media.iter().map(|it| size_of(it)).sum::<usize>();
        let tokens = text / self.bytes_per_token + media.len() * self.tokens_per_media;

        let is_bad = |it: &&Media| {
            size_of(it) > self.most_media_bytes || self.refused_types.contains(&&*it.mime) || it.name.is_some()
        };
        let refuses_media = media.len() > self.most_media || media.iter().any(is_bad);
        let refuse = |status, code: ErrorCode, words: &str| Err(Error { status: Some(status), ..code.error(words) });
        if bytes > self.most_bytes {
            refuse(413, ErrorCode::BadRequest, "")
        } else if tokens > self.window && (self.checks_window_first || !refuses_media) {
            let stated = format!("prompt is too long: {tokens} tokens > {} maximum", self.window);
            refuse(400, ErrorCode::ContextOverflow, if self.states_window { &stated } else { "" })
        } else if refuses_media {
            refuse(400, ErrorCode::BadRequest, "Invalid request.")
        } else {
            let (prompt_tokens, cached_tokens) = (tokens as u64, dice.maybe(50, 1..=100));
            let usage = TokenUsage { prompt_tokens, total_tokens: prompt_tokens, cached_tokens, ..Default::default() };
            let content = vec![ContentBlock::text("Fine. ".repeat(dice.roll(1..=150) as usize))];
            Ok(Reply { content, usage: Some(usage), stop_reason: "stop".into(), ..Reply::default() })
        }
    }
}

fn text(dice: &mut Dice) -> String {
    let most = if dice.chance(3) { dice.one_of([20_000, 100_000]) } else { dice.one_of([5, 50, 500]) };
    "blå ".repeat(dice.roll(1..=most) as usize)
}

fn content(dice: &mut Dice) -> Vec<ContentBlock> {
    let count = if dice.chance(3) { dice.roll(4..=40) } else { dice.roll(1..=3) };
    let block = |_| {
        if dice.chance(75) {
            return ContentBlock::text(text(dice));
        }
        let (mime, most) = (dice.one_of(TYPES), dice.one_of([100, 5000, 50_000]));
        let (data, name) = ("AAAA".repeat(dice.roll(1..=most) as usize), dice.chance(5).then(|| "corrupt".into()));
        let media = Media { mime: mime.into(), data: Some(std::sync::Arc::new(data)), url: None, name };
        if mime.starts_with("image") { ContentBlock::Image(media) } else { ContentBlock::File(media) }
    };
    (0..count).map(block).collect()
}

fn history(dice: &mut Dice) -> Vec<Message> {
    let mut messages = Vec::new();
    let most = dice.one_of([2, 10, 60]);
    for turn in 0..dice.roll(1..=most) {
        match dice.roll(0..=20) {
            0 => messages.extend((0..dice.roll(50..=500)).map(|_| Message::user("Hello?"))),
            1 => messages.push(Message::new(Role::System, vec![ContentBlock::text(text(dice))])),
            2..=10 => messages.push(Message::new(Role::User, content(dice))),
            11..=15 => messages.push(Message::new(Role::Assistant, vec![ContentBlock::text(text(dice))])),
            _ => {
                let (id, input) = (format!("call_{turn}"), dict(json!({ "text": text(dice) })));
                let call = ContentBlock::ToolUse { id: id.clone(), name: "plain".into(), input, provider_data: None };
                let result = ContentBlock::ToolResult { tool_use_id: id, content: content(dice), is_error: None };
                messages.extend([Message::new(Role::Assistant, vec![call]), Message::new(Role::Tool, vec![result])]);
            }
        }
    }
    messages
}

/// Asks the question in a new process, and gives the requests that it took.
fn ask(session: &mut Session, setup: &Setup, servers: &[Server], dice: &mut Dice) -> Vec<ModelRequest> {
    let mut machine = Machine::new(session.clone(), config(setup.clone()), dice.uuid());
    let run = NewRun { messages: vec![Message::user(QUESTION)], ..NewRun::default() };
    machine.open(Opening::Run(Box::new(run)), RunLimits::default(), OnInterrupt::Return, false, 0);
    let (mut requests, mut inputs) = (Vec::new(), VecDeque::new());
    loop {
        for record in machine.poll_commit().into_iter().flat_map(|commit| commit.records) {
            session.read(&record.encode()).unwrap();
        }
        for effect in machine.poll_effects().collect::<Vec<_>>() {
            match effect {
                Effect::CallModel { op, provider, request, .. } => {
                    inputs.push_back(Input::ModelEnded(op, servers[provider as usize].reply_to(&request, dice)));
                    requests.push(*request);
                }
                Effect::Emit(_, HostEvent::Call { id, call: HostCall::Chat { provider, head, messages, .. } }) => {
                    let request = head.with_messages(session[ROOT].assemble(&messages));
                    let reply = as_host_reply(servers[provider as usize].reply_to(&request, dice));
                    inputs.push_back(Input::Command(Command::Reply { id, reply }));
                    requests.push(request);
                }
                Effect::Seal => inputs.push_back(Input::Sealed),
                Effect::End(outcome) => {
                    assert!(matches!(outcome.conclusion, Conclusion::Succeeded { .. }), "{outcome:?}");
                    assert!(session == machine.session(), "the stored records say something else than the run knew");
                    return requests;
                }
                _ => {}
            }
        }
        assert!(requests.len() <= MOST_REQUESTS, "it takes too many requests");
        machine.handle(inputs.pop_front().expect("the run hangs"), 0);
    }
}

/// Gives the number of requests that the first question took.
fn try_history(seed: u64) -> usize {
    let dice = &mut Dice::new(seed);
    let servers: Vec<_> = (0..dice.one_of([1, 1, 2])).map(|_| Server::new(dice)).collect();
    let model = |(handle, server): (Handle, &Server)| Model {
        handle,
        name: format!("model {handle}"),
        custom: dice.chance(30),
        context_window: dice.one_of([None, None, Some(server.window as u64), Some(1_000_000)]),
        ..Model::default()
    };
    let models = (0..).zip(&servers).map(model).collect();
    let agent = Profile { models, system: Some("Be kind. ".repeat(dice.roll(1..=100) as usize)), ..Profile::default() };
    let keep_turns = dice.maybe(30, 1..=6).map(|turns| turns as usize);
    let setup = Setup { agent, compaction: Some(Compaction { keep_turns, ..Default::default() }), ..Setup::default() };

    let mut session = Session::new("session".into());
    let commit = created(session.id.clone(), history(dice), dice.uuid(), 0).unwrap().unwrap();
    commit.records.iter().for_each(|record| session.apply(record));
    let imported = session[ROOT].transcript(0);

    let [first, _] = [(); 2].map(|()| {
        let requests = ask(&mut session, &setup, &servers, dice);
        let last = requests.last().and_then(|request| request.messages.last());
        assert_eq!(last, Some(&Arc::new(Message::user(QUESTION))), "the model was not sent the question");
        requests.len()
    });
    assert!(session[ROOT].transcript(0).starts_with(&imported), "the log has lost something");
    first
}

#[test]
fn a_short_message_is_always_answered() {
    let histories = crate::setting("RUNSPOOL_SIM_HISTORIES").unwrap_or(DEFAULT_HISTORIES);
    let count = |seed| std::panic::catch_unwind(|| try_history(seed)).unwrap_or_else(|_| panic!("seed {seed} fails"));
    let mut counts: Vec<_> = (0..histories).map(count).collect();
    counts.sort_unstable();
    let [median, high, most] = [50, 99, 100].map(|percent| counts[(counts.len() - 1) * percent / 100]);
    println!("{histories} histories took {median} requests at the median, {high} at 99%, and {most} at most");
    assert!(median > 1, "the servers refuse too little to show anything");
}
