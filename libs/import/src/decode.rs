//! Turns bytes into text, and counts its lines. A byte that the encoding does not allow is an error, never U+FFFD.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::quote;
use crate::{Error, Input, Options, Place, Progress, Result};

const CHUNK_BYTES: usize = 256 << 10;

/// The longest row. It bounds memory when a quote or a bracket is never closed.
pub(crate) const MAX_ROW_BYTES: u64 = 16 << 20;

/// A cursor over a file's text, as UTF-8.
pub(crate) struct Text {
    pub(crate) place: Place,
    /// The line that the cursor is on. LF, CRLF and CR each end one.
    pub(crate) line: u64,
    /// Which encoding was guessed, if it is not UTF-8.
    pub(crate) guess: Option<String>,
    source: Box<dyn Read>,
    /// `None` while all has been ASCII, which says nothing about the encoding.
    decoder: Option<Decoder>,
    chunk: String,
    position: usize,
    before_chunk: u64,
    after_cr: bool,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Start,
    Reading,
    /// Right after the chunk come bytes that are not valid in this encoding.
    Malformed(&'static str),
    Ended,
}

impl Text {
    pub(crate) fn open(input: &Input, options: &Options, progress: &Progress) -> Result<Self> {
        let named = |label: &String| {
            let unknown = format!("{label} is not an encoding; try utf-8, utf-16, windows-1252, shift_jis or gbk");
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or(Error::Options(unknown))
        };
        let decoder = options.encoding.as_ref().map(named).transpose()?.map(Encoding::new_decoder);
        let source = input.bytes(progress)?;
        Ok(Self { decoder, source, state: State::Start, ..Self::of(input.place.clone(), String::new()) })
    }

    pub(crate) fn of(place: Place, chunk: String) -> Self {
        Self {
            place,
            line: 1,
            guess: None,
            source: Box::new(std::io::empty()),
            decoder: None,
            chunk,
            position: 0,
            before_chunk: 0,
            after_cr: false,
            state: State::Ended,
        }
    }

    /// What comes next, without moving. It is empty only at the end.
    pub(crate) fn ahead(&mut self) -> Result<&str> {
        while self.position == self.chunk.len() && self.state != State::Ended {
            self.fill()?;
        }
        Ok(&self.chunk[self.position..])
    }

    /// Whether [`Self::ahead`] has all that is left.
    pub(crate) fn is_all_ahead(&self) -> bool {
        self.state == State::Ended
    }

    pub(crate) fn peek(&mut self) -> Result<Option<u8>> {
        if self.position == self.chunk.len() && self.ahead()?.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.chunk.as_bytes()[self.position]))
    }

    /// Moves past the ASCII character that [`Self::peek`] gave.
    pub(crate) fn bump(&mut self) {
        let byte = self.chunk.as_bytes()[self.position];
        self.position += 1;
        if byte == b'\r' || (byte == b'\n' && !self.after_cr) {
            self.line += 1;
        }
        self.after_cr = byte == b'\r';
    }

    /// Copies text up to a line end, one of two ASCII characters, or the end of the chunk.
    pub(crate) fn copy_until(&mut self, first: u8, second: u8, out: &mut String) {
        let (bytes, mut end) = (self.chunk.as_bytes(), self.position);
        while end < bytes.len() {
            let byte = bytes[end];
            if byte == first || byte == second || byte == b'\n' || byte == b'\r' {
                break;
            }
            end += 1;
        }
        out.push_str(&self.chunk[self.position..end]);
        self.after_cr &= end == self.position;
        self.position = end;
    }

    /// How many bytes of text lie behind the cursor.
    pub(crate) fn offset(&self) -> u64 {
        self.before_chunk + self.position as u64
    }

    pub(crate) fn invalid(&self, problem: impl ToString) -> Error {
        self.place.line(self.line).invalid(problem)
    }

    fn fill(&mut self) -> Result<()> {
        if let State::Malformed(encoding) = self.state {
            return Err(self.invalid(format!(
                "this line has bytes that are not valid {encoding}; repair it, or name the file's encoding, as in \
                 --encoding windows-1252"
            )));
        }
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        let is_last = self.read(CHUNK_BYTES, &mut bytes)?;
        if self.decoder.is_none() && self.state == State::Start {
            self.decoder = wide_or_marked(&bytes).map(Encoding::new_decoder);
        }
        let is_last = match self.decoder.is_none() && !bytes.is_ascii() {
            true => self.detect(&mut bytes)?,
            false => is_last,
        };
        self.before_chunk += self.chunk.len() as u64;
        self.position = 0;
        self.chunk.clear();
        self.state = if is_last { State::Ended } else { State::Reading };
        let mut ascii = UTF_8.new_decoder_without_bom_handling();
        let decoder = self.decoder.as_mut().unwrap_or(&mut ascii);
        self.chunk.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or_default());
        if decoder.decode_to_string_without_replacement(&bytes, &mut self.chunk, is_last).0 != DecoderResult::InputEmpty
        {
            self.state = State::Malformed(decoder.encoding().name());
        }
        Ok(())
    }

    /// Returns whether the source has ended.
    fn read(&mut self, count: usize, bytes: &mut Vec<u8>) -> Result<bool> {
        let read = self.source.by_ref().take(count as u64).read_to_end(bytes);
        Ok(read.map_err(|error| self.place.invalid(error))? < count)
    }

    /// Reads on, since the first byte that is not ASCII may be the chunk's last. Returns whether the source has ended.
    fn detect(&mut self, bytes: &mut Vec<u8>) -> Result<bool> {
        let is_last = self.read(CHUNK_BYTES, bytes)?;
        let (mut valid, mut invalid) = (0, 0);
        for part in bytes.utf8_chunks() {
            valid += part.valid().bytes().filter(|byte| *byte >= 0xc0).count();
            invalid += usize::from(!part.invalid().is_empty());
        }
        // UTF-8 with a few damaged bytes must fail at them. As a code page, all its other letters would be garbled.
        let mut encoding = UTF_8;
        if invalid > valid {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, is_last);
            encoding = detector.guess(None, Utf8Detection::Deny);
            let text = encoding.decode_without_bom_handling(bytes).0;
            let example = text.split([',', ';', '\t', '|', '"', '\r', '\n']).find(|word| !word.is_ascii());
            let (name, example) = (encoding.name(), quote(example.unwrap_or_default()));
            self.guess = Some(format!("read as {name}, which gives {example}; if that is wrong, use --encoding"));
        }
        self.decoder = Some(encoding.new_decoder_without_bom_handling());
        Ok(is_last)
    }
}

fn wide_or_marked(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => Encoding::for_bom(start).map(|(encoding, _)| encoding),
    }
}
