//! Tells which encoding a text file has, when `--encoding` does not say.

use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::quote;

/// How much is looked at, from where the file stops being ASCII.
const SAMPLE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct DetectedEncoding {
    /// The detected encoding. A byte order mark overrides it.
    pub(crate) encoding: &'static Encoding,
    /// What to tell the user, if the encoding is a guess.
    pub(crate) note: Option<String>,
}

pub(crate) fn find(bytes: impl Read) -> io::Result<DetectedEncoding> {
    let (mut bytes, mut sample) = (BufReader::with_capacity(SAMPLE_BYTES, bytes), Vec::new());
    let sure = |encoding| Ok(DetectedEncoding { encoding, note: None });
    match bytes.fill_buf()? {
        [1..=127, 0, 1..=127, 0, ..] => return sure(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => return sure(UTF_16BE),
        start if let Some((encoding, _)) = Encoding::for_bom(start) => return sure(encoding),
        _ => {}
    }
    while let ascii @ [_, ..] = bytes.fill_buf()?
        && ascii.is_ascii()
    {
        let length = ascii.len();
        bytes.consume(length);
    }
    let is_all = bytes.take(2 * SAMPLE_BYTES as u64).read_to_end(&mut sample)? < 2 * SAMPLE_BYTES;
    // UTF-8 with a few damaged bytes must fail at those bytes. Read as a code page, all its other letters would be
    // garbled.
    let letters =
        sample.utf8_chunks().flat_map(|part| part.valid().chars()).filter(|letter| !letter.is_ascii()).count();
    if sample.utf8_chunks().filter(|part| !part.invalid().is_empty()).count() <= letters {
        return sure(UTF_8);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, is_all);
    let encoding = detector.guess(None, Utf8Detection::Deny);
    let text = encoding.decode_without_bom_handling(&sample).0;
    let example = text.split([',', ';', '\t', '|', '"', '\r', '\n']).find(|word| !word.is_ascii());
    let (name, example) = (encoding.name(), quote(example.unwrap_or_default()));
    Ok(DetectedEncoding {
        encoding,
        note: Some(format!("read as {name}, which gives {example}; if that is wrong, use --encoding")),
    })
}
