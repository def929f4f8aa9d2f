//! This module decides which files belong to a skill. Each `root` is a folder with its links resolved.

use crate::builtin::disk;
use std::{
    collections::VecDeque,
    path::{Component, Path, PathBuf},
};

/// A listing looks at this many files and folders, those nearest the top first.
const MOST_LISTED: usize = 200;

/// Gives the real path of the file `name`, unless it is hidden or lies outside `root`. Those get the same answer as
/// a file that is missing, so that a model learns nothing of the rest of the disk.
pub fn resolve(root: &Path, name: &str) -> Option<PathBuf> {
    // Authors on Windows write their paths with backslashes.
    let name = PathBuf::from(name.replace('\\', "/"));
    let is_plain = |part: Component| match part {
        Component::Normal(part) => !part.as_encoded_bytes().starts_with(b"."),
        part => part == Component::CurDir,
    };
    if !name.components().all(is_plain) {
        return None;
    }
    let path = root.join(name).canonicalize().ok()?;
    let within = path.strip_prefix(root).ok()?;
    // On Windows a hidden file has a second name without the dot, such as ENV~1 for .env. Elsewhere only the author's
    // own link leads to one, as in a Kubernetes volume.
    let is_hidden = cfg!(windows) && !within.components().all(is_plain);
    (!is_hidden && path.is_file()).then_some(path)
}

/// Names the files that `resolve` finds, and says whether those are all.
pub fn list(root: &Path) -> (Vec<String>, bool) {
    let (mut names, mut queue) = (Vec::new(), VecDeque::from([root.to_owned()]));
    for _ in 0..=MOST_LISTED {
        let Some(path) = queue.pop_front() else { break };
        if !path.is_dir() {
            let name = disk::display(path.strip_prefix(root).unwrap_or(&path)).replace('\\', "/");
            names.extend(resolve(root, &name).map(|_| name));
        } else if path == root || !(path.is_symlink() || path.ends_with("node_modules")) {
            queue.extend(disk::list(&path).ok().flatten().unwrap_or_default());
        }
    }
    (names, queue.is_empty())
}
