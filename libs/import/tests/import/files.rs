use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tarn_import::{Import, Input, Options, Progress};

use crate::{assert_has, import, read, refusal};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_glob_reads_each_file_once_and_joins_their_columns() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("1.csv"), "id,name\n1,a\n").unwrap();
    fs::write(path("2.csv.gz"), gzip("NAME;ID\nb;2,5\n")).unwrap();
    fs::write(path("[3].json"), r#"{"id": 3, "new": true}"#).unwrap();
    let inputs = Input::find(&[path("*.csv*"), path("1.csv"), path("[3].json")]).unwrap();
    let read = import(inputs, Options::default(), None).unwrap();
    assert_eq!(read.rows, ["1.0|a|∅", "2.5|b|∅", "3.0|∅|true"]);
    assert_has(&read.notes, &["name is absent from 1 of 3 rows"]);
    assert_has(&Input::find(&[path("*.tsv")]).unwrap_err().to_string(), &["no file matches"]);
}

#[test]
fn gzip_is_read_to_its_last_member_and_must_be_whole() {
    let joined = [gzip("a\n1\n"), gzip("2\n")].concat();
    assert_eq!(read(&joined).rows, ["1", "2"]);
    let long = gzip(&format!("a\n{}", "1\n".repeat(100)));
    assert_has(&refusal(&long[..long.len() - 4]), &["gzip"]);
}

#[test]
fn what_is_no_table_says_what_it_is() {
    assert_has(&refusal(""), &["empty"]);
    assert_has(&Input::spool("a.xlsx", &b"PK\x03\x04...."[..]).unwrap_err().to_string(), &["a.xlsx", "as CSV"]);
}

#[test]
fn a_file_that_changes_between_the_passes_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "a\n1\n2\n").unwrap();
    let (inputs, progress) = (Input::find(&[file.path().into()]).unwrap(), Progress::default());
    let import = Import::plan(inputs, Options::default(), None, &progress).unwrap();
    fs::write(&file, "a\n1\n").unwrap();
    assert_has(&import.read(&progress, |_| true).unwrap_err().to_string(), &["changed", "from 2 rows to 1"]);
}

#[test]
fn wide_rows_make_short_batches() {
    let content = format!("a\n{}", format!("{}\n", "x".repeat(100_000)).repeat(100));
    let progress = Progress::default();
    let import = Import::plan(vec![crate::file("f", &content)], Options::default(), None, &progress).unwrap();
    let mut sizes = Vec::new();
    let receive = |batch: arrow::array::RecordBatch| {
        sizes.push(batch.num_rows());
        true
    };
    import.read(&progress, receive).unwrap();
    assert!(sizes.iter().sum::<usize>() == 100 && sizes.iter().all(|rows| *rows < 50), "{sizes:?}");
    assert_eq!(progress.bytes(), 2 * content.len() as u64);
}
