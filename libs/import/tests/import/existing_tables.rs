use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use tarn_import::Options;

use crate::{Read, assert_has, file, import, table};

fn into(table: &Schema, content: &str) -> Result<Read, String> {
    import(vec![file("f", content)], Options::default(), Some(table))
}

#[test]
fn the_tables_types_steer_and_headers_match_loosely() {
    let columns = [("OrderId", "int"), ("zip", "string"), ("paid", "boolean"), ("sold_at", "timestamp"), ("x", "int")];
    let read = into(&table(&columns), "SOLD AT,order id,Zip,paid\n2024-01-31 10:00,007.0,1.50,yes\n").unwrap();
    assert_eq!(read.columns, "sold_at TIMESTAMP, OrderId INT, zip STRING, paid BOOLEAN");
    assert_eq!(read.rows, ["2024-01-31T10:00:00Z|7|1.50|true"]);
    assert_has(&read.notes, &["UTC", "NULL: x"]);
}

#[test]
fn without_a_header_columns_go_by_position() {
    let options = Options { header_line: Some(0), ..Options::default() };
    let read = import(vec![file("f", "1,x\n")], options, Some(&table(&[("id", "int"), ("word", "string")]))).unwrap();
    assert_eq!((&*read.columns, &*read.rows[0]), ("id INT, word STRING", "1|x"));
}

#[test]
fn a_value_that_does_not_fit_is_never_rounded_or_dropped() {
    for (kind, good, bad, why) in [
        ("int", "1", "2147483648", "out of range"),
        ("bigint", "1", "1.5", "has a fraction"),
        ("bigint", "1", "many", "--null \"many\""),
        ("decimal(4,2)", "1", "1.005", "too many decimal places"),
        ("decimal(4,2)", "1", "100", "out of range"),
        ("float", "1", "1e39", "out of range"),
        ("boolean", "true", "2", "true or false"),
        ("date", "2024-01-31", "2024-01-31 10:00", "has a time of day"),
        ("date", "2024-01-31", "45322", "spreadsheet"),
        ("date", "31/01/2024", "01/31/2024", "day first"),
        ("timestamp_ntz", "2024-01-31", "2024-01-31T10:00Z", "offset"),
    ] {
        let table = table(&[("k", "string"), ("v", kind)]);
        for content in [format!("k,v\nx,{good}\nx,{bad}\n"), format!("{{\"v\":\"{good}\"}}\n{{\n\"v\":\"{bad}\"}}")] {
            assert_has(&into(&table, &content).unwrap_err(), &["f, line 3, column v", bad, why]);
        }
    }
}

#[test]
fn unknown_doubled_and_required_columns_are_named() {
    let table =
        Schema::new(vec![Field::new("user_id", DataType::Int32, false), Field::new("n", DataType::Int32, true)]);
    assert_has(&into(&table, "user_id,Age\n1,2\n").unwrap_err(), &["line 1, column Age", "--exclude age"]);
    assert_has(&into(&table, "user_id,UserId\n1,2\n").unwrap_err(), &["column UserId", "column user_id"]);
    assert_has(&into(&table, "user_id,n\n1,2\n,3\n").unwrap_err(), &["line 3, column user_id", "NOT NULL"]);
    assert_has(&into(&table, "{\"user_id\":1}\n{\"n\":3}").unwrap_err(), &["line 2, column user_id", "NOT NULL"]);
}

#[test]
fn nested_columns_take_json_also_inside_a_field() {
    let int = |name: &str, nullable| Field::new(name, DataType::Int32, nullable);
    let table = Schema::new(vec![
        Field::new_struct("at", vec![int("x", false), int("y", true)], true),
        Field::new_map("counts", "entries", Field::new("key", DataType::Utf8, false), int("value", true), false, true),
    ]);
    let expected = ["{x: 1, y: ∅}|{a: 2}", "∅|{}"];
    assert_eq!(into(&table, r#"{"at": {"X": 1}, "counts": {"a": 2}} {"counts": {}}"#).unwrap().rows, expected);
    assert_eq!(into(&table, "at;counts\n{\"x\": 1};{\"a\": 2}\n;{}\n").unwrap().rows, expected);
    assert_has(&into(&table, r#"{"at": {"x": 1, "z": 2}}"#).unwrap_err(), &["line 1, column at", "no field z"]);
}

#[test]
fn a_date_in_a_map_is_not_guessed() {
    let (key, value) = (Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Date32, true));
    let table = Schema::new(vec![Field::new_map("m", "entries", key, value, false, true)]);
    let into =
        |date| import(vec![file("f.json", format!(r#"{{"m": {{"a": "{date}"}}}}"#))], Options::default(), Some(&table));
    assert_eq!(into("2024-02-01").unwrap().rows, ["{a: 2024-02-01}"]);
    assert_has(&into("01/02/2024").unwrap_err(), &["01/02/2024"]);
}

#[test]
fn a_column_of_nanoseconds_gets_the_time_that_was_written() {
    let table = Schema::new(vec![Field::new("at", DataType::Timestamp(TimeUnit::Nanosecond, None), true)]);
    let into = |time| import(vec![file("f", format!("at\n{time}\n"))], Options::default(), Some(&table));
    assert_eq!(into("2024-02-01 10:00:00.5").unwrap().rows, ["2024-02-01T10:00:00.500"]);
    assert_has(&into("2300-01-01 00:00:00").unwrap_err(), &["out of range"]);
}
