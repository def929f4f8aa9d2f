//! How each kind of agent chooses what to do next. A strategy is a pure function of the log: plans and jobs reach it
//! as calls of built-in tools, and it gives records back. Waits, crashes and budgets are the machine's business.

mod jobs;
mod steps;
mod sub_agents;
mod team;

use crate::log::{Call, Conversation, Session};
use crate::protocol::*;
use serde::de::DeserializeOwned;
use std::sync::Arc;

pub use jobs::SUBMIT_JOBS;
pub use steps::SUBMIT_PLAN;
pub use sub_agents::SPAWN_SUBAGENT;
pub use team::{TRANSFER_PREFIX, input_of, transfer_result, transfer_tool};

/// How often a bad plan goes back to the model before the run fails.
const PLAN_RETRIES: usize = 3;

/// A tool that the runtime itself carries out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    SubmitPlan,
    FailStep,
    SubmitJobs,
    Spawn,
    Transfer,
    /// The machine answers these two itself, since no strategy knows the agent's tools or the store.
    SearchTools,
    ReadResult,
}

impl Builtin {
    /// Whether hooks guard its calls like any other tool's, since other agents act or a tool's text reaches the model.
    pub fn is_guarded(self) -> bool {
        matches!(self, Self::SubmitJobs | Self::Spawn | Self::Transfer | Self::ReadResult)
    }

    /// Whether its arguments are a plan, so that unreadable ones use up a try.
    pub fn plans(self) -> bool {
        matches!(self, Self::SubmitPlan | Self::SubmitJobs)
    }
}

/// Refuses a run that the agent's strategy could not carry out.
pub fn check_run(setup: &Setup, has_output: bool) -> Result<()> {
    let message = match setup.agent.strategy {
        Strategy::Planner(_) if has_output => "A PlannerAgent takes no `output`. Read `result.plan` instead.",
        Strategy::Orchestrator(_) if setup.sub_agents.is_empty() => {
            "An OrchestratorAgent needs sub-agents. Pass `subAgents` or `subAgentsDir`."
        }
        _ => return setup.teammates.iter().try_for_each(|teammate| check_teammate(setup, teammate, has_output)),
    };
    Err(ErrorCode::InvalidArgument.error(message))
}

fn check_teammate(setup: &Setup, Teammate { agent, sub_agents }: &Teammate, has_output: bool) -> Result<()> {
    let is_target = setup.profiles().any(|profile| profile.handoffs.contains(&agent.name));
    let message = match agent.strategy {
        Strategy::Planner(_) if has_output && is_target => "is a PlannerAgent, and cannot give the run's `output`",
        Strategy::Orchestrator(_) if sub_agents.is_empty() => "is an OrchestratorAgent, and needs `subAgents`",
        _ => return Ok(()),
    };
    Err(ErrorCode::InvalidArgument.error(format!("The agent {:?} {message}.", agent.name)))
}

/// What to do when no call is open.
#[derive(Debug)]
pub enum Move {
    Reason,
    Record(Vec<Entry>),
    Answer(String),
    Fail(Error),
}

/// What to do about a call of a built-in tool.
#[derive(Debug)]
pub enum Verdict {
    Reply(Vec<Entry>, String),
    Refuse(Vec<Entry>, String),
    Delegate(Vec<Entry>),
    Fail(Error),
}

/// What a delegating call needs next.
#[derive(Debug)]
pub enum Progress {
    Wait,
    Record(Vec<Entry>),
    Spawn { agent: String, input: String, job: Option<String> },
    Done(ToolOutput),
}

/// A conversation, with all that its strategy may know.
pub struct Position<'a> {
    pub session: &'a Session,
    pub conv: &'a Conversation,
    pub strategy: Strategy,
    pub sub_agents: &'a [Profile],
    pub max_depth: usize,
}

impl Position<'_> {
    /// This is appended to the system prompt. It never changes within a session, so that prompt caches stay valid.
    pub fn instructions(&self) -> Option<String> {
        match self.strategy {
            Strategy::React => None,
            Strategy::Orchestrator(settings) => Some(jobs::instructions(settings, self.sub_agents)),
            _ => Some(steps::instructions(self.strategy)),
        }
    }

    /// The strategy's own tools.
    pub fn tools(&self) -> Vec<(Builtin, ToolSpec)> {
        match self.strategy {
            Strategy::React => vec![],
            Strategy::Planner(settings) => vec![steps::submit_plan(settings)],
            Strategy::PlanSolve(settings) | Strategy::Fusion(settings) => {
                vec![steps::submit_plan(settings), steps::fail_step()]
            }
            Strategy::Orchestrator(_) => vec![jobs::submit_jobs(self.sub_agents)],
        }
    }

    /// An orchestrator has none, since it would get round the limits on jobs.
    pub fn spawn_tool(&self) -> Option<(Builtin, ToolSpec)> {
        let offered = !self.sub_agents.is_empty() && !matches!(self.strategy, Strategy::Orchestrator(_));
        offered.then(|| sub_agents::spawn_tool(self.sub_agents))
    }

    pub fn tool_choice(&self, has_other_tools: bool) -> Option<ToolChoice> {
        steps::must_plan_now(self, has_other_tools).then(|| ToolChoice::Named { name: steps::SUBMIT_PLAN.into() })
    }

    /// Why no tool but the strategy's own may run now.
    pub fn tools_barred(&self) -> Option<&'static str> {
        steps::tools_barred(self)
    }

    pub fn next(&self) -> Move {
        let misses = self.conv.misses(Miss::Plan);
        if let Some(reason) = misses.last().filter(|_| misses.len() > PLAN_RETRIES) {
            let message = format!("The model gave no valid plan in {} tries. The last: {reason}", misses.len());
            return Move::Fail(ErrorCode::InvalidOutput.error(message));
        }
        match (self.strategy, &self.conv.candidate) {
            (_, Some(candidate)) if candidate.is_final => Move::Answer(candidate.text.clone()),
            (Strategy::Planner(_), _) => steps::next_of_planner(self),
            (Strategy::PlanSolve(settings) | Strategy::Fusion(settings), _) => steps::next(self, settings),
            (Strategy::React | Strategy::Orchestrator(_), _) => self.answer_or_reason(),
        }
    }

    /// Whether the reply to the next model call could be the run's answer.
    pub fn expects_answer(&self) -> bool {
        let in_step = self.conv.plan.with_status(StepStatus::Running).next().is_some();
        !in_step && !steps::lacks_first_plan(self)
    }

    pub fn judge(&self, tool: Builtin, args: &Dict) -> Verdict {
        match (tool, self.strategy) {
            (Builtin::SubmitPlan, Strategy::Planner(it) | Strategy::PlanSolve(it) | Strategy::Fusion(it)) => {
                steps::judge_plan(self, it, args)
            }
            (Builtin::SubmitJobs, Strategy::Orchestrator(settings)) => jobs::judge(self, settings, args),
            (Builtin::Transfer, _) => Verdict::Delegate(vec![]),
            (Builtin::FailStep, _) => steps::judge_failure(self),
            _ => sub_agents::judge(self, args),
        }
    }

    pub fn progress(&self, call: &Call) -> Progress {
        match self.strategy {
            Strategy::Orchestrator(settings) if call.name() == jobs::SUBMIT_JOBS => {
                jobs::progress(self, settings, call)
            }
            _ => sub_agents::progress(self, call),
        }
    }

    /// The names of the sub-agents that an open call has yet to start.
    pub fn agents_to_start(&self, call: &Call) -> Vec<String> {
        match (self.strategy, call.name()) {
            (Strategy::Orchestrator(_), SUBMIT_JOBS) => jobs::agents_to_start(self, call),
            (_, SPAWN_SUBAGENT) => match sub_agents::progress(self, call) {
                Progress::Spawn { agent, .. } => vec![agent],
                _ => vec![],
            },
            _ => vec![],
        }
    }

    fn answer_or_reason(&self) -> Move {
        self.conv.candidate.as_ref().map_or(Move::Reason, |candidate| Move::Answer(candidate.text.clone()))
    }
}

/// A message from the runtime to the model.
pub fn tell(text: impl Into<String>) -> Entry {
    Entry::MessageAdded { message: Arc::new(Message::user(text)), source: Source::Runtime }
}

fn parse<T: DeserializeOwned>(args: &Dict) -> Result<T, String> {
    T::deserialize(args).map_err(|error| format!("The arguments do not fit the schema: {error}."))
}

fn refuse_plan(reason: String) -> Verdict {
    let reply = format!("{reason} Mend that and call the tool again.");
    Verdict::Refuse(vec![Entry::Missed { what: Miss::Plan, reason }], reply)
}

fn change(step: &Step, status: StepStatus) -> Entry {
    Entry::StepChanged { id: step.id.clone(), status }
}
