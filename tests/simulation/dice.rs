//! The only source of chance.

use fastrand::Rng;
use std::ops::RangeInclusive;

pub struct Dice(Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    /// Falls the same whenever `key` is the same, for code that must act alike each time that it is entered.
    pub fn loaded(key: &str) -> Self {
        Self::new(key.bytes().fold(0, |hash, byte| Rng::with_seed(hash ^ u64::from(byte)).u64(..)))
    }

    pub fn chance(&mut self, percent: u64) -> bool {
        self.0.u64(..100) < percent
    }

    pub fn roll(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0.u64(range)
    }

    /// A roll, `percent` times in a hundred.
    pub fn maybe(&mut self, percent: u64, range: RangeInclusive<u64>) -> Option<u64> {
        self.chance(percent).then(|| self.roll(range))
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Option<T> {
        self.0.choice(items)
    }

    pub fn one_of<T, const N: usize>(&mut self, items: [T; N]) -> T {
        self.pick(items).unwrap()
    }

    /// Mostly a moment, so that things race, and now and then long enough for others to overtake.
    pub fn delay(&mut self) -> u64 {
        let most = self.one_of([0, 2, 2, 20, 20, 300]);
        self.roll(0..=most)
    }

    pub fn uuid(&mut self) -> uuid::Uuid {
        uuid::Uuid::from_u128(self.0.u128(..))
    }
}
