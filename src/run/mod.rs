//! The state machine of a run. It has no I/O and no clock: inputs come in through `handle`, and records and effects go
//! out through `poll_commit` and `poll_effects`. The caller stores the commit before it performs the effects.
//!
//! After each input the machine compares the log with what it has in flight, and starts whatever is missing. A
//! resumed run has nothing in flight, so resuming needs no code of its own.
//!
//! Four parts each keep their own work in flight private: `lifecycle`, `model`, `tools` and `waits`. No part changes
//! another's state. It writes a record or asks for a stop in the shared `Context`, and the others act on that when
//! `Machine::advance` next comes round to them.

mod budget;
mod config;
mod context;
mod handoff;
mod host;
mod inbox;
mod lifecycle;
mod machine;
mod model;
mod needs;
mod offline;
mod rewind;
mod schema;
mod stop;
mod team;
#[cfg(test)]
mod tests;
mod tools;
mod waits;
pub mod work;

pub use config::{AgentConfig, Tool, disallows_any};
pub use context::Commit;
pub use lifecycle::{check_input, outgoing_steer};
pub use machine::{Effect, Input, Machine};
pub use model::split_goto;
pub use needs::{Obstacle, Shortfall, obstacles, shortfalls};
pub use offline::{cancelled, created, forked};
pub use rewind::rewound;
pub use schema::Schema;
pub use tools::offload::ResultRead;
pub use waits::{check_content, check_decision};
