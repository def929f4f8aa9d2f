//! Most servers open every Chat chunk with the same id, time and model, which are over half of its bytes.

use crate::provider::json::{fields, parse};
use std::borrow::Cow;

/// Some servers change theirs with every chunk, and learning one costs a parse.
const MOST_LEARNT: usize = 8;

fields! {
    News { choices, usage, error }
}

/// The fields before `choices` in a chunk that has been read whole.
#[derive(Default)]
pub struct Preamble {
    /// From the opening brace to the comma after the last of them.
    text: Option<String>,
    learnt: usize,
}

impl Preamble {
    /// `chunk` without the fields that only repeat an earlier chunk's.
    pub fn strip<'a>(&mut self, chunk: &'a str) -> Cow<'a, str> {
        match self.text.as_deref().and_then(|text| chunk.strip_prefix(text)) {
            Some(rest) if rest.starts_with('"') => return ["{", rest].concat().into(),
            _ if self.learnt < MOST_LEARNT => {
                self.learnt += 1;
                self.text = preamble_of(chunk);
            }
            _ => {}
        }
        chunk.into()
    }
}

fn preamble_of(chunk: &str) -> Option<String> {
    let before = chunk.split_once("\"choices\"")?.0;
    // If this parses, the key was the chunk's own, and not inside one of its values.
    let closed = format!("{before}\"choices\":null}}");
    let News { choices, usage, error } = parse(&closed).ok()?;
    (![choices, usage, error].iter().any(|field| field.is_filled())).then(|| before.to_owned())
}

#[cfg(test)]
mod tests {
    use super::Preamble;

    fn second(first: &str, second: &str) -> String {
        let mut preamble = Preamble::default();
        assert_eq!(preamble.strip(first), first);
        preamble.strip(second).into_owned()
    }

    #[test]
    fn only_an_exact_repeat_is_left_out() {
        let first = r#"{"id":"a", "choices":[1]}"#;
        assert_eq!(second(first, r#"{"id":"a", "choices":[2]}"#), r#"{"choices":[2]}"#);
        assert_eq!(second(first, r#"{"id":"a", "error":"x"}"#), r#"{"error":"x"}"#);
        for other in [r#"{"id":"b", "choices":[2]}"#, r#"{"id":"a", }"#] {
            assert_eq!(second(first, other), other);
        }
    }

    #[test]
    fn usage_and_the_inside_of_a_value_are_never_left_out() {
        for chunk in [r#"{"usage":{"prompt_tokens":1},"choices":[]}"#, r#"{"x":{"choices":[]},"choices":[]}"#] {
            assert_eq!(second(chunk, chunk), chunk);
        }
    }
}
