//! This module applies the keys with which other clients restrict a sub-agent. Each is enforced or named in a warning.

use super::tool_access::{ToolAccess, names_in};
use crate::builtin::front_matter::OtherKey;
use crate::strategy::SPAWN_SUBAGENT;
use serde_json::Value;

/// A key that starts with one of these and ends in "tools" or "list", or is one of these alone, lists tools to refuse.
const DENYING: [&str; 12] = [
    "disallow",
    "disallowed",
    "deny",
    "denied",
    "exclude",
    "excluded",
    "block",
    "blocked",
    "black",
    "forbidden",
    "disable",
    "disabled",
];
/// An unknown key with one of these words in it probably restricts something, so its author is told.
const SUSPECT: [&str; 17] = [
    "tool",
    "permi",
    "allow",
    "deny",
    "restrict",
    "sandbox",
    "isolation",
    "approv",
    "confirm",
    "guard",
    "polic",
    "timeout",
    "budget",
    "limit",
    "max",
    "groups",
    "fileregex",
];
/// Other clients give these names to the tools that change files, and to those that run commands.
const EDITING: [&str; 8] =
    ["edit", "write", "multiedit", "notebookedit", "patch", "apply_patch", "edit_file", "write_file"];
const SHELL: [&str; 4] = ["bash", "shell", "powershell", "run_shell_command"];

#[derive(Default)]
pub struct Restrictions {
    pub access: ToolAccess,
    pub max_iterations: Option<u32>,
    pub is_disabled: bool,
}

impl Restrictions {
    pub fn apply(&mut self, other: &OtherKey) {
        let (key, name) = (&other.name, other.name.replace(['_', '-', ' ', '.'], "").to_lowercase());
        let word = || other.value().map(|value| word_of(&value)).unwrap_or_default();
        let is_on = || matches!(&*word(), "true" | "yes" | "y" | "on" | "1");
        let is_off = || matches!(&*word(), "false" | "no" | "n" | "off" | "0");
        let is_blank = || other.value().is_some_and(|value| value.is_null() || value == "");
        let is_list = || other.value().is_some_and(|value| value.is_array());
        let names = || other.value().as_ref().and_then(names_in);
        match &*name {
            "disable" | "disabled" | "disablemodelinvocation" if is_off() || is_blank() => {}
            // A switch whose value is unclear counts as the stricter setting. A list under it names tools.
            "disable" | "disabled" | "disablemodelinvocation" if !is_list() => self.disable(key),
            "enabled" | "infer" if !is_on() && !is_blank() => self.disable(key),
            "mode" if word() == "primary" => self.disable(key),
            "readonly" if !is_off() => self.read_only(key),
            "mode" | "permissionmode" | "approvalmode" | "sandboxmode" if matches!(&*word(), "plan" | "readonly") => {
                self.read_only(key);
            }
            "permissionmode" if matches!(&*word(), "default" | "acceptedits" | "auto" | "bypasspermissions") => {}
            "permission" | "permissions" => match other.value().as_ref().and_then(permission_rules) {
                Some(rules) => self.permit(key, &rules),
                None => self.read_only(key),
            },
            "allowedtools" | "allowtools" | "includetools" | "enabledtools" | "coretools" => {
                self.access.narrow(&names().unwrap_or_default());
                self.warn(format!("`{key}` only narrows what `tools` grants. List the sub-agent's tools in `tools`."));
            }
            _ if denies(&name) => match names() {
                Some(names) => names.iter().for_each(|name| self.access.refuse(name)),
                None => self.withhold("*", &format!("`{key}` is not a list of names")),
            },
            "agents" | "subagents" if names().is_none_or(|names| names != ["*"]) => {
                self.withhold(SPAWN_SUBAGENT, &format!("`{key}` cannot limit which sub-agents this one starts"));
            }
            "hooks" => self.guard_hooks(other.value()),
            "maxturns" | "maxsteps" | "steps" if let Some(count) = word().parse().ok().filter(|count| *count > 0) => {
                self.max_iterations = self.max_iterations.into_iter().chain([count]).min();
            }
            _ if SUSPECT.iter().any(|word| name.contains(word)) => self.warn(format!(
                "`{key}` is not enforced. Use `tools`, `disallowedTools` or `maxIterations`, or else a hook or a \
                 budget in the program."
            )),
            _ => {}
        }
    }

    fn disable(&mut self, key: &str) {
        self.is_disabled = true;
        self.warn(format!("`{key}` keeps this from being used as a sub-agent, so it was not loaded."));
    }

    /// A tool does not say whether it writes, so only those that the author picked one by one can stay.
    fn read_only(&mut self, key: &str) {
        self.access.drop_wildcards();
        EDITING.iter().chain(&SHELL).for_each(|name| self.access.disallow(name));
        self.warn(format!(
            "`{key}` cannot be enforced as written, so this sub-agent gets no tool through a wildcard, and none with \
             a usual name for editing or a shell. List the tools that it may use in `tools`, and remove the key."
        ));
    }

    fn permit(&mut self, key: &str, rules: &[Rule]) {
        for Rule { tool, effect } in rules.iter().filter(|rule| rule.effect != Effect::Allow) {
            if tool == "*" {
                let allowed = rules.iter().filter(|rule| rule.effect == Effect::Allow && rule.tool != "*");
                self.access.narrow(&allowed.flat_map(|rule| tools_under(&rule.tool)).collect::<Vec<_>>());
            } else {
                tools_under(tool).iter().for_each(|name| self.access.disallow(name));
            }
            if tool == "external_directory" {
                self.warn(format!("`{tool}` in `{key}` is not enforced. Check paths in `onPreActing`."));
            } else if *effect == Effect::Depends {
                self.warn(format!(
                    "`{key}` denies `{tool}` outright, since a file cannot ask about calls or allow only some. Use \
                     `requireApproval` or `onPreActing` for that."
                ));
            }
        }
    }

    /// A file's hooks are commands that are never run here, so a tool that one of them would guard is withheld.
    fn guard_hooks(&mut self, hooks: Option<Value>) {
        let Some(hooks) = hooks else { return self.withhold("*", "`hooks` cannot be read, and is not run") };
        self.warn("`hooks` is not run. Pass hooks to the agent as `subAgentHooks`.".into());
        let events = hooks.as_object().into_iter().flatten();
        let guards = events.filter(|(event, _)| matches!(&*event.to_lowercase(), "pretooluse" | "beforetool"));
        for guard in guards.flat_map(|(_, guards)| guards.as_array().map_or(std::slice::from_ref(guards), |all| all)) {
            let matcher = guard["matcher"].as_str().unwrap_or_default().replace(".*", "*");
            let is_names = !matcher.is_empty() && matcher.chars().all(|c| c.is_alphanumeric() || "_-*|".contains(c));
            for name in if is_names { &matcher } else { "*" }.split('|') {
                self.withhold(name, "a guard in `hooks` is not run");
            }
        }
    }

    fn withhold(&mut self, tool: &str, reason: &str) {
        self.access.disallow(tool);
        self.warn(format!("{reason}, so `{tool}` is disallowed. Remove the key to allow it."));
    }

    fn warn(&mut self, warning: String) {
        self.access.warnings.push(warning);
    }
}

fn denies(key: &str) -> bool {
    let verb = ["tools", "tool", "list"].iter().find_map(|noun| key.strip_suffix(noun)).unwrap_or(key);
    DENYING.contains(&verb.strip_prefix("tools").unwrap_or(verb))
}

/// Gives a scalar in lower case, without what stands between its words.
fn word_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().replace(['_', '-', ' '], "").to_lowercase())
}

struct Rule {
    tool: String,
    effect: Effect,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Allow,
    Deny,
    /// A person is to be asked, or the call's arguments decide.
    Depends,
}

impl Effect {
    fn of(value: &Value) -> Option<Self> {
        if let Value::Object(by_argument) = value {
            let mut effects = by_argument.values().map(Self::of);
            let first = effects.next().unwrap_or(Some(Self::Allow));
            return if effects.all(|effect| effect == first) { first } else { Some(Self::Depends) };
        }
        match &*word_of(value) {
            "allow" | "true" => Some(Self::Allow),
            "deny" | "false" => Some(Self::Deny),
            "ask" => Some(Self::Depends),
            _ => None,
        }
    }
}

/// Reads both of OpenCode's forms, and the `allow`, `ask` and `deny` lists of Claude Code's settings.
fn permission_rules(value: &Value) -> Option<Vec<Rule>> {
    let mut rules = Vec::new();
    match value {
        Value::Array(items) => {
            for item in items {
                let is_partial = item["resource"].as_str().is_some_and(|resource| resource != "*");
                match (item["action"].as_str()?, Effect::of(&item["effect"])?) {
                    (_, Effect::Allow) if is_partial => {}
                    (tool, _) if is_partial => rules.push(Rule { tool: tool.into(), effect: Effect::Depends }),
                    (tool, effect) => rules.push(Rule { tool: tool.into(), effect }),
                }
            }
        }
        Value::Object(entries) => {
            for (key, value) in entries {
                match Effect::of(&key.as_str().into()) {
                    Some(effect) => rules.extend(names_in(value)?.into_iter().map(|tool| Rule { tool, effect })),
                    None => rules.push(Rule { tool: key.clone(), effect: Effect::of(value)? }),
                }
            }
        }
        all => rules.push(Rule { tool: "*".into(), effect: Effect::of(all)? }),
    }
    Some(rules)
}

/// One of OpenCode's permissions may stand for several tools.
fn tools_under(permission: &str) -> Vec<String> {
    let tools = match permission {
        "edit" => &EDITING[..],
        "bash" | "shell" => &SHELL,
        _ => &[permission],
    };
    tools.iter().map(|name| (*name).to_owned()).collect()
}
