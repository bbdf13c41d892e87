//! A cursor over a file's text, which counts its lines. A byte that the encoding does not allow is an error, never
//! U+FFFD.

use std::io::{self, BufReader, Read};

use encoding_rs::Encoding;
use encoding_rs_rw::{DecodingReader, MalformedError};

use crate::encoding::DetectedEncoding;
use crate::{Error, FilePosition, Input, Options, Progress, Result};

const CHUNK_BYTES: usize = 256 << 10;

/// The size limit of a row, which bounds memory when a quote or a bracket is never closed.
pub(crate) const MAX_ROW_BYTES: u64 = 16 << 20;

/// A cursor over a file's text, as UTF-8.
pub(crate) struct Text {
    pub(crate) place: FilePosition,
    /// The line that the cursor is on. LF, CRLF and CR each end one.
    pub(crate) line: u64,
    /// Which encoding was guessed, if it is not UTF-8.
    pub(crate) guess: Option<String>,
    encoding: &'static Encoding,
    /// The decoder, or `None` once the file has ended.
    source: Option<DecodingReader<BufReader<Box<dyn Read + Send>>>>,
    /// A read error, to be reported when the cursor reaches the end of the chunk.
    failure: Option<io::Error>,
    chunk: String,
    position: usize,
    before_chunk: u64,
    after_cr: bool,
}

impl Text {
    pub(crate) fn open(input: &Input, options: &Options, progress: &Progress) -> Result<Self> {
        let DetectedEncoding { encoding, note } = match &options.encoding {
            None => input.encoding()?,
            Some(label) => {
                let unknown = format!("{label} is not an encoding; try utf-8, utf-16, windows-1252, shift_jis or gbk");
                DetectedEncoding {
                    encoding: Encoding::for_label_no_replacement(label.as_bytes()).ok_or(Error::Options(unknown))?,
                    note: None,
                }
            }
        };
        let source =
            DecodingReader::new(BufReader::with_capacity(CHUNK_BYTES, input.bytes(progress)?), encoding.new_decoder());
        Ok(Self {
            source: Some(source),
            guess: note,
            encoding,
            ..Self::from_string(input.place.clone(), String::new())
        })
    }

    pub(crate) fn from_string(place: FilePosition, chunk: String) -> Self {
        Self {
            place,
            line: 1,
            guess: None,
            encoding: encoding_rs::UTF_8,
            source: None,
            failure: None,
            chunk,
            position: 0,
            before_chunk: 0,
            after_cr: false,
        }
    }

    /// Returns the buffered text after the cursor, without advancing. The result is empty only at the end of the file.
    pub(crate) fn ahead(&mut self) -> Result<&str> {
        while self.position == self.chunk.len() && !self.is_all_ahead() {
            self.fill()?;
        }
        Ok(&self.chunk[self.position..])
    }

    /// Whether [`Self::ahead`] has all that is left.
    pub(crate) fn is_all_ahead(&self) -> bool {
        self.source.is_none()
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

    /// Advances by `bytes` bytes, which must all be [ahead](Self::ahead). Only the last of them may end a line.
    pub(crate) fn pass(&mut self, bytes: usize, ends_line: bool) {
        (self.position, self.line, self.after_cr) = (self.position + bytes, self.line + u64::from(ends_line), false);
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
        let Some(source) = &mut self.source else { return Ok(()) };
        if let Some(error) = self.failure.take() {
            let encoding = self.encoding.name();
            return Err(match MalformedError::wrapped_in(&error) {
                Some(_) => self.invalid(format!(
                    "this line has bytes that are not valid {encoding}; repair it, or name the file's encoding, as in \
                     --encoding windows-1252"
                )),
                None => self.place.invalid(error),
            });
        }
        (self.before_chunk, self.position) = (self.before_chunk + self.chunk.len() as u64, 0);
        // The reader may stop inside a character, and then has the rest of it ready.
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        let mut read = source.take(CHUNK_BYTES as u64).read_to_end(&mut bytes);
        let has_ended = read.as_ref().is_ok_and(|count| *count < CHUNK_BYTES);
        while matches!(read, Ok(1..)) && ends_inside_a_character(&bytes) {
            read = source.take(1).read_to_end(&mut bytes);
        }
        self.chunk = String::from_utf8(bytes).map_err(|error| self.place.invalid(error))?;
        self.failure = read.err();
        self.source.take_if(|_| has_ended);
        Ok(())
    }
}

fn ends_inside_a_character(text: &[u8]) -> bool {
    text[text.len().saturating_sub(4)..].utf8_chunks().last().is_some_and(|part| !part.invalid().is_empty())
}

/// [`str::trim`], but quicker for text that plainly has no space at its ends.
#[inline]
pub(crate) fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}
