//! The core of runspool. `docs/architecture.md` is the map.

pub mod builtin;
pub mod protocol;
pub mod provider;
pub mod store;
