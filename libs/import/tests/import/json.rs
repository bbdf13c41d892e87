use tarn_import::Options;

use crate::{assert_has, read, refusal, with};

#[test]
fn arrays_lines_and_indented_objects_give_the_same_table() {
    let (first, second) = (r#"{"id": 1, "Full Name": "Zo\u00eb \ud83c\udfa8"}"#, r#"{"full name": "a\"\\", "id": 2}"#);
    for content in [
        format!("[{first},{second}]"),
        format!("\u{feff}[\r\n{first},\r\n{second},\r\n]\r\n"),
        format!("{first}\n\n{second}"),
        format!("{first}{second}").replace(", ", ",\n  "),
    ] {
        let read = read(content);
        assert_eq!(read.columns, "id BIGINT, full_name STRING");
        assert_eq!(read.rows, ["1|Zoë 🎨", "2|a\"\\"]);
    }
}

#[test]
fn numbers_keep_their_digits_and_strings_stay_strings() {
    let read =
        read(r#"{"a": 12345678901234567.89, "b": 123456789012345678901, "c": "12", "d": "", "e": "2024-01-31"}"#);
    assert_eq!(read.columns, "a DECIMAL(38, 2), b STRING, c STRING, d STRING, e DATE");
    assert_eq!(read.rows, ["12345678901234567.89|123456789012345678901|12||2024-01-31"]);
}

#[test]
fn nesting_is_kept_and_mixed_shapes_become_json_text() {
    let read = read(
        r#"{"tags": [], "at": {"x": 1}, "any": 1}
           {"tags": [[1, null]], "at": {"y": [{"z": true}]}, "any": {"k": [1.50, "é"]}, "late": 1e3}
           {"at": null}"#,
    );
    assert_eq!(
        read.columns,
        "tags ARRAY<ARRAY<BIGINT>>, at STRUCT<x: BIGINT, y: ARRAY<STRUCT<z: BOOLEAN>>>, any STRING, late BIGINT"
    );
    assert_eq!(
        read.rows,
        ["[]|{x: 1, y: ∅}|1|∅", r#"[[1, ∅]]|{x: ∅, y: [{z: true}]}|{"k":[1.50,"é"]}|1000"#, "∅|∅|∅|∅"]
    );
}

#[test]
fn keys_that_are_data_do_not_become_fields() {
    let read = read((0..300).map(|id| format!("{{\"by_id\": {{\"u{id}\": 1}}}}\n")).collect::<String>());
    assert_eq!((&*read.columns, &*read.rows[299]), ("by_id STRING", r#"{"u299":1}"#));
}

#[test]
fn rows_inside_a_document_are_chosen_by_their_key() {
    let content = r#"{"page": {"n": 1}, "data": [{"id": 1}, {"id": 2}], "next": null}"#;
    assert_has(&read(content).notes, &["--records \"data\""]);
    let under = |key: &str| with(Options { records: Some(key.into()), ..Options::default() }, content);
    assert_eq!(under("data").unwrap().rows, ["1", "2"]);
    assert_has(&under("items").unwrap_err(), &["no key \"items\""]);
}

#[test]
fn malformed_json_is_refused_at_its_line() {
    for (content, cause) in [
        ("[{\"a\": 1},\n{\"a\": 2}", "cut off"),
        ("{\"a\": 1}\n{\"a\": \"x", "not closed"),
        ("{\"a\": 1}\n{\"a\": 1 \"b\": 2}", "expected a comma"),
        ("{\"a\": 1}\n{\"a\": None}", "not a JSON value"),
        ("{\"a\": 1}\n{\"a\": \"\\ud83c\"}", "escape"),
        ("{\"a\": 1}\n{\"a\": 1, \"A\": 2}", "twice"),
        ("[{\"a\": 1},\n2]", "an object"),
        (&format!("{{\"a\":\n{}", "[".repeat(100_000)), "nested"),
    ] {
        assert_has(&refusal(content), &["f, line 2", cause]);
    }
}
