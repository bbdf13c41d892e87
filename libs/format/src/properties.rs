//! The table properties that steer a writer.

use std::collections::HashMap;
use std::str::FromStr;

use crate::{Error, MetricsMode, Result, Schema};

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
    default_metrics: MetricsMode,
    column_metrics: HashMap<i32, MetricsMode>,
}

impl WriteSettings {
    /// Reads the settings. A value that makes no sense is an error that names its property.
    pub fn new(properties: &HashMap<String, String>, schema: &Schema) -> Result<Self> {
        let size = |key, default| {
            let size = parse::<std::num::NonZeroUsize>(properties, key, "a positive number of bytes")?;
            Ok::<_, Error>(size.map_or(default, usize::from))
        };
        let mode = |key: &str| parse::<MetricsMode>(properties, key, "none, counts, truncate(n) or full");
        let mut column_metrics = HashMap::new();
        for key in properties.keys() {
            if let Some(column) = key.strip_prefix(COLUMN_METRICS)
                && let (Some(mode), Some(field)) = (mode(key)?, schema.field_by_name_case_insensitive(column))
            {
                column_metrics.insert(field.id, mode);
            }
        }
        if let Some(format) = properties.get("write.format.default").filter(|f| !f.eq_ignore_ascii_case("parquet")) {
            return Err(Error::Unsupported(format!(
                "write.format.default is '{format}', and Tarn writes only Parquet"
            )));
        }
        Ok(Self {
            target_file_bytes: size("write.target-file-size-bytes", 512 << 20)?,
            row_group_bytes: size("write.parquet.row-group-size-bytes", 128 << 20)?,
            page_bytes: size("write.parquet.page-size-bytes", 1 << 20)?,
            compression: compression(properties)?,
            default_metrics: mode("write.metadata.metrics.default")?.unwrap_or(MetricsMode::Truncate(16)),
            column_metrics,
        })
    }

    /// How much a manifest keeps about a field.
    pub fn metrics(&self, field_id: i32) -> MetricsMode {
        self.column_metrics.get(&field_id).copied().unwrap_or(self.default_metrics)
    }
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

fn parse<T: FromStr>(properties: &HashMap<String, String>, key: &str, expected: &str) -> Result<Option<T>> {
    properties.get(key).map(|value| value.trim().parse().map_err(|_| invalid(key, value, expected))).transpose()
}

fn invalid(key: &str, value: &str, expected: &str) -> Error {
    Error::Invalid(format!("the table property {key} is '{value}', and must be {expected}"))
}
