//! What ships beside the agent and needs no more than a user's hook can see.
//!
//! Calls here block on the disk or the CPU: make them off the event loop and off the async runtime.

mod definitions;
mod disk;
mod evaluator;
mod file_name;
mod front_matter;
mod lenient_yaml;
mod memory;
mod notebook;
mod ranking;
mod recall;

pub use definitions::*;
pub use evaluator::*;
pub use file_name::*;
pub use memory::*;
pub use notebook::*;
pub use recall::*;
