//! The data that every other module shares. `ts/generated/protocol.ts` is generated from it.

mod bounds;
mod command;
mod cut;
mod decision;
mod error;
mod history;
mod host_call;
mod host_event;
mod inbox;
mod json;
pub mod limits;
mod message;
mod model;
mod numbers;
mod outcome;
mod packed;
mod parameters;
mod record;
mod refusal;
mod session;
mod setup;
mod text;
mod trajectory;

pub use bounds::*;
pub use command::*;
pub use cut::*;
pub use decision::*;
pub use error::*;
pub use history::*;
pub use host_call::*;
pub use host_event::*;
pub use inbox::*;
pub use json::*;
pub use message::*;
pub use model::*;
pub use numbers::*;
pub use outcome::*;
pub use packed::*;
pub use parameters::*;
pub use record::*;
pub use refusal::*;
pub use session::*;
pub use setup::*;
pub use text::*;
pub use trajectory::*;

/// A JSON object.
pub type Dict = serde_json::Map<String, serde_json::Value>;
/// Milliseconds since the Unix epoch.
pub type Millis = u64;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
