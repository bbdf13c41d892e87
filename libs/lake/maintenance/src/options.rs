//! The `options` of Spark's procedures.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::str::FromStr;

use tarn_error::{Error, Result};
use tarn_format::{TableMetadata, WriteSettings};

const POSITIVE: &str = "a positive number";

/// These tune Spark's shuffles, or how it gets around what origins make unnecessary. A job that sets them still runs.
const DATA_HINTS: [&str; 5] = [
    "compression-factor",
    "max-output-size",
    "shuffle-partitions-per-file",
    "use-starting-sequence-number",
    "var-length-contribution",
];

/// Each data file gets one file of deletes, and all land in one commit, so nothing is sized or grouped.
const DELETE_HINTS: [&str; 8] = [
    "max-concurrent-file-group-rewrites",
    "max-file-group-size-bytes",
    "max-file-size-bytes",
    "min-file-size-bytes",
    "partial-progress.enabled",
    "partial-progress.max-commits",
    "rewrite-job-order",
    "target-file-size-bytes",
];

/// Which data files are rewritten, and how.
#[derive(Clone, Debug)]
pub struct RewriteOptions {
    pub(crate) target_bytes: u64,
    pub(crate) min_bytes: u64,
    pub(crate) max_bytes: u64,
    pub(crate) min_files: usize,
    pub(crate) rewrites_all: bool,
    pub(crate) group_bytes: u64,
    pub(crate) delete_files: usize,
    pub(crate) delete_ratio: f64,
    pub(crate) max_files: usize,
    pub(crate) spec_id: i32,
    pub(crate) order: GroupOrder,
    pub(crate) concurrency: usize,
    /// With partial progress, the most commits and the most that may fail.
    pub(crate) partial: Option<(usize, usize)>,
    pub(crate) removes_dangling: bool,
}

/// Which groups go first.
#[derive(Clone, Copy, Debug)]
pub(crate) enum GroupOrder {
    Any,
    Bytes { rising: bool },
    Files { rising: bool },
}

/// Which position deletes are rewritten.
#[derive(Clone, Debug)]
pub struct DeleteOptions {
    pub(crate) rewrites_all: bool,
    pub(crate) min_files: usize,
}

/// Options that have not been read yet, and the names of those that were asked for.
struct Reader(BTreeMap<String, String>, Vec<&'static str>);

impl Reader {
    fn get<T: FromStr>(&mut self, name: &'static str, expected: &str) -> Result<Option<T>> {
        self.1.push(name);
        let refusal = |value| Error::invalid(format!("the option {name} is '{value}', and must be {expected}"));
        self.0.remove(name).map(|value| value.trim().to_lowercase().parse().map_err(|_| refusal(value))).transpose()
    }

    fn flag(&mut self, name: &'static str) -> Result<bool> {
        Ok(self.get(name, "true or false")?.unwrap_or(false))
    }

    fn count(&mut self, name: &'static str, default: usize) -> Result<usize> {
        Ok(self.get::<NonZeroUsize>(name, POSITIVE)?.map_or(default, usize::from))
    }

    fn bytes(&mut self, name: &'static str, default: u64) -> Result<u64> {
        Ok(self.get::<NonZeroU64>(name, POSITIVE)?.map_or(default, u64::from))
    }

    fn finish(self, hints: &[&str]) -> Result<()> {
        match self.0.keys().find(|name| !hints.contains(&name.as_str())) {
            Some(name) => Err(Error::invalid(format!("there is no option {name}; there are {}", self.1.join(", ")))),
            None => Ok(()),
        }
    }
}

impl RewriteOptions {
    /// Reads the options of `rewrite_data_files`. The defaults are Spark's.
    pub fn new(metadata: &TableMetadata, options: BTreeMap<String, String>) -> Result<Self> {
        let settings = WriteSettings::new(metadata.properties(), metadata.current_schema())?;
        let mut given = Reader(options, Vec::new());
        let target_bytes = given.bytes("target-file-size-bytes", settings.target_file_bytes as u64)?;
        let commits = given.count("partial-progress.max-commits", 10)?;
        let failures = given.get("partial-progress.max-failed-commits", "a whole number")?.unwrap_or(commits);
        let options = Self {
            target_bytes,
            min_bytes: given.get("min-file-size-bytes", "a whole number")?.unwrap_or(target_bytes / 4 * 3),
            max_bytes: given
                .bytes("max-file-size-bytes", target_bytes.saturating_add(target_bytes / 5 * 4).saturating_add(1))?,
            min_files: given.count("min-input-files", 5)?,
            rewrites_all: given.flag("rewrite-all")?,
            group_bytes: given.bytes("max-file-group-size-bytes", 100 << 30)?,
            delete_files: given.get("delete-file-threshold", "a whole number")?.unwrap_or(usize::MAX),
            delete_ratio: given.get("delete-ratio-threshold", "a number")?.unwrap_or(0.3),
            max_files: given.count("max-files-to-rewrite", usize::MAX)?,
            spec_id: given.get("output-spec-id", "a whole number")?.unwrap_or(metadata.default_partition_spec_id()),
            order: given
                .get("rewrite-job-order", "none, bytes-asc, bytes-desc, files-asc or files-desc")?
                .unwrap_or(GroupOrder::Any),
            concurrency: given.count("max-concurrent-file-group-rewrites", 5)?,
            partial: given.flag("partial-progress.enabled")?.then_some((commits, failures)),
            removes_dangling: given.flag("remove-dangling-deletes")?,
        };
        given.finish(&DATA_HINTS)?;
        let problem = match options {
            Self { min_bytes, .. } if min_bytes >= target_bytes => {
                "min-file-size-bytes must be less than target-file-size-bytes"
            }
            Self { max_bytes, .. } if max_bytes <= target_bytes => {
                "max-file-size-bytes must be more than target-file-size-bytes"
            }
            Self { delete_ratio, .. } if !(delete_ratio > 0.0 && delete_ratio <= 1.0) => {
                "delete-ratio-threshold must be above 0, and at most 1"
            }
            Self { spec_id, .. } if metadata.partition_spec_by_id(spec_id).is_none() => {
                "output-spec-id must be one of the table's partition specs"
            }
            _ => return Ok(options),
        };
        Err(Error::invalid(format!("the option {problem}")))
    }
}

impl FromStr for GroupOrder {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.split_once('-') {
            None if text == "none" => Ok(Self::Any),
            Some(("bytes", way @ ("asc" | "desc"))) => Ok(Self::Bytes { rising: way == "asc" }),
            Some(("files", way @ ("asc" | "desc"))) => Ok(Self::Files { rising: way == "asc" }),
            _ => Err(()),
        }
    }
}

impl DeleteOptions {
    /// Reads the options of `rewrite_position_delete_files`.
    pub fn new(options: BTreeMap<String, String>) -> Result<Self> {
        let mut given = Reader(options, Vec::new());
        let options = Self { rewrites_all: given.flag("rewrite-all")?, min_files: given.count("min-input-files", 1)? };
        given.finish(&DELETE_HINTS).map(|()| options)
    }
}
