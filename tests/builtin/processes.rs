use crate::{Scratch, entry, memory};
use runspool::builtin::{Memories, Notebook};
use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

const FOLDER_VARIABLE: &str = "RUNSPOOL_TEST_SHARED_FOLDER";
const WRITERS: u32 = 4;
const ROUNDS: u32 = 15;

#[test]
fn writers_lose_nothing_and_readers_see_no_half() {
    if let Some(dir) = env::var_os(FOLDER_VARIABLE) {
        return write_and_read(dir.as_ref());
    }
    let dir = Scratch::new();
    let mut this_test = Command::new(env::current_exe().unwrap());
    this_test.args(["processes::", "--nocapture"]).env(FOLDER_VARIABLE, &dir.0).stdout(Stdio::null());
    let writers: Vec<_> = (0..WRITERS).map(|_| this_test.spawn().unwrap()).collect();
    let exits: Vec<_> = writers.into_iter().map(|mut writer| writer.wait().unwrap()).collect();
    assert!(exits.iter().all(|exit| exit.success()));

    let counts: Vec<_> = Notebook::new(&dir.0, None).unwrap().all().unwrap().iter().map(|found| found.count).collect();
    assert_eq!(counts, [WRITERS * ROUNDS]);
    assert_eq!(Memories::new(&dir.0).all().unwrap().memories.len(), 1);
}

fn write_and_read(dir: &Path) {
    let (notebook, memories) = (Notebook::new(dir, None).unwrap(), Memories::new(dir));
    let shared = memory("shared", "", &"x".repeat(50_000));
    for _ in 0..ROUNDS {
        memories.add(&shared).unwrap();
        notebook.add(entry("the same")).unwrap();
        assert_eq!(notebook.all().unwrap().len(), 1);
        assert!(memories.get("shared").unwrap().memory.as_ref() == Some(&shared));
    }
}
