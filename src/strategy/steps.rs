//! Plans that the agent works through itself: the planner, plan-solve and fusion.

use super::{Builtin, Move, Position, Verdict, change, parse, refuse_plan, tell};
use crate::log::Due;
use crate::protocol::*;
use serde::Deserialize;
use serde_json::json;

pub const SUBMIT_PLAN: &str = "submit_plan";
const FAIL_STEP: &str = "fail_step";
const DEFAULT_MAX_STEPS: usize = 10;
const DEFAULT_REPLAN_THRESHOLD: u32 = 2;

const WORKING: &str = "You are then given the steps one at a time. Do only the step that you were given, and end it \
    by replying with its result and no tool call. If it cannot be done, call fail_step.";

pub fn instructions(strategy: Strategy) -> String {
    match strategy {
        Strategy::Planner(_) => "Make a plan for the user's task, and do not carry it out. Use your other tools only \
            to learn what the plan needs. Then call submit_plan."
            .into(),
        Strategy::Fusion(_) => format!(
            "If the user's task is simple, just do it. If it takes several dependent steps, first call submit_plan. \
             {WORKING}"
        ),
        _ => format!("First call submit_plan with a plan for the user's task. {WORKING}"),
    }
}

fn max_steps(settings: PlanSettings) -> usize {
    settings.max_plan_steps.unwrap_or(DEFAULT_MAX_STEPS)
}

pub fn submit_plan(settings: PlanSettings) -> (Builtin, ToolSpec) {
    let steps =
        json!({ "type": "array", "items": { "type": "string" }, "minItems": 1, "maxItems": max_steps(settings) });
    let parameters = json!({ "type": "object", "properties": { "steps": steps }, "required": ["steps"] });
    let description = "Submit the steps that remain to be done, in order, each as one short sentence.";
    (Builtin::SubmitPlan, ToolSpec::builtin(SUBMIT_PLAN, description, parameters))
}

pub fn fail_step() -> (Builtin, ToolSpec) {
    let parameters =
        json!({ "type": "object", "properties": { "reason": { "type": "string" } }, "required": ["reason"] });
    (Builtin::FailStep, ToolSpec::builtin(FAIL_STEP, "Say that the current step cannot be done, and why.", parameters))
}

pub fn lacks_first_plan(at: &Position) -> bool {
    matches!(at.strategy, Strategy::Planner(_) | Strategy::PlanSolve(_)) && at.conv.plan.rounds == 0
}

/// A planner with tools may look around first, until it has once ended without a plan.
pub fn must_plan_now(at: &Position, has_other_tools: bool) -> bool {
    let looks_around = matches!(at.strategy, Strategy::Planner(_)) && has_other_tools;
    lacks_first_plan(at) && !(looks_around && at.conv.misses(Miss::Plan).is_empty())
}

pub fn tools_barred(at: &Position) -> Option<&'static str> {
    let (Strategy::PlanSolve(settings) | Strategy::Fusion(settings)) = at.strategy else { return None };
    let unconfirmed = at.conv.plan.due.is_some() && settings.confirm_plan == Some(true);
    (lacks_first_plan(at) || unconfirmed).then_some("No tool runs without a plan. Call submit_plan first.")
}

pub fn judge_plan(at: &Position, settings: PlanSettings, args: &Dict) -> Verdict {
    match planned_steps(at, settings, args) {
        Ok(steps) => {
            let review = settings.confirm_plan == Some(true);
            Verdict::Reply(vec![Entry::PlanSet { steps, review }], "The plan is recorded.".into())
        }
        Err(reason) => refuse_plan(reason),
    }
}

/// The steps that have ended, then the new ones.
fn planned_steps(at: &Position, settings: PlanSettings, args: &Dict) -> Result<Vec<Step>, String> {
    #[derive(Deserialize)]
    struct Submitted {
        steps: Vec<String>,
    }
    let Submitted { steps: new } = parse(args)?;
    if new.is_empty() || new.len() > max_steps(settings) {
        return Err(format!("The plan has {} steps, and must have from 1 to {}.", new.len(), max_steps(settings)));
    }
    if let Some(blank) = new.iter().position(|step| step.trim().is_empty()) {
        return Err(format!("Step {} is blank.", blank + 1));
    }
    let has_ended = |step: &&Step| matches!(step.status, StepStatus::Done | StepStatus::Failed);
    let mut steps: Vec<Step> = at.conv.plan.steps.iter().filter(has_ended).cloned().collect();
    for description in new {
        steps.push(Step { id: (steps.len() + 1).to_string(), description, status: StepStatus::Pending, job: None });
    }
    Ok(steps)
}

pub fn judge_failure(at: &Position) -> Verdict {
    match at.conv.plan.with_status(StepStatus::Running).next() {
        Some(step) => Verdict::Reply(vec![change(step, StepStatus::Failed)], "The step is marked as failed.".into()),
        None => Verdict::Refuse(vec![], "No step is under way.".into()),
    }
}

pub fn next_of_planner(at: &Position) -> Move {
    if lacks_first_plan(at) {
        return ask_for_plan(at);
    }
    // Feedback goes to the model until it has planned again, or has replied that the plan stands.
    if at.conv.plan.has_feedback && at.conv.candidate.is_none() {
        return Move::Reason;
    }
    let lines: Vec<_> = at.conv.plan.steps.iter().map(|step| format!("{}. {}", step.id, step.description)).collect();
    Move::Answer(lines.join("\n"))
}

fn ask_for_plan(at: &Position) -> Move {
    if at.conv.candidate.is_none() {
        return Move::Reason;
    }
    let missed = Entry::Missed { what: Miss::Plan, reason: "It replied without calling submit_plan.".into() };
    Move::Record(vec![missed, tell("Call submit_plan with the steps of your plan.")])
}

pub fn next(at: &Position, settings: PlanSettings) -> Move {
    let (conv, plan) = (at.conv, &at.conv.plan);
    if lacks_first_plan(at) {
        return ask_for_plan(at);
    }
    if let Some(step) = plan.with_status(StepStatus::Running).next() {
        let threshold = settings.replan_threshold.unwrap_or(DEFAULT_REPLAN_THRESHOLD);
        return match &conv.candidate {
            Some(_) => Move::Record(vec![change(step, StepStatus::Done)]),
            None if conv.failures_in_a_row >= threshold => Move::Record(vec![change(step, StepStatus::Failed)]),
            None => Move::Reason,
        };
    }
    let next_step = plan.with_status(StepStatus::Pending).next();
    match (plan.due, next_step) {
        _ if plan.rounds == 0 => at.answer_or_reason(),
        (Some(due), _) if !plan.is_announced => Move::Record(vec![tell(revision_request(due))]),
        // The model answered in place of planning again, so it has given up on the rest.
        (Some(_), Some(step)) if conv.candidate.is_some() => {
            let skipped = plan.with_status(step.status).map(|step| change(step, StepStatus::Skipped));
            Move::Record(skipped.collect())
        }
        (None, Some(step)) => {
            let order = format!("Do step {} of {}: {}", step.id, plan.steps.len(), step.description);
            Move::Record(vec![change(step, StepStatus::Running), tell(order)])
        }
        (None, None) if !plan.is_announced => {
            Move::Record(vec![tell("The plan is done. Give the user your final answer.")])
        }
        _ => at.answer_or_reason(),
    }
}

fn revision_request(due: Due) -> String {
    let cause = match due {
        Due::StepFailed => "That step failed. The steps before it stay done.",
        Due::Rejected => "The plan was rejected.",
    };
    format!("{cause} Call submit_plan with new steps for what remains, or tell the user why it cannot be done.")
}
