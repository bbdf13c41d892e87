//! Files to import, of which nothing is known but their bytes.

use std::io::Write;

use flate2::write::GzEncoder;
use tarn_import::{Import, Input, Options, Progress};

const NAME: &str = "the-input";

pub(crate) fn check(bytes: &[u8]) -> bool {
    import(bytes)
        .inspect_err(|error| assert!(error.to_string().contains(NAME), "{error} does not name the file"))
        .is_ok()
}

fn import(bytes: &[u8]) -> tarn_import::Result<()> {
    let progress = Progress::default();
    let import = Import::plan(vec![Input::spool(NAME, bytes)?], Options::default(), None, &progress)?;
    let mut rows = 0;
    import.read(&progress, |batch| {
        assert_eq!(&batch.schema(), import.schema());
        rows += batch.num_rows() as u64;
        true
    })?;
    assert_eq!(rows, import.rows());
    Ok(())
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let texts = [
        "id,name,price,sold\n1,\"Lee, \"\"Ann\"\"\",19.90,2026-03-01T09:00:00+01:00\n2,雪,NA,\n",
        "Report\r\n\r\nday;amount;ok\r\n31.01.2026;1.234,50;true\r\n01.02.2026;(7,00);false\r\n",
        "when\tat\tbig\n13 Jan 2026\t09:30:00.25\t1e300\n14 Feb 2026\t23:59:59\t-99999999999999999999\n",
        r#"{"a": 1, "b": {"c": [1.5, null]}, "d": "2026-03-01"}
{"a": 9223372036854775807, "b": {"c": []}, "e": [{"f": "\u00e9"}]}"#,
        r#"{"count": 2, "items": [{"a": true}, {"a": false, "B": "x"}]}"#,
    ];
    let utf16 = [0xfeff].into_iter().chain(texts[0].encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::none());
    zipped.write_all(texts[0].as_bytes()).unwrap();
    let latin = b"ville|prix\nOrl\xe9ans|3\nBesan\xe7on|4\n".to_vec();
    texts.into_iter().map(Vec::from).chain([utf16, latin, zipped.finish().unwrap()]).collect()
}
