//! A host reply of the wrong kind must fail the run, and never read as "go on".

use crate::agent::{config, dict, schema};
use runspool::log::Session;
use runspool::protocol::*;
use runspool::run::{Effect, Input, Machine};
use serde_json::json;
use std::collections::{HashSet, VecDeque};
use std::mem::discriminant;

/// The right reply to a call, for a run that calls one tool and then answers.
fn right_reply(call: &HostCall, session: &Session) -> HostReply {
    match call {
        HostCall::Sync => HostReply::Sync,
        HostCall::Prompt { .. } => HostReply::Prompt { system: "Be brief.".into() },
        HostCall::Input { .. } => HostReply::Input(Default::default()),
        HostCall::PreReasoning { .. } => HostReply::PreReasoning(Default::default()),
        HostCall::ApiKey { .. } => HostReply::ApiKey { key: "key".into() },
        HostCall::Chat { .. } => {
            let (id, name, input) = ("call".into(), "wary".into(), dict(json!({ "n": 1 })));
            let block = match session[ROOT].iterations {
                0 => ContentBlock::ToolUse { id, name, input, provider_data: None },
                _ => ContentBlock::text(to_json(&input)),
            };
            HostReply::Chat(CustomReply { content: vec![block], ..Default::default() })
        }
        HostCall::PostReasoning { .. } => HostReply::PostReasoning(Default::default()),
        HostCall::CheckArgs { .. } => HostReply::CheckArgs { error: None },
        HostCall::PreActing { .. } => HostReply::PreActing(Default::default()),
        HostCall::NeedsApproval { .. } => HostReply::NeedsApproval { needed: true },
        HostCall::Approve { .. } => HostReply::Approve { decision: dict(json!({ "approved": true })) },
        HostCall::Execute { .. } => HostReply::Execute(ToolOutput::text("The tool's own words.", false)),
        HostCall::Reconcile { .. } => HostReply::Reconcile { finding: Reconciliation::Unknown },
        HostCall::PostActing { .. } => HostReply::PostActing(Default::default()),
        HostCall::CheckOutput { .. } => HostReply::CheckOutput { error: None },
    }
}

/// Runs an agent that makes every kind of host call, and gives the `wrong` reply to the call with that index.
fn run(wrong: Option<(usize, &HostReply)>) -> (Outcome, Vec<(HostCall, HostReply)>) {
    use Hook::*;
    let agent = Profile {
        asks_for_system: true,
        checks_output: true,
        models: vec![Model { custom: true, asks_for_key: true, ..Model::default() }],
        tools: (0..6).collect(),
        hooks: vec![OnInput, OnPreReasoning, OnPostReasoning, OnPreActing, OnPostActing, OnToolEnd],
        ..Profile::default()
    };
    let config = config(Setup { agent, has_approver: true, ..Setup::default() });
    let mut machine = Machine::new(Session::new("session".into()), config, uuid::Uuid::nil());
    let run = NewRun { messages: vec![Message::user("Go.")], output: Some(schema()), ..NewRun::default() };
    machine.open(Opening::Run(Box::new(run)), RunLimits::default(), OnInterrupt::Return, false, 0);
    let (mut calls, mut inputs) = (Vec::new(), VecDeque::new());
    loop {
        for effect in machine.poll_effects().collect::<Vec<_>>() {
            match effect {
                Effect::Emit(_, HostEvent::Call { id, call }) => {
                    let wrong = wrong.filter(|(at, _)| *at == calls.len());
                    let reply = wrong.map_or_else(|| right_reply(&call, machine.session()), |(_, it)| it.clone());
                    calls.push((call, reply.clone()));
                    inputs.push_back(Input::Command(Command::Reply { id, reply }));
                }
                Effect::Seal => inputs.push_back(Input::Sealed),
                Effect::End(outcome) => return (*outcome, calls),
                _ => {}
            }
        }
        machine.handle(inputs.pop_front().expect("the run hangs"), 0);
    }
}

#[test]
fn a_reply_of_the_wrong_kind_fails_the_run() {
    let (outcome, calls) = run(None);
    assert!(matches!(outcome.conclusion, Conclusion::Succeeded { .. }), "{outcome:?}");
    assert_eq!(calls.iter().map(|(call, _)| discriminant(call)).collect::<HashSet<_>>().len(), 14);

    let others = [
        HostReply::NotRun,
        HostReply::ChatFailed(ChatError::default()),
        HostReply::Reconcile { finding: Reconciliation::Retry },
    ];
    for (at, (call, right)) in calls.iter().enumerate() {
        for wrong in calls.iter().map(|(_, reply)| reply).chain(&others) {
            let is_allowed = matches!(
                (call, wrong),
                (HostCall::PreActing { .. } | HostCall::Execute { .. }, HostReply::NotRun)
                    | (HostCall::Chat { .. }, HostReply::ChatFailed(_))
            );
            if is_allowed || discriminant(wrong) == discriminant(right) {
                continue;
            }
            let (outcome, made) = run(Some((at, wrong)));
            let Conclusion::Failed { error } = &outcome.conclusion else { panic!("{call:?} goes on after {wrong:?}") };
            assert!(error.code == ErrorCode::Internal && error.message.contains("wrong kind"), "{call:?}: {error}");
            assert!(made[at + 1..].iter().all(|(later, _)| *later == HostCall::Sync), "{call:?} leads to {made:?}");
            let has_passed = calls[..at].iter().any(|(earlier, _)| matches!(earlier, HostCall::PostActing { .. }));
            assert_eq!(to_json(&outcome.messages).contains("own words"), has_passed, "{call:?}");
        }
    }
}
