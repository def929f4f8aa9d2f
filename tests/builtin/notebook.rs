use crate::{Scratch, entry};
use runspool::{
    builtin::{Notebook, NotebookEntry},
    protocol::ErrorCode,
};
use serde_json::json;

fn counts(notebook: &Notebook) -> Vec<(String, u32)> {
    notebook.all().unwrap().into_iter().map(|finding| (finding.entry.description, finding.count)).collect()
}

#[test]
fn a_repeat_is_counted_however_it_is_typed() {
    let dir = Scratch::new();
    let notebook = Notebook::new(&dir.0, None).unwrap();
    let first = notebook.add(entry("Didn't check the path")).unwrap();
    let repeat =
        NotebookEntry { cause: "".into(), suggestion: "stat it".into(), ..entry(" DIDN’T  check, the path!") };
    let second = notebook.add(repeat).unwrap();
    assert_eq!((second.id, second.count), (first.id, 2));
    assert_eq!(second.entry, NotebookEntry { suggestion: "stat it".into(), ..first.entry });
    notebook.add(entry("路径错误，未检查。")).unwrap();
    assert_eq!(notebook.add(entry("路径错误 未检查")).unwrap().count, 2);
    notebook.add(entry("wrong café ID")).unwrap();
    assert_eq!(notebook.add(entry("wrong\u{a0}cafe\u{301} ＩＤ")).unwrap().count, 2);
    for different in ["waited 1.5 s", "waited 15 s", "used C++", "used C#", "a < b", "a > b"] {
        assert_eq!(notebook.add(entry(different)).unwrap().count, 1, "{different}");
    }
}

#[test]
fn a_full_notebook_keeps_what_still_recurs() {
    let dir = Scratch::new();
    let notebook = Notebook::new(&dir.0, Some(2)).unwrap();
    for description in ["a", "b", "a", "c"] {
        notebook.add(entry(description)).unwrap();
    }
    assert_eq!(counts(&notebook), [("a".into(), 2), ("c".into(), 1)]);
    assert!(Notebook::new(&dir.0, Some(0)).is_err());
}

#[test]
fn version_1_is_read_searched_and_changed() {
    let stored = json!({
        "id": "1", "count": 3, "category": "c", "description": "Deleted rows", "cause": "x", "suggestion": "y",
        "sessionId": "s1",
    });
    let dir = Scratch::new();
    dir.write("notebook.json", format!("\u{feff}{}", json!({ "version": 1, "entries": [stored] })));
    let notebook = Notebook::new(&dir.0, None).unwrap();
    assert_eq!(json!(notebook.search("delete a row", 5).unwrap()), json!([stored]));
    assert_eq!(counts(&notebook.for_scope(".")), []);
    assert!(!notebook.remove("2").unwrap());
    assert!(notebook.remove("1").unwrap());
    assert_eq!(counts(&notebook), []);
}

#[test]
fn a_newer_or_broken_file_is_named_and_left_alone() {
    for (text, cause) in [(r#"{"version":2,"entries":{}}"#, "version 2"), ("{\"version\":1,\n\"entries\":[", "line 2")]
    {
        let dir = Scratch::new();
        let notebook = Notebook::new(&dir.write("notebook.json", text).0, None).unwrap();
        for error in [notebook.all().err(), notebook.add(entry("a")).err(), notebook.remove("1").err()] {
            let error = error.unwrap();
            assert_eq!(error.code, ErrorCode::Storage);
            assert!(error.message.contains("notebook.json") && error.message.contains(cause), "{error}");
        }
        assert_eq!(dir.read("notebook.json"), text);
    }
}
