//! Which cache entries expire.

use std::time::{Duration, Instant};

use moka::Expiry;
use tarn_store::Probation;

const MINUTE: Option<Duration> = Some(Duration::from_secs(60));

#[test]
fn a_file_expires_in_its_first_stay_and_not_in_its_second() {
    let probation = Probation::for_all();
    let load = |file: &str| probation.expire_after_create(&file, &(), Instant::now());
    assert_eq!([load("a"), load("b"), load("a"), load("c"), load("a")], [MINUTE, MINUTE, None, MINUTE, None]);
}

#[test]
fn a_read_renews_a_first_stay_and_leaves_a_second_without_end() {
    let (probation, now) = (Probation::for_all(), Instant::now());
    let read = |left| probation.expire_after_read(&"a", &(), now, left, now);
    assert_eq!([read(Some(Duration::from_secs(1))), read(None)], [MINUTE, None]);
}

#[test]
fn an_exempt_entry_stays_from_the_first() {
    let probation = Probation::unless(|bytes: &usize| *bytes > 10);
    let load = |file: &str, bytes| probation.expire_after_create(&file, &bytes, Instant::now());
    assert_eq!([load("small", 10), load("large", 11)], [MINUTE, None]);
}

#[test]
fn a_file_is_forgotten_after_very_many_others() {
    let probation = Probation::for_all();
    let load = |file: u32| probation.expire_after_create(&file, &(), Instant::now());
    assert!((0..250_000).all(|file| load(file) == MINUTE));
    assert_eq!([load(0), load(249_999)], [MINUTE, None]);
}
