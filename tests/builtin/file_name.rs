use crate::seeded;
use proptest::prelude::*;
use runspool::builtin::file_name;
use std::collections::HashSet;

#[test]
fn names_stay_as_they_were_stored() {
    for plain in ["s1", "my-session", "ses_0193ab", "console"] {
        assert_eq!(file_name(plain), plain);
    }
    assert_eq!(file_name(""), "_~e3b0c44298fc1c149afbf4c8996fb924");
    assert_eq!(file_name("../x"), "x~d6b96a97d147daaae49eb87a5ca7bfbc");
    assert_eq!(file_name("User 偏好"), "User-偏好~c72998070bf83ab92ee479b1488af82f");
}

#[test]
fn ids_that_a_file_system_would_confuse_stay_apart() {
    let (long, encoded) = ("a".repeat(5000), file_name("A"));
    let ids = ["a", "A", "a.", "a ", "a\0", "a/", "a\\", ".", "..", "é", "e\u{301}", &long, &long[1..], &encoded];
    assert_eq!(ids.iter().map(|id| file_name(id).to_lowercase()).collect::<HashSet<_>>().len(), ids.len());
    for device in ["con", "nul", "com1", "lpt9", "NUL", "aux.txt"] {
        assert!(file_name(device).contains('~'));
    }
}

proptest! {
    #![proptest_config(seeded(500))]
    #[test]
    fn any_id_is_one_short_safe_component(id in "(?s).{0,40}|[a-z]{90,300}|[偏好]{30,300}") {
        let name = file_name(&id);
        prop_assert!((1..200).contains(&name.len()) && !name.starts_with(['-', '~']));
        prop_assert!(name.chars().all(|c| c.is_alphanumeric() || "_-~".contains(c)));
    }
}
