//! The built-ins.

use crate::builtin;
use crate::protocol::to_json;
use napi::bindgen_prelude::*;
use napi_derive::napi;

/// Blocks on the disk, as `registerFromDirectory` is synchronous.
#[napi(catch_unwind)]
pub fn load_definitions(dir: String) -> Result<String> {
    Ok(to_json(&builtin::load_definitions(dir.as_ref())?))
}
