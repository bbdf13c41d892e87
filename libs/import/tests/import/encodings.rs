use encoding_rs::{SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use tarn_import::Options;

use crate::{assert_has, read, refusal, with};

const ASCII_ROWS: usize = 12_000;

/// More than is looked at first.
fn after_much_ascii(first: &str, last: &[u8]) -> Vec<u8> {
    [format!("name\n{first}\n").as_bytes(), format!("{}\n", "x".repeat(49)).repeat(ASCII_ROWS).as_bytes(), last]
        .concat()
}

#[test]
fn unicode_is_read_with_and_without_a_byte_order_mark() {
    for text in ["id,name\n1,Zoë 雪🎨\n", "\u{feff}id,name\n1,Zoë 雪🎨\n"] {
        let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes().to_vec(), little, big] {
            let read = read(bytes);
            assert_eq!((&*read.columns, &read.rows[..]), ("id BIGINT, name STRING", &["1|Zoë 雪🎨".to_owned()][..]));
        }
    }
}

#[test]
fn a_code_page_is_guessed_and_the_guess_is_shown() {
    for (encoding, name) in
        [(WINDOWS_1252, "Müller zahlt 5 €"), (WINDOWS_1251, "Москва столица России"), (SHIFT_JIS, "東京タワーの表")]
    {
        let read = read(encoding.encode(&format!("id,name\n1,{name}\n")).0);
        assert_eq!(read.rows, [format!("1|{name}")]);
        assert_has(&read.notes, &[encoding.name(), name, "--encoding"]);
    }
    let named = Options { encoding: Some("iso-8859-2".into()), ..Options::default() };
    assert_eq!(with(named, b"name\n\xb3\n").unwrap().rows, ["ł"]);
}

#[test]
fn the_first_accent_may_come_late() {
    assert_eq!(read(after_much_ascii("a", b"M\xfcller\n")).rows.last().unwrap(), "Müller");
}

#[test]
fn damaged_utf8_is_refused_at_its_line() {
    let line = format!("line {}", ASCII_ROWS + 3);
    assert_has(&refusal(after_much_ascii("Zoë", b"M\xfcller\n")), &[&line, "not valid UTF-8", "--encoding"]);
    assert_has(&refusal(b"name\nZo\xc3\xab\nM\xfcller\n"), &["line 3", "not valid UTF-8"]);
    assert_has(&refusal(b"name\nZo\xc3\xab\nZo\xc3"), &["line 3", "not valid UTF-8"]);
}

#[test]
fn a_character_may_span_two_reads() {
    let rows = read(format!("name\n{}", format!("{}\n", "雪".repeat(1000)).repeat(400))).rows;
    assert_eq!(rows, vec!["雪".repeat(1000); 400]);
}
