//! These need an exact order of inputs and times, which the simulation does not reach.

use super::{AgentConfig, Effect, Input, Machine};
use crate::log::Session;
use crate::protocol::*;
use std::sync::Arc;
use uuid::Uuid;

/// Gives a machine that has called its model at the time 0, and that call.
fn calling_model(budget: Budget) -> (Machine, OpId) {
    let agent = Profile { models: vec![Model::default()], ..Profile::default() };
    let config = AgentConfig { setup: Setup { agent, ..Setup::default() }, ..AgentConfig::default() };
    let mut machine = Machine::new(Session::new("s".into()), Arc::new(config), Uuid::nil());
    let run = NewRun { messages: vec![Message::user("go")], ..NewRun::default() };
    let limits = RunLimits { budget: Some(budget), ..RunLimits::default() };
    machine.open(Opening::Run(Box::new(run)), limits, OnInterrupt::Hold, false, 0);
    machine.poll_commit();
    let op = machine.poll_effects().find_map(|it| if let Effect::CallModel { op, .. } = it { Some(op) } else { None });
    (machine, op.unwrap())
}

#[test]
fn a_stream_that_never_pauses_does_not_hold_off_a_deadline() {
    let token = || Delta::Token { data: "a".into() };
    let from_rust = |op| Input::Deltas(op, vec![token()]);
    let from_host = |id| Input::Command(Command::Delta { id, delta: token() });
    for input in [&from_rust as &dyn Fn(OpId) -> Input, &from_host] {
        let (mut machine, op) = calling_model(Budget { max_duration_ms: Some(100), ..Budget::default() });
        let deadline = machine.deadline().unwrap();
        let is_aborted = [deadline - 1, deadline].map(|now| {
            machine.handle(input(op), now);
            machine.poll_effects().any(|effect| matches!(effect, Effect::AbortModel(_)))
        });
        assert_eq!(is_aborted, [false, true]);
    }
}
