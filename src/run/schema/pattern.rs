//! `pattern`, with its backtracking on the meter. The engine bounds one match and does not say what it used, so a
//! match is tried with ever larger allowances, each paid for in advance.

use super::meter;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::{Value, json};
use std::sync::OnceLock;

const BACKTRACKS: [usize; 5] = [1, 16, 256, 4096, 100_000];

pub struct Pattern {
    source: Value,
    matchers: [OnceLock<Option<Validator>>; BACKTRACKS.len()],
}

impl Pattern {
    pub fn new(source: &Value) -> Result<Self, ValidationError<'static>> {
        let pattern = Self { source: source.clone(), matchers: Default::default() };
        let first = pattern.compile(BACKTRACKS[0])?;
        pattern.matchers[0].get_or_init(|| Some(first));
        Ok(pattern)
    }

    fn compile(&self, backtracks: usize) -> Result<Validator, ValidationError<'static>> {
        let options = PatternOptions::fancy_regex().backtrack_limit(backtracks);
        jsonschema::options().with_pattern_options(options).build(&json!({ "pattern": self.source }))
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        let miss = || ValidationError::custom(format!("the text does not match {}", self.source));
        self.is_valid(value).then_some(()).ok_or_else(miss)
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let Value::String(text) = value else { return true };
        for (backtracks, matcher) in BACKTRACKS.into_iter().zip(&self.matchers) {
            // After each backtrack the engine may read the whole text again.
            meter::spend(backtracks.saturating_mul(1 + text.len() / meter::BYTES_PER_STEP));
            let Some(matcher) = matcher.get_or_init(|| self.compile(backtracks).ok()) else { break };
            match matcher.validate(value).as_ref().map_err(ValidationError::kind) {
                Ok(()) => return true,
                Err(ValidationErrorKind::Pattern { .. }) => return false,
                Err(_) => {}
            }
        }
        meter::give_up()
    }
}
