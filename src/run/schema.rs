use crate::protocol::{Dict, ErrorCode, Result, limits};
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

/// Enough for any pattern that people write, and small enough that a runaway one ends in milliseconds.
const BACKTRACK_LIMIT: usize = 100_000;
const FAULTS_SHOWN: usize = 5;
const FAULT_CHARS: usize = 300;

/// A compiled JSON Schema.
#[derive(Debug)]
pub struct Schema(Validator);

impl Schema {
    /// `what` names the schema in the error.
    pub fn compile(what: &str, schema: &Dict) -> Result<Self> {
        limits::check_dict_nesting(what, schema)?;
        let options =
            jsonschema::options().with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT));
        let invalid = |error| ErrorCode::InvalidArgument.error(format!("{what} is not valid JSON Schema: {error}."));
        options.build(&Value::Object(schema.clone())).map(Self).map_err(invalid)
    }

    /// Says what is wrong in words that a model can act on.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let faults = self.0.iter_errors(value).take(FAULTS_SHOWN).map(|error| {
            let mut fault = error.to_string();
            if fault.len() > FAULT_CHARS {
                fault = error.masked().to_string().chars().take(FAULT_CHARS).collect();
            }
            match error.instance_path().to_string() {
                path if path.is_empty() => fault,
                path => format!("at {path}: {fault}"),
            }
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}
