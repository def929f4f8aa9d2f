//! The data that every other module shares. `ts/protocol.ts` is generated from it.

mod error;
pub mod limits;
mod message;
mod model;
mod outcome;
mod session;

pub use error::*;
pub use message::*;
pub use model::*;
pub use outcome::*;
pub use session::*;

/// A JSON object.
pub type Dict = serde_json::Map<String, serde_json::Value>;
/// Milliseconds since the Unix epoch.
pub type Millis = u64;
