//! This module works out which tools a sub-agent's file grants. Where it cannot express a rule, it grants less.

use crate::protocol::matches_pattern;
use crate::strategy::SPAWN_SUBAGENT;
use serde_json::Value;
use std::collections::HashSet;

#[derive(Default)]
pub struct ToolAccess {
    pub tools: Vec<String>,
    pub disallowed: Vec<String>,
    /// Each has a name that the file refuses, as written, and then what that is called here.
    pub refusals: Vec<Vec<String>>,
    /// Each warning says where a rule was applied more strictly than it was written, or not at all.
    pub warnings: Vec<String>,
}

impl ToolAccess {
    /// Reads the value of `tools`. Returns `None` if it is neither names nor a map of names to booleans.
    pub fn grant(&mut self, tools: &Value) -> Option<()> {
        if let Value::Object(switches) = tools {
            for (name, is_on) in switches {
                match is_on.as_bool()? {
                    true => self.tools.push(name.clone()),
                    // Nothing is granted unless it is named, so there is nothing for this to turn off.
                    false if name == "*" => {}
                    false => self.refuse(name),
                }
            }
            return Some(());
        }
        let mut is_exception = false;
        for name in names_in(tools)? {
            if name == "except" {
                is_exception = true;
            } else if let Some(name) = name.strip_prefix(['!', '-']).or(is_exception.then_some(&name)) {
                self.refuse(name);
            } else {
                if name.contains('(') {
                    self.warnings.push(format!(
                        "`{name}` grants no tool, since a file cannot allow only some calls of one. Name the whole \
                         tool, and guard it with `onPreActing`."
                    ));
                }
                // Such an entry matches no tool. It stays, or the sub-agent might pass for one that only delegates.
                self.tools.push(name);
            }
        }
        Some(())
    }

    /// Disallows a tool that the file's author has named, and may have misspelt.
    pub fn refuse(&mut self, entry: &str) {
        let before = self.disallowed.len();
        self.disallow(entry);
        self.refusals.push(self.disallowed[before..].to_vec());
    }

    /// Takes a tool away, both under the name that another client gives it and under the one that it has here.
    pub fn disallow(&mut self, entry: &str) {
        // These parentheses are Cursor's name for an MCP tool, and no rule about its arguments.
        if let Some((server, tool)) = entry.strip_prefix("Mcp(").and_then(|it| it.strip_suffix(')')?.split_once(':')) {
            return self.disallow(&format!("{server}/{tool}"));
        }
        let (name, scope) = entry.split_once('(').map_or((entry, None), |(name, scope)| (name, Some(scope)));
        // A parenthesis that is never closed may have swallowed any other name.
        let is_garbled = scope.is_some_and(|scope| name.is_empty() || !scope.contains(')'));
        let name = if is_garbled { "*" } else { name.trim() };
        if scope.is_some() {
            self.warnings.push(format!(
                "`{entry}` disallows all of `{name}`, since a file cannot refuse only some calls of a tool. Use \
                 `onPreActing` for that."
            ));
        }
        let name = name.replace(|c: char| c.is_whitespace() || c == ',', "_");
        let aliases = names_here(&name);
        self.disallowed.push(name);
        self.disallowed.extend(aliases);
    }

    /// Keeps only what `allowed` names too. It never grants a tool.
    pub fn narrow(&mut self, allowed: &[String]) {
        let covers = |patterns: &[String], name: &str| patterns.iter().any(|pattern| matches_pattern(pattern, name));
        let lowered: Vec<String> = allowed.iter().map(|name| name.to_lowercase()).collect();
        let kept = self.tools.iter().filter(|name| covers(&lowered, &name.to_lowercase()));
        self.replace(kept.chain(allowed.iter().filter(|name| covers(&self.tools, name))).cloned().collect());
    }

    pub fn drop_wildcards(&mut self) {
        self.replace(self.tools.iter().filter(|name| !name.contains('*')).cloned().collect());
    }

    fn replace(&mut self, tools: Vec<String>) {
        // A sub-agent that names no tool of its parent's would hand all of them down to its own children.
        if tools.iter().all(|name| name == SPAWN_SUBAGENT) {
            self.disallowed.push("*".into());
        }
        self.tools = tools;
    }
}

/// Gives the patterns for what another client means by `name`. An MCP server's tool is `server_tool` here.
fn names_here(name: &str) -> Vec<String> {
    if let Some(rest) = name.strip_prefix("mcp__") {
        // Claude Code writes `mcp__server__tool`, or `mcp__server` for all of a server's tools.
        match rest.split_once("__") {
            Some((server, tool)) => vec![format!("{server}_{tool}")],
            None => vec![format!("{name}__*"), format!("{rest}_*")],
        }
    } else if let Some(rest) = name.strip_prefix("mcp_") {
        // Gemini CLI writes `mcp_server_tool`. Its `mcp_*` means every server's tools, and those have a prefix.
        vec![if rest == "*" { "*_*" } else { rest }.into()]
    } else if let Some(rest) = name.strip_prefix('@') {
        // Kiro writes `@server/tool` or `@server`.
        vec![if rest.contains('/') { rest.replace('/', "_") } else { format!("{rest}_*") }]
    } else if name.contains('/') || name.contains("__") {
        vec![name.replace('/', "_").replacen("__", "_", 1)]
    } else if ["task", "agent", "subagent"].contains(&&*name.to_lowercase()) {
        vec![SPAWN_SUBAGENT.into()]
    } else {
        Vec::new()
    }
}

/// Reads a list of names, or a line of them. What stands in parentheses belongs to the name before it.
pub fn names_in(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let items: Vec<&str> = items.iter().filter(|item| !item.is_null()).map(Value::as_str).collect::<Option<_>>()?;
    // YAML splits a list at every comma, even one in parentheses, so the items are read as one line.
    let line = items.join(",").replace(" (", "(");
    let mut depth = 0_usize;
    let names = line.split(|c: char| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        depth == 0 && (c.is_whitespace() || ",;，、".contains(c))
    });
    let names = names.map(|name| name.trim_matches(['"', '\'', '“', '”', '‘', '’', '`']));
    Some(names.filter(|name| !matches!(*name, "" | "-")).map(str::to_owned).collect())
}

pub fn distinct(mut names: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    names
}
