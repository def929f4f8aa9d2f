#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| runspool_fuzz::check(runspool::provider::Api::Chat, body));
