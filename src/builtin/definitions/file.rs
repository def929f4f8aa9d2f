//! This module reads one sub-agent's file.

use super::{
    restrictions::Restrictions,
    tool_access::{distinct, names_in},
};
use crate::builtin::{
    disk,
    front_matter::{self, Document, Source},
    lenient_yaml::{Key, Kind},
};
use crate::protocol::{Dict, Result, limits};
use crate::run::Schema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::path::Path;
use ts_rs::TS;

const STRATEGIES: [&str; 4] = ["react", "plan-solve", "fusion", "orchestrator"];
const KEYS: &[Key] = &[
    ("name", Kind::Label),
    ("description", Kind::Prose),
    ("tools", Kind::Names),
    ("disallowedTools", Kind::Names),
    ("maxIterations", Kind::Yaml),
    ("strategy", Kind::Label),
    ("output", Kind::Yaml),
];

/// A sub-agent as its file defines it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct DefinitionFile {
    pub name: String,
    pub description: String,
    pub system_prompt: String,
    /// These name tools of the parent, and `*` in a name is a wildcard.
    pub tools: Vec<String>,
    /// These are taken out of `tools`.
    pub disallowed_tools: Option<Vec<String>>,
    pub max_iterations: Option<u32>,
    #[ts(optional, type = "'react' | 'plan-solve' | 'fusion' | 'orchestrator'")]
    pub strategy: Option<String>,
    /// This is the JSON Schema of the sub-agent's answer.
    pub output: Option<Dict>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    name: Option<String>,
    description: Option<String>,
    tools: Value,
    disallowed_tools: Value,
    max_iterations: Option<String>,
    strategy: Option<String>,
    output: Option<Value>,
}

pub struct Loaded {
    pub definition: DefinitionFile,
    /// In other clients, a file with no `tools` line gets every tool, so its author may expect that here.
    pub lacks_tools: bool,
    pub refusals: Vec<Vec<String>>,
}

pub fn is_agent_md(path: &Path) -> bool {
    disk::stem(path).eq_ignore_ascii_case("agent") && disk::is_markdown(path)
}

fn default_name(path: &Path) -> String {
    let folder = path.parent().and_then(Path::file_name).filter(|_| is_agent_md(path));
    folder.map_or_else(|| disk::stem(path), |name| name.to_string_lossy().into_owned())
}

/// Returns `None` if the file says that it is not to be used as a sub-agent.
pub fn read(path: &Path, warnings: &mut Vec<String>) -> Result<Option<Loaded>> {
    let text = disk::read_text(path, limits::DEFINITION_FILE)?;
    let Document { fields, body, source, .. } = front_matter::parse::<Fields>(path, &text, KEYS)?;
    let fields = fields.ok_or_else(|| {
        let problem = "there is no front matter. Start with `description: ...` between two lines of `---`, \
            or, if this is no sub-agent, put `_` before the file's name.";
        disk::error_at(path, 1, problem)
    })?;
    let Restrictions { access, max_iterations: max_turns, is_disabled } = restrictions_of(&fields, &source, warnings)?;
    if is_disabled {
        return Ok(None);
    }
    // A map of switches that only turns tools off says as little about the rest as no line does.
    let names_no_tools = fields.tools.is_null() || (fields.tools.is_object() && access.tools.is_empty());
    let trimmed = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());

    let name = trimmed(fields.name).unwrap_or_else(|| default_name(path));
    limits::ID_LENGTH.check(&format!("The name in {}", disk::display(path)), name.len())?;
    let description = trimmed(fields.description).ok_or_else(|| {
        source.error_at("description", "`description` is missing. Say in it when to use this sub-agent.")
    })?;
    if body.is_empty() {
        let problem = "the system prompt is missing. Write it below the front matter.";
        return Err(disk::error_at(path, text.lines().count(), problem));
    }
    let max_iterations = trimmed(fields.max_iterations).map(|text| {
        let problem = format!("`maxIterations` is {text:?}. Use a whole number from 1 up.");
        text.parse().ok().filter(|count| *count > 0).ok_or_else(|| source.error_at("maxIterations", &problem))
    });
    let strategy = trimmed(fields.strategy).map(|text| {
        let problem = format!("`strategy` is {text:?}. Use one of {}.", STRATEGIES.join(", "));
        let strategy = text.to_lowercase().replace(['_', ' '], "-");
        STRATEGIES.contains(&&*strategy).then_some(strategy).ok_or_else(|| source.error_at("strategy", &problem))
    });
    let output = fields.output.map(|output| match output {
        Value::Object(schema) => match Schema::compile("`output`", &schema) {
            Ok(_) => Ok(schema),
            Err(error) => Err(source.error_at("output", &error.message)),
        },
        _ => Err(source.error_at("output", "`output` must be a JSON Schema, such as `{ type: object }`.")),
    });
    let strategy = strategy.transpose()?;
    let lacks_tools = names_no_tools && strategy.as_deref() != Some("orchestrator");
    let definition = DefinitionFile {
        name,
        description,
        system_prompt: body,
        tools: distinct(access.tools),
        disallowed_tools: Some(distinct(access.disallowed)).filter(|names| !names.is_empty()),
        max_iterations: max_iterations.transpose()?.into_iter().chain(max_turns).min(),
        strategy,
        output: output.transpose()?,
    };
    Ok(Some(Loaded { definition, lacks_tools, refusals: access.refusals }))
}

/// Applies `tools`, then every key that takes something away.
fn restrictions_of(fields: &Fields, source: &Source, warnings: &mut Vec<String>) -> Result<Restrictions> {
    let not_names =
        |key| source.error_at(key, &format!("`{key}` must be a list of names, or one line of them with commas."));
    let mut restrictions = Restrictions::default();
    let mut report = |restrictions: &mut Restrictions, key: &str| {
        warnings.extend(restrictions.access.warnings.drain(..).map(|warning| source.error_at(key, &warning).message));
    };
    restrictions.access.grant(&fields.tools).ok_or_else(|| not_names("tools"))?;
    report(&mut restrictions, "tools");
    for name in names_in(&fields.disallowed_tools).ok_or_else(|| not_names("disallowedTools"))? {
        restrictions.access.refuse(&name);
    }
    report(&mut restrictions, "disallowedTools");
    for other in &source.others {
        restrictions.apply(other);
        report(&mut restrictions, &other.name);
    }
    Ok(restrictions)
}
