//! Opens the input files so that each can be read more than once, and detects their formats.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use flate2::read::MultiGzDecoder;
use tempfile::{NamedTempFile, TempPath};

use crate::encoding::{self, DetectedEncoding};
use crate::{FilePosition, Result};

const GZIP: &[u8] = b"\x1f\x8b";

/// First bytes of files that are mistaken for importable ones.
const FOREIGN: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "a ZIP archive or a spreadsheet; unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; pipe it through zstd -dc"),
    (b"\xfd7zXZ\0", "compressed with xz; pipe it through xz -dc"),
    (b"BZh91AY", "compressed with bzip2; pipe it through bzip2 -dc"),
    (b"%PDF-", "a PDF document, not a table"),
    (b"SQLite f", "an SQLite database; export its table as CSV"),
    (b"<!DOCTYP", "a web page, not a table"),
    (b"<?xml", "XML, which cannot be imported"),
];

/// How many of the inputs' bytes have been read, over all passes. Clones share the count, so another thread can show
/// it.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    bytes: Arc<AtomicU64>,
    is_stopped: Arc<AtomicBool>,
}

impl Progress {
    /// The count so far.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Makes the pass that counts here fail at its next read of a text file.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub(crate) fn add(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}

/// One file.
#[derive(Debug)]
pub struct Input {
    pub(crate) place: FilePosition,
    pub(crate) is_parquet: bool,
    /// The file's extension, in lower case and without `.gz`.
    pub(crate) extension: String,
    content: Content,
    size: u64,
    is_gzip: bool,
    encoding: OnceLock<DetectedEncoding>,
}

#[derive(Debug)]
enum Content {
    Path(PathBuf),
    /// A temporary file without a name, so that nothing stays behind however the process ends.
    Spooled(File),
    /// A Parquet file that was gzipped. Each reader opens it anew, since handles of one file share their position.
    Unpacked(TempPath),
}

impl Input {
    /// The files that the arguments name, each once. `-` is stdin, and a name that no file has may be a glob.
    pub fn find(arguments: &[PathBuf]) -> Result<Vec<Self>> {
        let (mut inputs, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for argument in arguments {
            for path in expand(argument)? {
                if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                    inputs.push(if path == Path::new("-") {
                        Self::spool("stdin", io::stdin())
                    } else {
                        Self::at(path)
                    }?);
                }
            }
        }
        Ok(inputs)
    }

    /// The regular file at `path`, which messages call `name`. Several threads may read such an input at once.
    pub fn named(name: &str, path: PathBuf) -> Result<Self> {
        Self::inspect(name, Content::Path(path))
    }

    /// Copies a stream to a temporary file.
    pub fn spool(name: &str, mut stream: impl Read) -> Result<Self> {
        let copied = tempfile::tempfile().and_then(|mut file| io::copy(&mut stream, &mut file).map(|_| file));
        let folder = std::env::temp_dir();
        let failed =
            |error| FilePosition::file(name).invalid(format!("cannot copy it to {}: {error}", folder.display()));
        Self::inspect(name, Content::Spooled(copied.map_err(failed)?))
    }

    /// How many bytes the file has, as stored.
    pub fn size(&self) -> u64 {
        self.size
    }

    fn at(path: PathBuf) -> Result<Self> {
        let name = path.display().to_string();
        let failed = |error: io::Error| FilePosition::file(&name).invalid(error);
        match path.metadata().map_err(failed)?.file_type() {
            kind if kind.is_file() => Self::inspect(&name, Content::Path(path)),
            kind if kind.is_dir() => {
                let pattern = path.join("*.csv");
                Err(FilePosition::file(&name)
                    .invalid(format!("it is a folder; name its files, as in '{}'", pattern.display())))
            }
            _ => Self::spool(&name, File::open(&path).map_err(failed)?),
        }
    }

    fn inspect(name: &str, content: Content) -> Result<Self> {
        let lower = name.to_lowercase();
        let extension = Path::new(lower.trim_end_matches(".gz")).extension().unwrap_or_default().display().to_string();
        let place = FilePosition::file(name);
        let mut input = Self {
            place: place.clone(),
            is_parquet: false,
            extension,
            content,
            size: 0,
            is_gzip: false,
            encoding: OnceLock::new(),
        };
        input.size = input.file()?.metadata().map_err(|error| place.invalid(error))?.len();
        input.is_gzip = input.start()?.starts_with(GZIP);
        let start = input.start()?;
        if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(place.invalid(format!("it is {what}")));
        }
        input.is_parquet = input.extension == "parquet" || start.starts_with(b"PAR1\x15");
        if input.is_parquet && input.is_gzip {
            let mut bytes = input.bytes(&Progress::default())?;
            let unpacked = NamedTempFile::new().and_then(|mut file| io::copy(&mut bytes, &mut file).map(|_| file));
            let unpacked = unpacked.map_err(|error| place.invalid(error))?;
            return Self::inspect(name, Content::Unpacked(unpacked.into_temp_path()));
        }
        Ok(input)
    }

    fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.bytes(&Progress::default())?.take(8).read_to_end(&mut start).map_err(|error| self.place.invalid(error))?;
        Ok(start)
    }

    /// The encoding of the file's text, which is looked for once.
    pub(crate) fn encoding(&self) -> Result<DetectedEncoding> {
        if let Some(found) = self.encoding.get() {
            return Ok(found.clone());
        }
        let found = encoding::find(self.bytes(&Progress::default())?).map_err(|error| self.place.invalid(error))?;
        Ok(self.encoding.get_or_init(|| found).clone())
    }

    /// Opens the file at its start. An earlier handle must not be used afterwards.
    pub(crate) fn file(&self) -> Result<File> {
        match &self.content {
            Content::Path(path) => File::open(path),
            Content::Unpacked(path) => File::open(path),
            Content::Spooled(file) => file.try_clone().and_then(|mut file| file.rewind().map(|()| file)),
        }
        .map_err(|error| self.place.invalid(error))
    }

    /// The file's content, unpacked.
    pub(crate) fn bytes(&self, progress: &Progress) -> Result<Box<dyn Read + Send>> {
        let file = ProgressReader { file: self.file()?, progress: progress.clone() };
        Ok(if self.is_gzip { Box::new(GzipReader(MultiGzDecoder::new(file))) } else { Box::new(file) })
    }
}

fn expand(argument: &Path) -> Result<Vec<PathBuf>> {
    let is_pattern = |text: &&str| text.contains(['*', '?', '[']) && !argument.exists();
    let Some(pattern) = argument.to_str().filter(is_pattern) else { return Ok(vec![argument.to_owned()]) };
    let place = FilePosition::file(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(pattern, options).map_err(|error| place.invalid(error))?;
    let mut paths = paths.collect::<Result<Vec<_>, _>>().map_err(|error| place.invalid(error))?;
    paths.retain(|path| !path.is_dir());
    if paths.is_empty() { Err(place.invalid("no file matches")) } else { Ok(paths) }
}

struct ProgressReader {
    file: File,
    progress: Progress,
}

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.progress.is_stopped.load(Ordering::Relaxed) {
            return Err(io::Error::other("the reading was stopped"));
        }
        self.file.read(buffer).inspect(|count| self.progress.add(*count as u64))
    }
}

struct GzipReader(MultiGzDecoder<ProgressReader>);

impl Read for GzipReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let explain = |error: io::Error| io::Error::new(error.kind(), format!("cannot unpack the gzip data: {error}"));
        self.0.read(buffer).map_err(explain)
    }
}
