//! The table properties that steer a writer and its commits.

use std::collections::HashMap;
use std::str::FromStr;

use tarn_error::{Error, Result};

use crate::{MetricsMode, Schema};

/// The property that lets an engine delete the files that one branch no longer needs. The property is false in every
/// table.
pub const ICEBERG_GC: &str = "gc.enabled";
/// The property that does for Tarn, which sees all branches, what [`ICEBERG_GC`] does for others.
pub const OWN_GC: &str = "tarn.gc.enabled";

const COLUMN_METRICS: &str = "write.metadata.metrics.column.";

/// How Parquet pages are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Not at all.
    None,
    /// Snappy.
    Snappy,
    /// LZ4.
    Lz4,
    /// gzip, at a level.
    Gzip(u32),
    /// Brotli, at a level.
    Brotli(u32),
    /// Zstandard, at a level.
    Zstd(u32),
}

/// A table's `write.*` properties, with Iceberg's defaults.
#[derive(Clone, Debug)]
pub struct WriteSettings {
    /// A data file is closed once it has this size.
    pub target_file_bytes: usize,
    /// A row group is closed once it has this size.
    pub row_group_bytes: usize,
    /// A page is closed once it has this size.
    pub page_bytes: usize,
    /// The codec.
    pub compression: Compression,
    /// Whether rows are sorted by partition first, so that each partition gets as few files as it can.
    pub clusters: bool,
    /// The columns that get a Bloom filter, by full name.
    pub bloom_filters: Vec<String>,
    /// A column's dictionary is given up once it has this size.
    pub dictionary_bytes: usize,
    /// A page is closed once it has this many rows.
    pub page_rows: usize,
    default_metrics: MetricsMode,
    column_metrics: HashMap<i32, MetricsMode>,
}

impl WriteSettings {
    /// Reads the settings. A value that makes no sense is an error that names its property.
    pub fn new(properties: &HashMap<String, String>, schema: &Schema) -> Result<Self> {
        let size = |key, default| {
            let size = parse::<std::num::NonZeroUsize>(properties, key, "a positive number")?;
            Ok::<_, Error>(size.map_or(default, usize::from))
        };
        let mode = |key: &str| parse::<MetricsMode>(properties, key, "none, counts, truncate(n) or full");
        let enabled = properties.iter().filter(|(_, value)| value.eq_ignore_ascii_case("true"));
        let bloom_filters =
            enabled.filter_map(|(key, _)| key.strip_prefix("write.parquet.bloom-filter-enabled.column."));
        let default_metrics = mode("write.metadata.metrics.default")?;
        // Unless told otherwise, a wide table keeps metrics only for its first columns.
        let limit = parse(properties, "write.metadata.metrics.max-inferred-column-defaults", "a whole number")?;
        let mut column_metrics: HashMap<_, _> = leaf_ids(schema.as_struct().fields())
            .into_iter()
            .skip(limit.unwrap_or(100))
            .filter(|_| default_metrics.is_none())
            .map(|id| (id, MetricsMode::None))
            .collect();
        for key in properties.keys() {
            if let Some(column) = key.strip_prefix(COLUMN_METRICS)
                && let (Some(mode), Some(field)) = (mode(key)?, schema.field_by_name_case_insensitive(column))
            {
                column_metrics.insert(field.id, mode);
            }
        }
        if let Some(format) = properties.get("write.format.default").filter(|f| !f.eq_ignore_ascii_case("parquet")) {
            return Err(Error::unsupported(format!(
                "write.format.default is '{format}', and Tarn writes only Parquet"
            )));
        }
        Ok(Self {
            target_file_bytes: size("write.target-file-size-bytes", 512 << 20)?,
            row_group_bytes: size("write.parquet.row-group-size-bytes", 128 << 20)?,
            page_bytes: size("write.parquet.page-size-bytes", 1 << 20)?,
            compression: compression(properties)?,
            clusters: choice(properties, "write.distribution-mode", ["hash", "range", "none"])? != "none",
            bloom_filters: bloom_filters.map(str::to_owned).collect(),
            dictionary_bytes: size("write.parquet.dict-size-bytes", 2 << 20)?,
            page_rows: size("write.parquet.page-row-limit", 20_000)?,
            default_metrics: default_metrics.unwrap_or(MetricsMode::Truncate(16)),
            column_metrics,
        })
    }

    /// How much a manifest keeps about a field.
    pub fn metrics(&self, field_id: i32) -> MetricsMode {
        self.column_metrics.get(&field_id).copied().unwrap_or(self.default_metrics)
    }
}

/// The ids of primitive fields, each struct's own before those nested deeper.
fn leaf_ids(fields: &[crate::NestedFieldRef]) -> Vec<i32> {
    let own = fields.iter().filter(|field| field.field_type.is_primitive()).map(|field| field.id);
    own.chain(fields.iter().flat_map(|field| leaf_ids(&crate::children(&field.field_type)))).collect()
}

/// A statement that changes rows. Each has properties of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOperation {
    /// `DELETE`
    Delete,
    /// `UPDATE`
    Update,
    /// `MERGE INTO`
    Merge,
}

impl RowOperation {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Delete, Self::Update, Self::Merge];

    /// Whether the statement rewrites the data files that it touches, and writes no delete files.
    pub fn copies_on_write(self, properties: &HashMap<String, String>) -> Result<bool> {
        Ok(choice(properties, &self.key("mode"), ["copy-on-write", "merge-on-read"])? == "copy-on-write")
    }

    /// Whether the statement conflicts with concurrent changes to rows that it only read.
    pub fn is_serializable(self, properties: &HashMap<String, String>) -> Result<bool> {
        Ok(choice(properties, &self.key("isolation-level"), ["serializable", "snapshot"])? == "serializable")
    }

    /// The name of one of the statement's properties.
    pub fn key(self, setting: &str) -> String {
        format!("write.{self:?}.{setting}").to_lowercase()
    }
}

/// A table's `commit.*` properties.
#[derive(Clone, Debug, Default)]
pub struct CommitSettings {
    /// How many small manifests of one kind are merged into larger ones; none if merging is off.
    pub merge_count: Option<usize>,
    /// The size that merged manifests grow to.
    pub manifest_bytes: i64,
    /// How often a statement that conflicts is run again, where that is limited.
    pub retries: Option<usize>,
    /// The shortest wait between two runs of a statement, if it is set.
    pub min_wait_ms: Option<u64>,
    /// The longest wait between two runs, if it is set.
    pub max_wait_ms: Option<u64>,
    /// The time for all runs together, if it is set.
    pub total_timeout_ms: Option<u64>,
    /// Whether another engine's plain append lands although other commits have come first.
    pub accepts_stale_appends: bool,
}

impl CommitSettings {
    /// Reads the settings.
    pub fn new(properties: &HashMap<String, String>) -> Result<Self> {
        const NUMBER: &str = "a whole number";
        let wait = |name| parse(properties, &format!("commit.retry.{name}-ms"), NUMBER);
        let merges = choice(properties, "commit.manifest-merge.enabled", ["true", "false"])? == "true";
        let merge_count = parse(properties, "commit.manifest.min-count-to-merge", NUMBER)?.unwrap_or(100);
        Ok(Self {
            merge_count: merges.then_some(merge_count),
            manifest_bytes: parse(properties, "commit.manifest.target-size-bytes", NUMBER)?.unwrap_or(8 << 20),
            retries: parse(properties, "commit.retry.num-retries", NUMBER)?,
            min_wait_ms: wait("min-wait")?,
            max_wait_ms: wait("max-wait")?,
            total_timeout_ms: wait("total-timeout")?,
            accepts_stale_appends: choice(properties, "tarn.commit.accept-stale-appends", ["false", "true"])? == "true",
        })
    }
}

/// A table's `history.expire.*` and `tarn.maintenance.*` properties.
#[derive(Clone, Debug)]
pub struct MaintenanceSettings {
    /// Whether maintenance compacts the table and expires its snapshots without being asked.
    pub is_automatic: bool,
    /// The value of [`OWN_GC`]. If it is false, no snapshot expires, and no file is collected.
    pub is_collected: bool,
    /// How many small files in a partition trigger automatic compaction.
    pub min_files: usize,
    /// Snapshots may expire at this age.
    pub max_snapshot_age_ms: u64,
    /// How many of the newest snapshots never expire.
    pub min_snapshots: usize,
    /// The table's own Iceberg branches and tags expire once their snapshot has this age.
    pub max_ref_age_ms: Option<u64>,
}

impl MaintenanceSettings {
    /// Reads the settings.
    pub fn new(properties: &HashMap<String, String>) -> Result<Self> {
        const FIVE_DAYS_MS: u64 = 5 * 24 * 3_600_000;
        let age = |key| parse(properties, key, "a whole number of milliseconds");
        let count = |key| parse::<std::num::NonZeroUsize>(properties, key, "a positive number");
        Ok(Self {
            is_automatic: choice(properties, "tarn.maintenance.enabled", ["true", "false"])? == "true",
            is_collected: choice(properties, OWN_GC, ["true", "false"])? == "true",
            min_files: count("tarn.maintenance.min-input-files")?.map_or(50, usize::from),
            max_snapshot_age_ms: age("history.expire.max-snapshot-age-ms")?.unwrap_or(FIVE_DAYS_MS),
            min_snapshots: count("history.expire.min-snapshots-to-keep")?.map_or(1, usize::from),
            max_ref_age_ms: age("history.expire.max-ref-age-ms")?,
        })
    }
}

/// The first of `choices` is the default.
fn choice<const N: usize>(
    properties: &HashMap<String, String>,
    key: &str,
    choices: [&'static str; N],
) -> Result<&'static str> {
    let Some(value) = properties.get(key) else { return Ok(choices[0]) };
    let found = choices.into_iter().find(|choice| choice.eq_ignore_ascii_case(value));
    found.ok_or_else(|| invalid(key, value, &choices.join(" or ")))
}

fn compression(properties: &HashMap<String, String>) -> Result<Compression> {
    const CODEC: &str = "write.parquet.compression-codec";
    const LEVEL: &str = "write.parquet.compression-level";
    let level = |levels: std::ops::RangeInclusive<u32>, default| {
        let expected = format!("a number from {} to {}", levels.start(), levels.end());
        match parse(properties, LEVEL, &expected)?.unwrap_or(default) {
            level if levels.contains(&level) => Ok(level),
            level => Err(invalid(LEVEL, &level.to_string(), &expected)),
        }
    };
    match properties.get(CODEC).map_or("zstd".to_owned(), |codec| codec.to_ascii_lowercase()).as_str() {
        "zstd" => level(1..=22, 3).map(Compression::Zstd),
        "gzip" => level(0..=9, 6).map(Compression::Gzip),
        "brotli" => level(0..=11, 1).map(Compression::Brotli),
        "snappy" => Ok(Compression::Snappy),
        "lz4" | "lz4_raw" => Ok(Compression::Lz4),
        "uncompressed" => Ok(Compression::None),
        other => Err(invalid(CODEC, other, "zstd, gzip, brotli, snappy, lz4 or uncompressed")),
    }
}

pub(crate) fn parse<T: FromStr>(properties: &HashMap<String, String>, key: &str, expected: &str) -> Result<Option<T>> {
    properties.get(key).map(|value| value.trim().parse().map_err(|_| invalid(key, value, expected))).transpose()
}

fn invalid(key: &str, value: &str, expected: &str) -> Error {
    Error::invalid(format!("the table property {key} is '{value}', and must be {expected}"))
}
