//! Gemini reads a schema as a small part of OpenAPI 3.0, and refuses any keyword that it has no field for.

use super::{describe, tell_in_words};
use crate::json_schema::{list, referent, subschemas, types};
use crate::protocol::{Dict, json_size, to_json};
use serde_json::{Value, json};

/// References are written out in place, which could make a small schema huge.
const MAX_INLINED_BYTES: usize = 256 << 10;
const MAX_INLINED_DEPTH: usize = 16;
/// A model loses nothing with these, so they are not told in words.
const BOOKKEEPING: [&str; 6] = ["$schema", "$id", "$anchor", "$comment", "$defs", "definitions"];
const FOR_ANY_TYPE: [&str; 6] = ["type", "nullable", "title", "description", "default", "anyOf"];

pub fn restrict(schema: &mut Dict) {
    let root = Value::Object(schema.clone());
    Inliner { root: &root, open: vec![&root], bytes_left: MAX_INLINED_BYTES }.restrict(schema, 0);
    // A reference that is told in words needs its definition in words too.
    let told = to_json(schema);
    for keyword in ["$defs", "definitions"] {
        if let Some(definitions) = root.get(keyword).filter(|_| told.contains(&format!("#/{keyword}/"))) {
            describe(schema, &format!("Its {keyword} are: {definitions}"));
        }
    }
}

struct Inliner<'a> {
    root: &'a Value,
    /// These are being written out, so a reference to one of them is a cycle.
    open: Vec<&'a Value>,
    bytes_left: usize,
}

impl Inliner<'_> {
    fn restrict(&mut self, schema: &mut Dict, depth: usize) {
        let was_open = self.open.len();
        while let Some(inner) = self.take_referent(schema, depth).or_else(|| take_only_branch(schema)) {
            for (keyword, value) in inner {
                schema.entry(keyword).or_insert(value);
            }
        }
        schema.retain(|keyword, value| {
            !(BOOKKEEPING.contains(&keyword.as_str()) || keyword == "additionalProperties" && value.is_boolean())
        });
        respell(schema);
        let name = types(schema).next().unwrap_or_default().to_owned();
        let is_declared =
            |key: &Value| schema.get("properties").zip(key.as_str()).is_some_and(|(all, key)| all.get(key).is_some());
        let requires_undeclared = !list(schema, "required").iter().all(is_declared);
        tell_in_words(schema, |keyword, value| match keyword {
            "anyOf" => !name.is_empty(),
            "required" if requires_undeclared => true,
            _ => !FOR_ANY_TYPE.contains(&keyword) && !is_known(&name, keyword, value),
        });
        for (keyword, value) in schema {
            let inner = subschemas(keyword, value).into_iter().filter_map(Value::as_object_mut);
            inner.for_each(|inner| self.restrict(inner, depth + 1));
        }
        self.open.truncate(was_open);
    }

    /// Takes out a `$ref`, and gives what it stands for. One that cannot be written out stays, and gains a type.
    fn take_referent(&mut self, schema: &mut Dict, depth: usize) -> Option<Dict> {
        let target = referent(self.root, schema)?;
        let is_cycle = self.open.iter().any(|open| std::ptr::eq(*open, target));
        if is_cycle || self.bytes_left == 0 || depth > MAX_INLINED_DEPTH {
            if target["type"] == "object" {
                schema.insert("type".into(), "object".into());
            }
            return None;
        }
        self.bytes_left = self.bytes_left.saturating_sub(json_size(target));
        self.open.push(target);
        schema.shift_remove("$ref");
        Some(target.as_object().cloned().unwrap_or_default())
    }
}

/// Takes out an `allOf` of one schema, or a union of one schema and null, and gives that schema.
fn take_only_branch(schema: &mut Dict) -> Option<Dict> {
    let keyword = match (list(schema, "allOf"), list(schema, "anyOf")) {
        ([Value::Object(_)], _) => "allOf",
        (_, [Value::Object(_), last]) if last["type"] == "null" => "anyOf",
        _ => return None,
    };
    schema.extend((keyword == "anyOf").then(|| ("nullable".into(), true.into())));
    schema.shift_remove(keyword)?.get_mut(0)?.as_object_mut().map(std::mem::take)
}

/// Uses OpenAPI's words for a constant, a union and null.
fn respell(schema: &mut Dict) {
    if let Some(constant) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([constant]));
    }
    if !schema.contains_key("anyOf") {
        let branches = schema.shift_remove("oneOf");
        schema.extend(branches.map(|branches| ("anyOf".into(), branches)));
    }
    let mut names: Vec<String> = types(schema).map(str::to_owned).collect();
    if names.len() > 1 && names.iter().any(|name| name == "null") {
        names.retain(|name| name != "null");
        schema.insert("nullable".into(), true.into());
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }
    match &names[..] {
        [] if schema.contains_key("properties") => _ = schema.insert("type".into(), "object".into()),
        [] if schema.get("enum").is_some_and(is_list_of_words) => _ = schema.insert("type".into(), "string".into()),
        [] => {}
        [name] => _ = schema.insert("type".into(), name.as_str().into()),
        _ => {
            tell_in_words(schema, |keyword, _| keyword == "anyOf");
            schema.shift_remove("type");
            let branches: Value = names.iter().map(|name| branch_for(name, schema)).collect();
            schema.insert("anyOf".into(), branches);
        }
    }
}

/// Takes out of a schema with several types the keywords that concern one of them.
fn branch_for(name: &str, schema: &mut Dict) -> Value {
    let mut branch = Dict::from_iter([("type".into(), name.into())]);
    schema.retain(|keyword, value| {
        let moves = is_known(name, keyword, value);
        branch.extend(moves.then(|| (keyword.clone(), value.take())));
        !moves
    });
    branch.into()
}

/// Says whether Gemini takes this keyword on a schema of this type.
fn is_known(name: &str, keyword: &str, value: &Value) -> bool {
    match (name, keyword) {
        ("string", "enum") => is_list_of_words(value),
        ("string", "format") => value == "date-time",
        ("string", "minLength" | "maxLength" | "pattern")
        | ("number" | "integer", "minimum" | "maximum")
        | ("array", "items" | "minItems" | "maxItems")
        | ("object", "properties" | "required" | "minProperties" | "maxProperties") => true,
        _ => false,
    }
}

/// Gemini takes no number and no empty string in an `enum`.
fn is_list_of_words(value: &Value) -> bool {
    value.as_array().is_some_and(|choices| choices.iter().all(|it| it.as_str().is_some_and(|word| !word.is_empty())))
}
