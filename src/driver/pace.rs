//! With many streams open, each token would wake the runtime's thread for itself, and a wake-up costs more than a
//! token does. So a thread that is woken again and again waits a moment, and then takes all that has come.

use std::cell::Cell;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(1);
/// After a shorter rest the thread was never asleep, and has no time to spare. After a longer one, a pause would
/// gather nothing.
const SHORT_REST: Range<Duration> = Duration::from_micros(25)..PAUSE;
/// Fewer runs would mostly wait for their own next input.
const MANY_RUNS: usize = 32;

thread_local! {
    static RESTING_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn before_rest(runs_at_work: usize) {
    RESTING_SINCE.set((runs_at_work >= MANY_RUNS).then(Instant::now));
}

pub fn after_rest() {
    if RESTING_SINCE.take().is_some_and(|since| SHORT_REST.contains(&since.elapsed())) {
        thread::sleep(PAUSE);
    }
}
