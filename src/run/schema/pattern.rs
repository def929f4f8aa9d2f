//! `pattern`, with its size and its backtracking on the meter. The engine bounds both but does not say what it used,
//! so each is tried with ever larger allowances, paid for in advance.

use super::meter;
use crate::protocol::Dict;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::{Value, json};
use std::sync::OnceLock;

const BACKTRACKS: [usize; 5] = [1, 16, 256, 4096, 100_000];
const SMALL_SIZES: [usize; 3] = [8 << 10, 128 << 10, 1 << 20];
const LARGEST_SIZE: usize = 10 << 20;

pub struct Pattern {
    source: Value,
    matchers: [OnceLock<Option<Validator>>; BACKTRACKS.len()],
}

impl Pattern {
    pub fn new(source: &Value) -> Result<Self, ValidationError<'static>> {
        let pattern = Self { source: source.clone(), matchers: Default::default() };
        let first = compile(source, BACKTRACKS[0])?;
        pattern.matchers[0].get_or_init(|| Some(first));
        Ok(pattern)
    }
}

fn compile(source: &Value, backtracks: usize) -> Result<Validator, ValidationError<'static>> {
    let within = |size: usize| {
        meter::spend(size / meter::BYTES_PER_STEP);
        let options = PatternOptions::fancy_regex().backtrack_limit(backtracks).size_limit(size);
        jsonschema::options().with_pattern_options(options).build(&json!({ "pattern": source }))
    };
    SMALL_SIZES.into_iter().find_map(|size| within(size).ok()).map_or_else(|| within(LARGEST_SIZE), Ok)
}

/// The validator compiles the keys of `patternProperties` itself, so their size is paid for here.
pub fn pay_for_keys(schema: &Dict) {
    for key in schema.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(Dict::keys) {
        drop(compile(&key.as_str().into(), BACKTRACKS[0]));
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
            let Some(matcher) = matcher.get_or_init(|| compile(&self.source, backtracks).ok()) else { break };
            match matcher.validate(value).as_ref().map_err(ValidationError::kind) {
                Ok(()) => return true,
                Err(ValidationErrorKind::Pattern { .. }) => return false,
                Err(_) => {}
            }
        }
        meter::give_up()
    }
}
