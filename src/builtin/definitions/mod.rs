//! This module finds the definitions of sub-agents in a folder of Markdown files.

mod file;
mod restrictions;
mod tool_access;

pub use file::DefinitionFile;

use super::disk;
use crate::protocol::{ErrorCode, Result, limits};
use serde::Serialize;
use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    path::{Path, PathBuf},
};
use ts_rs::TS;

/// Files with these names describe the folder and define nothing. So do translations, such as `README.zh.md`.
const DOCUMENTS: [&str; 6] = ["README", "CHANGELOG", "CONTRIBUTING", "LICENSE", "AGENTS", "CLAUDE"];

/// The sub-agents of a folder, in order of name, and what its author should know.
#[derive(Debug, Default, Serialize, TS)]
pub struct DefinitionFolder {
    pub definitions: Vec<DefinitionFile>,
    /// By sub-agent, each tool that its file refuses by name, with the other names that this may have here.
    pub refusals: BTreeMap<String, Vec<Vec<String>>>,
    pub warnings: Vec<String>,
}

/// Reads each `NAME.md` and `NAME/AGENT.md` in `dir` and in its category folders.
///
/// A bad file directly in `dir` is an error, so that a slip cannot make a sub-agent vanish. A sub-folder may hold
/// other Markdown, so a bad file there is named in a warning. So is one that defines a name in `taken`.
pub fn load_definitions(dir: &Path, taken: &[String]) -> Result<DefinitionFolder> {
    let paths = disk::list(dir)?.ok_or_else(|| {
        let dir = disk::display(&std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned()));
        ErrorCode::InvalidArgument.error(format!("The sub-agent folder {dir} does not exist. Check its path."))
    })?;
    let mut walk = Walk { taken, visited: dir.canonicalize().into_iter().collect(), ..Walk::default() };
    walk.queue.extend(paths.into_iter().map(|path| (path, 0)));
    while let Some((path, depth)) = walk.queue.pop_front() {
        match walk.visit(&path, depth) {
            Err(error) if depth > 0 => walk.folder.warnings.push(format!("{error} It was not loaded as a sub-agent.")),
            result => result?,
        }
    }
    Ok(walk.finish(dir))
}

/// The walk goes breadth first, so that of two files with one name the one nearer the top is loaded.
#[derive(Default)]
struct Walk<'a> {
    taken: &'a [String],
    queue: VecDeque<(PathBuf, usize)>,
    /// A link may lead back to a folder that has been read.
    visited: HashSet<PathBuf>,
    files_by_name: HashMap<String, PathBuf>,
    skipped: Vec<String>,
    without_tools: Vec<String>,
    folder: DefinitionFolder,
}

impl Walk<'_> {
    fn visit(&mut self, path: &Path, depth: usize) -> Result<()> {
        let stem = disk::stem(path);
        if stem.starts_with('_') {
            Ok(())
        } else if path.is_dir() {
            self.enter(path, depth)
        } else if is_document(&stem) {
            Ok(())
        } else if disk::is_markdown(path) {
            self.load(path, depth)
        } else {
            self.skipped.push(disk::display(path));
            Ok(())
        }
    }

    fn enter(&mut self, dir: &Path, depth: usize) -> Result<()> {
        let paths = disk::list(dir)?.unwrap_or_default();
        // The other files beside an AGENT.md are that sub-agent's own.
        if let Some(path) = paths.iter().find(|path| file::is_agent_md(path)) {
            return self.load(path, depth);
        }
        // A skill has front matter like a sub-agent's, and so may a file of any package.
        let is_foreign = dir.ends_with("node_modules") || paths.iter().any(|path| path.ends_with("SKILL.md"));
        if is_foreign || depth >= limits::DEFINITION_DEPTH.max {
            self.skipped.push(disk::display(dir));
        } else if self.visited.insert(dir.canonicalize().unwrap_or_else(|_| dir.to_owned())) {
            self.queue.extend(paths.into_iter().map(|path| (path, depth + 1)));
        }
        Ok(())
    }

    fn load(&mut self, path: &Path, depth: usize) -> Result<()> {
        let Some(file::Loaded { definition, lacks_tools, refusals }) = file::read(path, &mut self.folder.warnings)?
        else {
            return Ok(());
        };
        let name = &definition.name;
        let in_code = (depth > 0 && self.taken.contains(name)).then(|| "The program".to_owned());
        if let Some(first) = self.files_by_name.get(name).map(|other| disk::display(other)).or(in_code) {
            let second = disk::display(path);
            return Err(ErrorCode::InvalidArgument
                .error(format!("{first} and {second} both define the sub-agent {name:?}. Rename the second.")));
        }
        self.files_by_name.insert(name.clone(), path.to_owned());
        self.without_tools.extend(lacks_tools.then(|| format!("{name:?}")));
        self.folder.refusals.insert(name.clone(), refusals);
        self.folder.definitions.push(definition);
        Ok(())
    }

    fn finish(mut self, dir: &Path) -> DefinitionFolder {
        if !self.skipped.is_empty() {
            self.folder.warnings.push(format!(
                "No sub-agent was read from {}. A definition is a Markdown file, not a skill, at most {} folders \
                 deep. Put `_` before a name to skip it in silence.",
                self.skipped.join(", "),
                limits::DEFINITION_DEPTH.max
            ));
        }
        if !self.without_tools.is_empty() {
            self.folder.warnings.push(format!(
                "These sub-agents in {} have no `tools` line, so they get no tools: {}. Write `tools: \"*\"` for all \
                 of the parent's, or `tools: []` for none.",
                disk::display(dir),
                self.without_tools.join(", ")
            ));
        }
        self.folder.definitions.sort_by(|a, b| a.name.cmp(&b.name));
        self.folder
    }
}

fn is_document(stem: &str) -> bool {
    // Case matters for the others, since `changelog.md` may well be a sub-agent that writes one.
    let title = stem.split('.').next().unwrap_or_default();
    DOCUMENTS.contains(&title) || title.eq_ignore_ascii_case("readme") || stem.starts_with("README")
}
