//! What an error keeps on its way up, and what an outcome lets a caller conclude.

use std::error::Error as _;
use std::io;

use tarn_error::{Detail, Error, ErrorKind, MAX_ERROR_TEXT_BYTES, Outcome};

fn missing_file() -> Error {
    Error::new(ErrorKind::Damaged, "a.parquet does not exist")
        .with_detail(Detail::MissingFile)
        .with_advice("Run tarn fsck")
        .with_source(io::Error::from(io::ErrorKind::NotFound))
}

#[test]
fn context_keeps_the_kind_the_detail_the_advice_and_the_source() {
    let error = missing_file().context("cannot read sales");
    assert_eq!(error.to_string(), "cannot read sales: a.parquet does not exist. Run tarn fsck");
    assert_eq!(error.cause(), "cannot read sales: a.parquet does not exist");
    assert_eq!((error.kind(), error.detail()), (ErrorKind::Damaged, Some(&Detail::MissingFile)));
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);
}

#[test]
fn only_damage_in_files_that_a_client_named_is_the_clients_fault() {
    let error = missing_file().in_named_files();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Invalid, "a.parquet does not exist"));
    assert_eq!(Error::new(ErrorKind::Unavailable, "S3 is down").in_named_files().kind(), ErrorKind::Unavailable);
}

#[test]
fn a_long_message_keeps_its_start_and_its_end() {
    let message = Error::invalid(format!("start {} end", "€".repeat(5000))).context("outer").to_string();
    assert!(
        message.len() <= MAX_ERROR_TEXT_BYTES && message.starts_with("outer: start €") && message.ends_with("€ end")
    );
}

#[test]
fn an_accident_never_passes_for_a_rejection() {
    let kind_after = |kind| Outcome::<()>::from_answer(Err(Error::new(kind, "x"))).into_result().unwrap_err().kind();
    assert_eq!(kind_after(ErrorKind::Stale), ErrorKind::Stale);
    for accident in [ErrorKind::Unavailable, ErrorKind::TimedOut, ErrorKind::Cancelled, ErrorKind::Internal] {
        assert_eq!(kind_after(accident), ErrorKind::OutcomeUnknown);
    }
    let unreadable = Outcome::Applied("no hash").and_then(|_| Err::<(), _>(Error::invalid("malformed")));
    assert!(matches!(unreadable, Outcome::Unknown(_)));
}
