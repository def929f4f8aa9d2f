//! Model APIs over HTTP. Each API is a pure encoder and a pure decoder; `endpoint` alone does I/O.

mod decode;
mod encode;
mod endpoint;
mod failure;
mod head;
mod http;
mod json;
mod provenance;
mod secrets;
mod target;
#[cfg(test)]
mod tests;

pub use decode::Decoder;
pub use endpoint::{DeltaSink, Endpoint, EndpointConfig};
pub use failure::Failure;
pub use http::Http;
pub use provenance::Provenance;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The wire API that a server speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    #[default]
    Chat,
    Responses,
    Messages,
}
