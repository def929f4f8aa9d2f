//! The orchestrator: a graph of jobs, each done by a sub-agent, inside one call of `submit_jobs`.

use super::{Builtin, Position, Progress, Verdict, change, parse, refuse_plan, sub_agents};
use crate::log::Call;
use crate::protocol::*;
use serde::Deserialize;
use serde_json::json;

pub const SUBMIT_JOBS: &str = "submit_jobs";
const DEFAULT_MAX_ROUNDS: u32 = 3;
const DEFAULT_MAX_PARALLEL: usize = 4;
const DEFAULT_MAX_TOTAL: usize = 20;

#[derive(Deserialize)]
struct Submitted {
    jobs: Vec<SubmittedJob>,
}

#[derive(Deserialize)]
struct SubmittedJob {
    id: String,
    agent: String,
    input: String,
    depends_on: Option<Vec<String>>,
}

fn max_rounds(settings: JobSettings) -> u32 {
    settings.max_rounds.unwrap_or(DEFAULT_MAX_ROUNDS)
}

fn max_total(settings: JobSettings) -> usize {
    settings.max_total_nodes.unwrap_or(DEFAULT_MAX_TOTAL)
}

pub fn instructions(settings: JobSettings, agents: &[Profile]) -> String {
    format!(
        "Split the user's task into jobs for sub-agents, and call submit_jobs. Jobs that do not depend on each other \
         run side by side. You may call it {} times, with {} jobs in all. Then join the results into your answer. \
         The sub-agents:\n{}",
        max_rounds(settings),
        max_total(settings),
        sub_agents::roster(agents)
    )
}

pub fn submit_jobs(agents: &[Profile]) -> (Builtin, ToolSpec) {
    let properties = json!({
        "id": { "type": "string", "description": "A short, unique name." },
        "agent": sub_agents::name_schema(agents),
        "input": { "type": "string", "description": "The whole task, since the sub-agent sees no more than this and the results that it depends on." },
        "depends_on": { "type": "array", "items": { "type": "string" }, "description": "The ids of the jobs whose results it needs." },
    });
    let job = json!({ "type": "object", "properties": properties, "required": ["id", "agent", "input"] });
    let jobs = json!({ "type": "array", "items": job, "minItems": 1 });
    let parameters = json!({ "type": "object", "properties": { "jobs": jobs }, "required": ["jobs"] });
    let description = "Run a graph of sub-agent jobs, and get their results.";
    (Builtin::SubmitJobs, ToolSpec::builtin(SUBMIT_JOBS, description, parameters))
}

pub fn judge(at: &Position, settings: JobSettings, args: &Dict) -> Verdict {
    let rounds = max_rounds(settings);
    if at.conv.plan.rounds >= rounds {
        let message = format!("The orchestrator wants more than its {rounds} rounds of jobs. Raise maxRounds.");
        return Verdict::Fail(ErrorCode::MaxIterations.error(message));
    }
    match parse(args).and_then(|submitted| graph(at, settings, submitted)) {
        Ok(steps) => Verdict::Delegate(vec![Entry::PlanSet { steps, review: false }]),
        Err(reason) => refuse_plan(reason),
    }
}

/// The earlier jobs, then the new ones. A new job may take the id of one that failed or was skipped.
fn graph(at: &Position, settings: JobSettings, Submitted { jobs }: Submitted) -> Result<Vec<Step>, String> {
    let room = max_total(settings).saturating_sub(at.conv.plan.total_steps);
    if jobs.is_empty() || jobs.len() > room {
        return Err(format!("There are {} jobs; at least 1 is needed, and maxTotalNodes leaves {room}.", jobs.len()));
    }
    let is_kept = |old: &&Step| old.status == StepStatus::Done || jobs.iter().all(|job| job.id != old.id);
    let mut steps: Vec<Step> = at.conv.plan.steps.iter().filter(is_kept).cloned().collect();
    for SubmittedJob { id, agent, input, depends_on } in jobs {
        sub_agents::check_task(at, &agent, &input)?;
        if id.trim().is_empty() || steps.iter().any(|step| step.id == id) {
            return Err(format!("The job id {id:?} is blank or already taken."));
        }
        let job = Some(Job { agent, depends_on: depends_on.unwrap_or_default() });
        steps.push(Step { id, description: input, status: StepStatus::Pending, job });
    }
    check_order(&steps)?;
    Ok(steps)
}

fn needs(step: &Step) -> &[String] {
    step.job.as_ref().map_or(&[], |job| &job.depends_on)
}

/// Every new job must become ready at some point.
fn check_order(steps: &[Step]) -> Result<(), String> {
    let with_status = |status| steps.iter().filter(move |step| step.status == status);
    let mut done: Vec<&String> = with_status(StepStatus::Done).map(|step| &step.id).collect();
    let mut blocked: Vec<&Step> = with_status(StepStatus::Pending).collect();
    for step in &blocked {
        let is_known = |id: &&String| done.contains(id) || blocked.iter().any(|other| other.id == **id);
        if let Some(unknown) = needs(step).iter().find(|id| !is_known(id)) {
            return Err(format!("Job {:?} depends on {unknown:?}, which is neither done nor a new job.", step.id));
        }
    }
    while let Some(ready) = blocked.iter().position(|step| needs(step).iter().all(|id| done.contains(&id))) {
        done.push(&blocked.remove(ready).id);
    }
    let cycle: Vec<&str> = blocked.iter().map(|step| step.id.as_str()).collect();
    if cycle.is_empty() { Ok(()) } else { Err(format!("These jobs wait on a cycle: {}.", cycle.join(", "))) }
}

fn end_of<'a>(at: &Position<'a>, job: &str) -> Option<&'a Result<String, String>> {
    sub_agents::child(at, |origin| origin.job.as_deref() == Some(job))?.end.as_ref()
}

pub fn progress(at: &Position, settings: JobSettings, call: &Call) -> Progress {
    let plan = &at.conv.plan;
    for step in plan.with_status(StepStatus::Running) {
        match end_of(at, &step.id) {
            Some(Ok(_)) => return Progress::Record(vec![change(step, StepStatus::Done)]),
            Some(Err(_)) => return Progress::Record(vec![change(step, StepStatus::Failed)]),
            None => {}
        }
    }
    let running = plan.with_status(StepStatus::Running).count();
    let has_room = running < settings.max_parallel_nodes.unwrap_or(DEFAULT_MAX_PARALLEL);
    for step in plan.with_status(StepStatus::Pending) {
        let mut needed = plan.steps.iter().filter(|other| needs(step).contains(&other.id)).map(|other| other.status);
        if needed.clone().any(|status| matches!(status, StepStatus::Failed | StepStatus::Skipped)) {
            return Progress::Record(vec![change(step, StepStatus::Skipped)]);
        }
        if let Some(job) = step.job.as_ref().filter(|_| has_room && needed.all(|status| status == StepStatus::Done)) {
            return Progress::Spawn { agent: job.agent.clone(), input: input_of(at, step), job: Some(step.id.clone()) };
        }
    }
    if running > 0 { Progress::Wait } else { Progress::Done(report(at, call)) }
}

pub fn agents_to_start(at: &Position, call: &Call) -> Vec<String> {
    if call.started.is_none() {
        let submitted = parse::<Submitted>(call.args()).map(|it| it.jobs).unwrap_or_default();
        return submitted.into_iter().map(|job| job.agent).collect();
    }
    at.conv.plan.with_status(StepStatus::Pending).filter_map(|step| Some(step.job.as_ref()?.agent.clone())).collect()
}

fn input_of(at: &Position, step: &Step) -> String {
    let results = needs(step).iter().filter_map(|id| {
        let result = end_of(at, id)?.as_ref().ok()?;
        Some(format!("\n\nThe result of job {id:?}:\n{result}"))
    });
    std::iter::once(step.description.clone()).chain(results).collect()
}

/// What came of the jobs that this call submitted.
fn report(at: &Position, call: &Call) -> ToolOutput {
    let submitted = parse::<Submitted>(call.args()).map(|it| it.jobs).unwrap_or_default();
    let steps = at.conv.plan.steps.iter().filter(|step| submitted.iter().any(|job| job.id == step.id));
    let mut is_error = false;
    let mut parts = Vec::new();
    for Step { id, status, .. } in steps {
        is_error |= *status != StepStatus::Done;
        parts.push(match end_of(at, id).filter(|_| *status != StepStatus::Skipped) {
            Some(Ok(answer)) => format!("Job {id:?} is done:\n{answer}"),
            Some(Err(why)) => format!("Job {id:?} failed: {why}"),
            None => format!("Job {id:?} was skipped, since a job that it depends on did not succeed."),
        });
    }
    if is_error {
        parts.push("Submit new jobs for what is missing, or tell the user why it cannot be done.".into());
    }
    ToolOutput::text(parts.join("\n\n"), is_error)
}
