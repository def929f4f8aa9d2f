use super::*;
use crate::json_schema::samples::{Sample, arguments, dict};
use crate::json_schema::{list, rewrite, types};
use crate::provider::{Api, target::Target};
use serde_json::json;

const GEMINI_KEYWORDS: &str = "type nullable title description default anyOf enum format minLength maxLength pattern \
                               minimum maximum items minItems maxItems properties required minProperties maxProperties";
const MODELS: [&str; 5] = ["claude-sonnet-5-6", "gpt-5.6-luna", "gemini-3.8-flash", "kimi-k3", "local"];

fn dialect(model: &str) -> Dialect {
    Dialect::of(Target { api: Api::Chat, host: "localhost", model })
}

fn shown(model: &str, schema: &Value) -> Value {
    dialect(model).parameters(dict(schema)).0.into()
}

/// Says why the model's server would refuse this part of a schema, by its own errors as users have reported them.
fn refusal(model: &str, schema: &Dict) -> Option<&'static str> {
    let has = |keyword| schema.contains_key(keyword);
    let by_name = |keyword| schema.get(keyword).and_then(Value::as_object).into_iter().flatten();
    let pattern = schema.get("pattern").and_then(Value::as_str);
    let mut patterns = pattern.into_iter().chain(by_name("patternProperties").map(|(pattern, _)| pattern.as_str()));
    let is_plain = |key: &str| {
        (1..=64).contains(&key.len()) && key.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(&it))
    };
    let [claude, _, gemini, kimi, local] = MODELS.map(|it| it == model);
    let is_word = |choice: &Value| choice.is_string() && choice != "";
    let checks = [
        ("an odd key", (claude || gemini) && !by_name("properties").all(|(key, _)| is_plain(key))),
        (
            "no items",
            !claude && types(schema).any(|it| it == "array") && !schema.get("items").is_some_and(Value::is_object),
        ),
        ("a boolean", !claude && by_name("properties").any(|(_, property)| property.is_boolean())),
        ("a pattern", !claude && patterns.any(|pattern| ["(?", r"\p", r"\1"].iter().any(|it| pattern.contains(it)))),
        ("a type beside anyOf", (gemini || kimi) && has("type") && has("anyOf")),
        ("no grammar", local && pattern.is_some_and(|it| !it.starts_with('^') || it.contains('\\'))),
        ("a long repetition", local && schema.get("maxLength").is_some_and(|max| max.as_u64() >= Some(2000))),
        ("a keyword", gemini && !schema.keys().all(|keyword| GEMINI_KEYWORDS.split(' ').any(|it| it == keyword))),
        ("several types", gemini && !list(schema, "type").is_empty()),
        ("an enum", gemini && !list(schema, "enum").iter().all(is_word)),
    ];
    checks.into_iter().find_map(|(reason, holds)| holds.then_some(reason))
}

#[test]
fn each_server_takes_what_it_is_shown_and_the_tool_gets_its_own_keys() {
    for (seed, model) in (0..80).flat_map(|seed| MODELS.map(|model| (seed, model))) {
        let Sample { schema, value, written } = arguments(seed);
        let (mut shown, aliases) = dialect(model).parameters(dict(&schema));
        rewrite(&mut shown, &mut |part| assert_eq!(refusal(model, part), None, "{model}, seed {seed}: {part:?}"));

        let renamed = |args: &Dict, direction| {
            let mut args = args.clone();
            aliases.iter().for_each(|aliases| aliases.rename(&mut args, direction));
            args
        };
        let validator = jsonschema::draft202012::new(&shown.into()).unwrap();
        let call = Value::Object(renamed(dict(&value), Direction::ToModel));
        assert!(validator.is_valid(&call), "{model}, seed {seed}: {:?}", validator.validate(&call));
        assert_eq!(renamed(dict(&call), Direction::ToTool), *dict(&value), "{model}, seed {seed}");
        let sloppy_call = renamed(dict(&written), Direction::ToModel);
        assert_eq!(renamed(&sloppy_call, Direction::ToTool), *dict(&written), "{model}, seed {seed}");
    }
}

#[test]
fn an_ordinary_schema_goes_byte_for_byte() {
    let city = json!({ "type": "string", "description": "Where", "pattern": "^[A-Z][a-z]{1,30}$" });
    let days = json!({ "type": "array", "items": { "type": "integer", "minimum": 1 } });
    let schema = json!({ "type": "object", "properties": { "city": city, "pattern": days }, "required": ["city"] });
    for model in MODELS {
        assert_eq!(shown(model, &schema).to_string(), schema.to_string());
    }
}

#[test]
fn a_refused_rule_is_told_in_words() {
    let schema = json!({ "properties": { "a": { "description": "A login.", "pattern": r"^(?!\d)\w+$" } } });
    let told = json!({ "description": "A login.\nIt must match the regular expression ^(?!\\d)\\w+$" });
    assert_eq!(shown("gpt-5.6-luna", &schema)["properties"]["a"], told);
    assert_eq!(shown("claude-sonnet-5-6", &schema)["properties"], schema["properties"]);

    let union = json!({ "anyOf": [{ "required": ["a"] }] });
    let description = r#"It must also fit this schema: {"anyOf":[{"required":["a"]}]}"#;
    assert_eq!(
        shown("claude-sonnet-5-6", &union),
        json!({ "type": "object", "properties": {}, "description": description })
    );
    assert_eq!(shown("local", &union)["anyOf"], union["anyOf"]);
}

#[test]
fn a_recursive_schema_keeps_its_fields_and_its_keys_at_every_depth() {
    let node = json!({ "$ref": "#/$defs/node" });
    let definition = json!({ "type": "object", "properties": { "$next": node } });
    let schema = json!({ "$ref": "#/$defs/node", "$defs": { "node": definition } });
    for model in ["claude-sonnet-5-6", "gemini-3.8-flash"] {
        let (shown, aliases) = dialect(model).parameters(dict(&schema));
        assert!(shown["properties"]["next"].is_object());
        let mut args = dict(&json!({ "next": { "next": { "next": {}, "$next": 1 } } })).clone();
        aliases.unwrap().rename(&mut args, Direction::ToTool);
        assert_eq!(json!(args), json!({ "$next": { "$next": { "next": {}, "$next": 1 } } }));
    }
    assert!(shown("gemini-3.8-flash", &schema)["description"].as_str().unwrap().contains(r#"{"node":"#));
}

#[test]
fn references_that_fan_out_are_written_out_only_so_far() {
    let next = |at: usize| json!({ "$ref": format!("#/$defs/{}", at + 1) });
    let fan = |at| json!({ "type": "object", "properties": { "a": next(at), "b": next(at), "c": next(at) } });
    let definitions: Dict = (1..60).map(|at| (at.to_string(), fan(at))).collect();
    let schema = json!({ "properties": { "a": next(0) }, "$defs": definitions });
    assert!(shown("gemini-3.8-flash", &schema).to_string().len() < 1 << 20);
}

#[test]
fn a_form_is_made_once_and_goes_with_its_tool() {
    let tool = || Arc::new(ToolSpec { name: "f".into(), description: String::new(), parameters: Dict::new().into() });
    let (schemas, kept) = (ToolSchemas::default(), [tool()]);
    let first = schemas.show(dialect("local"), &kept);
    for _ in 0..10 {
        schemas.show(dialect("local"), &[tool()]);
    }
    assert!(Arc::ptr_eq(&first.0[0], &schemas.show(dialect("local"), &kept).0[0]));
    assert_eq!(schemas.0.lock().unwrap().len(), 2);
}
