//! The core of runspool. `docs/architecture.md` is the map.

pub mod builtin;
pub mod driver;
mod file_system;
pub mod json_schema;
pub mod log;
#[cfg(feature = "node")]
pub mod node;
pub mod protocol;
pub mod provider;
pub mod ranking;
pub mod run;
pub mod store;
pub mod strategy;
