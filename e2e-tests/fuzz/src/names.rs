//! The names of tables, refs and files.

use tarn_history::{Key, Ref};
use tarn_parser::{Revision, parse_name};
use tarn_store::Location;

pub(crate) fn check(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    [is_table(&text), is_ref(&text), is_location(&text)].contains(&true)
}

/// Messages show names for people to paste into SQL.
fn is_table(text: &str) -> bool {
    let Some(key) = parse_name(text).ok().and_then(|parts| Key::new(parts).ok()) else { return false };
    assert_eq!(parse_name(&key.to_string()).unwrap(), key.parts());
    true
}

/// A ref's name is part of tables' names, and of URLs.
fn is_ref(text: &str) -> bool {
    if Ref::check_name(text).is_err() {
        return false;
    }
    let name = format!("t@{text}");
    let (table, revision) = Revision::split_from(&name);
    assert_eq!((table, revision.name.as_deref(), revision.at), ("t", Some(text), None));
    assert!(text.split('/').all(|segment| !["", ".", ".."].contains(&segment)));
    true
}

/// No spelling leads out of a folder.
fn is_location(text: &str) -> bool {
    let folder: Location = "/lake/t".parse().unwrap();
    if let Ok(inside) = folder.join(text) {
        let path = inside.local_path().unwrap();
        assert!(inside.is_within(&folder) && path.starts_with("/lake/t") && !path.iter().any(|part| part == ".."));
    }
    let Ok(location) = text.parse::<Location>() else { return false };
    assert_eq!(location.to_string().parse::<Location>().unwrap(), location);
    true
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let tables = ["shop.sales", "shop.sales@dev#12e4", "`a.b`.`c``d`", "\"雪\".İ", "`t@etl/1#2026-03-01T09:00:00Z`"];
    let others = ["etl/day-1.x_y", "s3a://bucket/a%20b/c?d#e", "file:///lake/t/", "file:/a", "/lake/t/data/../../u"];
    tables.into_iter().chain(others).map(Vec::from).collect()
}
