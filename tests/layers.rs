//! Imports point one way, as `docs/architecture.md` says.

use std::{collections::BTreeSet, fs, io, path::Path};

/// Each module, and those that it may use. All of them stand above it in this list, so there can be no cycle.
const LAYERS: &[(&str, &[&str])] = &[
    ("protocol", &[]),
    ("json_schema", &["protocol"]),
    ("ranking", &[]),
    ("file_system", &[]),
    ("provider", &["protocol", "json_schema"]),
    ("store", &["protocol", "file_system"]),
    ("log", &["protocol"]),
    ("strategy", &["protocol", "log"]),
    ("run", &["protocol", "json_schema", "ranking", "log", "strategy"]),
    ("driver", &["protocol", "provider", "store", "log", "run"]),
    ("builtin", &["protocol", "ranking", "file_system", "store", "log", "strategy", "run"]),
    ("node", &["protocol", "provider", "store", "run", "driver", "builtin"]),
];
const PURE: &[&str] = &["json_schema", "ranking", "log", "strategy", "run"];
const IMPURE: &[&str] = &["tokio", "reqwest", "tracing", "rusqlite", "fs", "Instant", "SystemTime"];

/// The code of all files under `path`, without its lines of comment.
fn code_under(path: &Path) -> io::Result<String> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| code_under(&entry?.path())).collect();
    }
    let text = if path.extension().is_some_and(|it| it == "rs") { fs::read_to_string(path)? } else { String::new() };
    Ok(text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect())
}

fn code_of(module: &str) -> io::Result<String> {
    code_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module))
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path from `crate::`, also within braces.
fn modules_used(code: &str) -> BTreeSet<&str> {
    let mut used = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        used.extend(words(path).next());
        let mut depth = 0;
        for (at, c) in path.char_indices() {
            match c {
                '{' => depth += 1,
                '}' => depth -= 1,
                ',' if depth == 1 && !path[at + 1..].trim_start().starts_with('}') => {
                    used.extend(words(&path[at..]).next());
                }
                _ => {}
            }
            if depth <= 0 {
                break;
            }
        }
    }
    used
}

#[test]
fn each_module_uses_only_those_that_it_may() -> io::Result<()> {
    for (at, (module, allowed)) in LAYERS.iter().enumerate() {
        assert!(allowed.iter().all(|it| LAYERS[..at].iter().any(|(lower, _)| lower == it)), "{module} is out of order");
        for used in modules_used(&code_of(module)?) {
            assert!(used == *module || allowed.contains(&used), "src/{module} must not use crate::{used}");
        }
    }
    Ok(())
}

#[test]
fn each_module_has_a_layer() -> io::Result<()> {
    let root = code_of("lib.rs")?;
    let declared: BTreeSet<&str> = root.split("mod ").skip(1).filter_map(|rest| words(rest).next()).collect();
    assert_eq!(declared, LAYERS.iter().map(|(module, _)| *module).collect());
    Ok(())
}

#[test]
fn only_node_knows_napi_and_the_machine_has_no_io_or_clock() -> io::Result<()> {
    for (module, _) in LAYERS.iter().filter(|(module, _)| *module != "node") {
        let is_barred = |word: &&str| word.starts_with("napi") || PURE.contains(module) && IMPURE.contains(word);
        assert_eq!(words(&code_of(module)?).find(is_barred), None, "in src/{module}");
    }
    Ok(())
}

#[test]
fn paths_are_found_within_braces() {
    let code = "use crate::{\n a::{x, y},\n b,\n};\nfn f() { g(crate::c::z, 1) }";
    assert_eq!(modules_used(code), BTreeSet::from(["a", "b", "c"]));
}
