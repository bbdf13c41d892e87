//! Parquet's statistics in Iceberg's terms: to skip row groups, and to describe a new file.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use parquet::basic::ConvertedType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::SchemaDescriptor;
use tarn_format::{ColumnMetrics, MetricsMode, PrimitiveType, Schema, Span, Value, WriteSettings};

use crate::parquet_schema::logical_type;

/// The position of each leaf column, by field id.
pub(crate) fn leaf_positions(schema: &SchemaDescriptor) -> HashMap<i32, usize> {
    let infos = schema.columns().iter().map(|column| column.self_type().get_basic_info());
    infos.enumerate().filter(|(_, info)| info.has_id()).map(|(position, info)| (info.id(), position)).collect()
}

/// What a column chunk's statistics say. They never tell whether there is a NaN.
pub(crate) fn span(chunk: &ColumnChunkMetaData, kind: &PrimitiveType, nan: bool) -> Span {
    let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
    let (lower, upper) = bounds(chunk, kind).unzip();
    let all_null = nulls.is_some_and(|nulls| i64::try_from(nulls) == Ok(chunk.num_values()));
    Span { lower, upper, ordinary: !all_null, null: nulls != Some(0), nan: nan && !all_null }
}

fn bounds(chunk: &ColumnChunkMetaData, kind: &PrimitiveType) -> Option<(Value, Value)> {
    use {PrimitiveType as P, Statistics as S};
    let statistics = chunk.statistics()?;
    // The numbers are of use only if the file means by them what the table does.
    let logical = chunk.column_descr().logical_type_ref();
    let is_unsigned = matches!(chunk.column_descr().converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
    if is_unsigned || (!matches!(kind, P::Decimal { .. }) && logical != logical_type(kind).as_ref()) {
        return None;
    }
    let bound = |bytes: &[u8]| match (statistics, kind) {
        (S::Int32(_), P::Decimal { .. }) => Some(Value::Decimal(i32::from_le_bytes(bytes.try_into().ok()?).into())),
        (S::Int64(_), P::Decimal { .. }) => Some(Value::Decimal(i64::from_le_bytes(bytes.try_into().ok()?).into())),
        // Old writers compared bytes as signed.
        (S::ByteArray(_) | S::FixedLenByteArray(_), _) if statistics.is_min_max_deprecated() => None,
        _ => Value::from_bytes(kind, bytes).filter(|value| !value.is_nan()),
    };
    bound(statistics.min_bytes_opt()?).zip(bound(statistics.max_bytes_opt()?))
}

/// The metrics of a file whose leaves are at `positions`. `nans` has each float column's NaNs by row group.
pub(crate) fn file_metrics(
    footer: &ParquetMetaData,
    positions: HashMap<i32, usize>,
    schema: &Schema,
    settings: &WriteSettings,
    nans: &HashMap<i32, Vec<i64>>,
) -> BTreeMap<i32, ColumnMetrics> {
    let leaves = footer.file_metadata().schema_descr();
    let columns = positions.into_iter().filter_map(|(id, position)| {
        let kind = schema.field_by_id(id)?.field_type.as_primitive_type()?;
        let chunks: Vec<_> = footer.row_groups().iter().map(|group| group.column(position)).collect();
        // Inside a list or a map, counts and bounds say nothing about a row.
        let mode = if leaves.column(position).max_rep_level() > 0 { MetricsMode::None } else { settings.metrics(id) };
        Some((id, column_metrics(&chunks, kind, mode, nans.get(&id))))
    });
    columns.collect()
}

fn column_metrics(
    chunks: &[&ColumnChunkMetaData],
    kind: &PrimitiveType,
    mode: MetricsMode,
    nans: Option<&Vec<i64>>,
) -> ColumnMetrics {
    let size_bytes = Some(chunks.iter().map(|chunk| chunk.compressed_size()).sum());
    if mode == MetricsMode::None {
        return ColumnMetrics { size_bytes, ..ColumnMetrics::default() };
    }
    let nulls = |chunk: &ColumnChunkMetaData| i64::try_from(chunk.statistics()?.null_count_opt()?).ok();
    // One row group that has ordinary values and no bounds makes the file's bounds unknown.
    let ordinary = chunks.iter().enumerate().filter(|(group, chunk)| {
        let nans = nans.and_then(|nans| nans.get(*group)).copied().unwrap_or(0);
        nulls(chunk).is_none_or(|nulls| nulls + nans < chunk.num_values())
    });
    let bounds: Vec<_> = ordinary.map(|(_, chunk)| bounds(chunk, kind)).collect::<Option<_>>().unwrap_or_default();
    let order = |a: &&Value, b: &&Value| a.compare(b).unwrap_or(Ordering::Equal);
    ColumnMetrics {
        size_bytes,
        value_count: Some(chunks.iter().map(|chunk| chunk.num_values()).sum()),
        null_count: chunks.iter().map(|chunk| nulls(chunk)).sum(),
        nan_count: nans.map(|nans| nans.iter().sum()),
        lower_bound: bounds.iter().map(|(lower, _)| lower).min_by(order).and_then(|least| mode.lower_bound(least)),
        upper_bound: bounds.iter().map(|(_, upper)| upper).max_by(order).and_then(|most| mode.upper_bound(most)),
    }
}
