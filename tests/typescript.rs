//! Generates the files of `ts/generated` from the Rust code, and fails when a committed one has drifted.

use runspool::store;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::{error::Error, fs, path::PathBuf};
use ts_rs::{Config, TS, TypeVisitor};

const HEADER: &str = "// Generated from the Rust code by `npm run generate`. Do not edit.";

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if T::output_path().is_none() {
            return;
        }
        let name = T::ident(&self.config);
        if name == "JsonValue" || self.by_name.contains_key(&name) {
            return;
        }
        self.by_name.insert(name, format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&self.config)));
        T::visit_dependencies(self);
    }
}

/// The types of the JSON that crosses the boundary.
fn protocol() -> String {
    let mut all = Declarations { config: Config::new().with_large_int("number"), by_name: BTreeMap::new() };
    all.visit::<runspool::builtin::DefinitionFolder>();
    all.visit::<runspool::builtin::EvaluatorStats>();
    all.visit::<runspool::builtin::Finding>();
    all.visit::<runspool::builtin::SkillCatalog>();
    all.visit::<runspool::builtin::MemoryList>();
    all.visit::<runspool::builtin::MemoryLookup>();
    all.visit::<runspool::builtin::NotebookEntry>();
    all.visit::<runspool::builtin::NoteOp>();
    all.visit::<runspool::builtin::Recalled>();
    all.visit::<runspool::builtin::ToolCallSample>();
    all.visit::<runspool::builtin::TraceFile>();
    all.visit::<runspool::protocol::ModelRequest>();
    all.visit::<runspool::protocol::Error>();
    all.visit::<runspool::protocol::Outcome>();
    all.visit::<runspool::protocol::Command>();
    all.visit::<runspool::protocol::HostEvent>();
    all.visit::<runspool::protocol::Setup>();
    all.visit::<runspool::protocol::Start>();
    all.visit::<runspool::protocol::ToolConfig>();
    all.visit::<runspool::provider::EndpointConfig>();
    all.visit::<runspool::run::Obstacle>();
    all.visit::<runspool::driver::Batch>();
    all.visit::<runspool::driver::Inspection>();
    all.visit::<runspool::driver::SkippedLog>();
    all.visit::<runspool::driver::StoredDecision>();
    all.visit::<runspool::driver::QueuedInput>();
    all.visit::<runspool::driver::Receipt>();
    all.visit::<runspool::driver::WorkPolicy>();
    all.visit::<runspool::driver::SessionOp>();
    all.visit::<runspool::driver::SessionDetails>();
    all.visit::<runspool::driver::WaitPage>();
    all.visit::<runspool::driver::TrajectoryPage>();
    all.visit::<runspool::node::Delivery>();
    all.visit::<store::Admission>();
    all.visit::<store::Claimed>();
    all.visit::<store::Renewal>();
    all.visit::<store::StoredInbox>();
    all.visit::<store::SessionPage>();
    all.visit::<store::StoreQuery>();
    all.visit::<store::StoredSession>();
    all.visit::<store::StoredWaitPage>();

    let declarations: Vec<String> = all.by_name.into_values().collect();
    format!("type JsonValue = unknown\n\n{}", declarations.join("\n"))
}

/// One line of what napi's macros wrote as the library was compiled. `build.rs` tells them where.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct TypeDef {
    name: String,
    kind: String,
    js_doc: String,
    def: String,
}

/// The classes and functions of the addon.
fn native() -> Result<String> {
    let lines = fs::read_to_string(concat!(env!("OUT_DIR"), "/", env!("CARGO_PKG_NAME")))?;
    // A line is there twice if the library and its unit tests were compiled at the same time.
    let defs: BTreeSet<TypeDef> = lines.lines().map(serde_json::from_str).collect::<serde_json::Result<_>>()?;
    let mut declarations = Vec::new();
    for TypeDef { name, kind, js_doc, def } in &defs {
        match kind.as_str() {
            "fn" => declarations.push(format!("{js_doc}export declare {def}\n")),
            "struct" => {
                let methods = defs.iter().filter(|it| it.kind == "impl" && it.name == *name).map(|it| &it.def);
                let members = [def].into_iter().chain(methods).flat_map(|it| it.lines()).map(str::trim);
                let body: String = members.filter(|it| !it.is_empty()).map(|it| format!("  {it}\n")).collect();
                // The private member keeps one class from passing for another that has the same methods.
                declarations.push(format!("{js_doc}export declare class {name} {{\n  private brand\n{body}}}\n"));
            }
            "impl" => {}
            _ => return Err(format!("{name} is a napi {kind}, which this generator has yet to learn").into()),
        }
    }
    Ok(declarations.join("\n"))
}

fn files() -> Result<[(PathBuf, String); 2]> {
    Ok([("protocol.ts", protocol()), ("native.ts", native()?)].map(|(name, body)| {
        let path = PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "ts", "generated", name]);
        (path, format!("{HEADER}\n\n{body}").lines().map(|line| format!("{}\n", line.trim_end())).collect())
    }))
}

#[test]
fn the_committed_files_match_the_rust_code() -> Result {
    for (path, text) in files()? {
        let is_current = fs::read_to_string(&path)?.lines().eq(text.lines());
        assert!(is_current, "{} is out of date: run `npm run generate`", path.display());
    }
    Ok(())
}

#[test]
#[ignore = "it writes the files, which `npm run generate` asks for"]
fn generate() -> Result {
    Ok(files()?.into_iter().try_for_each(|(path, text)| fs::write(path, text))?)
}
