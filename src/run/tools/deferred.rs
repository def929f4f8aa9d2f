//! Deferred tools stay out of requests until the model has found them with `search_tools`.

use super::CallKey;
use super::execution::{Finished, complete, refuse};
use crate::protocol::*;
use crate::ranking::{Terms, best_first};
use crate::run::{config::Tool, context::Context};
use serde_json::{Value, json};
use std::{iter::once, sync::Arc};

pub const SEARCH_TOOLS: &str = "search_tools";

const MOST_RESULTS: usize = 5;
/// A name says more of what a tool does than any word of its description, so it counts this many times.
const NAME_WEIGHT: usize = 3;
/// Only this much of a tool's description and parameters is searched, which bounds the work of a search.
const SEARCHED_CHARS: usize = 2000;
/// A result repeats only the start of a description, since the next request has all of it.
const SHOWN_CHARS: usize = 120;

/// The spec says nothing of which tools there are, so that a changed list leaves the prompt cache valid.
pub fn search_spec() -> ToolSpec {
    let description = "You have more tools than are listed. Search for them before you say that you cannot do \
        something. The best matches can be called from your next turn on.";
    let query = json!({ "type": "string", "description": "A few keywords for one action, or a tool's exact name." });
    let parameters = json!({ "type": "object", "properties": { "query": query }, "required": ["query"] });
    ToolSpec::builtin(SEARCH_TOOLS, description, parameters)
}

/// Gives the tools of a request. Those that were found come last and in that order, so the list only grows at its end.
pub fn offered(cx: &Context, conv: ConversationId, tools: &[Arc<Tool>], models: &[Model]) -> Vec<Arc<ToolSpec>> {
    let options = || cx.profile(conv).options.iter().chain(models.iter().map(|model| &model.options));
    // A server refuses a request that forces a tool which it does not have.
    let is_forced = |tool: &Tool| {
        options().any(|it| matches!(&it.tool_choice, Some(ToolChoice::Named { name }) if *name == tool.spec.name))
    };
    let (hidden, shown): (Vec<_>, Vec<_>) = tools.iter().partition(|tool| tool.is_deferred() && !is_forced(tool));
    let found = cx[conv].loads.tools.iter().filter_map(|name| hidden.iter().find(|tool| tool.spec.name == *name));
    shown.iter().chain(found).map(|tool| tool.spec.clone()).collect()
}

/// Answers a call of `search_tools`. `by` names the hooks that changed it.
pub(super) fn search(cx: &mut Context, key: &CallKey, args: &Dict, by: Vec<String>) {
    let Some(query) = args.get("query").and_then(Value::as_str).map(str::trim).filter(|it| !it.is_empty()) else {
        let why = "`query` must be a string with a few keywords.".into();
        return refuse(cx, key, ToolErrorCode::InvalidArguments, why, by);
    };
    let tools = cx.tools(key.conv);
    let found = best_matches(query, &tools);
    let names = found.iter().map(|spec| spec.name.clone());
    let new: Vec<_> = names.filter(|name| !cx[key.conv].loads.tools.contains(name)).collect();
    let mut result = Finished::new(key, ToolOutput::text(report(&found), false), 0).completion;
    result.loaded = (!new.is_empty()).then_some(Loaded::Tools(new));
    complete(cx, key.conv, result, by);
}

fn best_matches<'a>(query: &str, tools: &'a [Arc<Tool>]) -> Vec<&'a ToolSpec> {
    let searchable = tools.iter().filter_map(|tool| Some((&*tool.spec, tool.search_terms.as_ref()?)));
    let (specs, terms): (Vec<&ToolSpec>, Vec<&Terms>) =
        searchable.map(|(spec, terms)| (spec, terms.get_or_init(|| terms_of(spec)))).unzip();
    match specs.iter().find(|spec| spec.name == query) {
        Some(named) => vec![*named],
        None => best_first(query, terms).into_iter().take(MOST_RESULTS).map(|at| specs[at]).collect(),
    }
}

fn terms_of(spec: &ToolSpec) -> Terms {
    let parameters = spec.parameters.get("properties").and_then(Value::as_object).into_iter().flatten();
    let parameters = parameters.flat_map(|(name, schema)| {
        let choices = schema["enum"].as_array().into_iter().flatten();
        once(name.as_str()).chain(once(&schema["description"]).chain(choices).filter_map(Value::as_str))
    });
    let words = once(spec.description.as_str()).chain(parameters).flat_map(|text| text.chars().chain([' ']));
    let mut text = format!("{} ", spec.name).repeat(NAME_WEIGHT);
    text.extend(words.take(SEARCHED_CHARS));
    Terms::of(&text)
}

fn report(found: &[&ToolSpec]) -> String {
    if found.is_empty() {
        return "No tool matches. Try other words.".into();
    }
    let line = |spec: &&ToolSpec| {
        let start: String = spec.description.trim().chars().take_while(|c| *c != '\n').take(SHOWN_CHARS).collect();
        format!("\n- {}: {start}", spec.name)
    };
    format!("You can now call these tools:{}", found.iter().map(line).collect::<String>())
}
