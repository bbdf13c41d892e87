//! What state a table is in, and what is worth doing about it.

use std::collections::BTreeMap;

use tarn_error::Result;
use tarn_format::{EarlierSnapshots, FileContent, Filter, FormatVersion, MaintenanceSettings};
use tarn_table::{FILES_PER_MANIFEST, Table};

use crate::deletes::{dangling, delete_files, has_scattered_deletes};
use crate::expire::replacement_times;
use crate::plan::size;
use crate::{Expiry, RewriteOptions};

/// Planning gets slow once a table has this many manifests more than its files need.
const SPARE_MANIFESTS: usize = 50;
/// A table that has had no snapshot for this long will not soon get more files to join its small ones.
const QUIET_MS: i64 = 3_600_000;
const QUIET_MIN_FILES: usize = 10;

/// Statistics of a table's current snapshot.
#[derive(Clone, Debug)]
pub struct Health {
    /// How many data files the snapshot has.
    pub data_files: u64,
    /// The size of the data files.
    pub data_bytes: u64,
    /// How many data files are below three quarters of the target size.
    pub small_files: u64,
    /// The rows in all data files, deleted or not.
    pub records: u64,
    /// How many delete files and deletion vectors the snapshot has.
    pub delete_files: u64,
    /// How many deletes the delete files and vectors hold.
    pub deletes: u64,
    /// How many manifests the snapshot has.
    pub manifests: u64,
    /// How many snapshots the table has.
    pub snapshots: u64,
    /// Whether the table is maintained without being asked.
    pub is_automatic: bool,
    /// The procedures that would find work, with their default arguments.
    pub advice: Vec<&'static str>,
}

impl Health {
    /// Reads a table's manifests.
    pub async fn for_table(table: &Table, now_ms: i64) -> Result<Self> {
        let metadata = table.metadata();
        let (plan, deletes, whole) =
            (table.current().plan_scan(&Filter::ALL).await?, delete_files(table).await?, table.with_history().await?);
        let (options, files) = (RewriteOptions::new(metadata, BTreeMap::new())?, plan.files);
        let mut health = Self {
            data_files: files.len() as u64,
            data_bytes: files.iter().map(size).sum(),
            small_files: files.iter().filter(|task| options.is_small(task)).count() as u64,
            records: files.iter().map(|task| task.file.record_count.cast_unsigned()).sum(),
            delete_files: deletes.len() as u64,
            deletes: deletes.iter().map(|file| file.record_count.cast_unsigned()).sum(),
            manifests: plan.total_manifests as u64,
            snapshots: whole.metadata().snapshots().len() as u64,
            is_automatic: MaintenanceSettings::new(metadata.properties())?.is_automatic,
            advice: Vec::new(),
        };
        let has_spare_manifests =
            plan.total_manifests > SPARE_MANIFESTS + 2 * (files.len() + deletes.len()) / FILES_PER_MANIFEST;
        let has_untidy_deletes = files.iter().any(|task| has_scattered_deletes(table, task))
            || dangling(deletes, &files).iter().any(|file| file.content == FileContent::PositionDeletes);
        let takes_snapshots = metadata.format_version() > FormatVersion::V1;
        let advice = [
            ("rewrite_data_files", takes_snapshots && !options.plan(metadata, files).is_empty()),
            ("rewrite_position_delete_files", has_untidy_deletes),
            ("rewrite_manifests", takes_snapshots && has_spare_manifests),
            ("expire_snapshots", !Expiry::default().choose(whole.metadata(), now_ms)?.snapshot_ids.is_empty()),
        ];
        health.advice.extend(advice.into_iter().filter_map(|(procedure, is_due)| is_due.then_some(procedure)));
        Ok(health)
    }
}

/// The automatic maintenance that a table is due for.
#[derive(Clone, Copy, Debug, Default)]
pub struct DueMaintenance {
    /// The argument for [`crate::Maintainer::compact`], if that would find work.
    pub compaction: Option<usize>,
    /// Whether snapshots are overdue.
    pub expiry: bool,
    /// The next time at which more may become due although the table does not change, in milliseconds since 1970.
    pub next_ms: Option<i64>,
}

impl DueMaintenance {
    /// Reads a table's manifests, and its earlier snapshots only if some may be overdue.
    pub async fn for_table(table: &Table, now_ms: i64) -> Result<Self> {
        let (metadata, settings) = (table.metadata(), MaintenanceSettings::new(table.metadata().properties())?);
        if !settings.is_automatic || metadata.format_version() == FormatVersion::V1 {
            return Ok(Self::default());
        }
        let quiet_ms = metadata.current_snapshot().map(|snapshot| snapshot.timestamp_ms.saturating_add(QUIET_MS));
        let min_files = settings.min_files.min(if quiet_ms <= Some(now_ms) { QUIET_MIN_FILES } else { usize::MAX });
        let files = table.current().plan_scan(&Filter::ALL).await?.files;
        let compacts = !RewriteOptions::new(metadata, BTreeMap::new())?.plan_automatic(files, min_files).is_empty();

        // Snapshots expire once the oldest has passed the age limit by 10%, so that one commit expires many. The latest
        // metadata file tells when that may be, without a look at earlier ones.
        let age = settings.max_snapshot_age_ms.saturating_add(settings.max_snapshot_age_ms / 10);
        let due: Vec<_> = replacement_times(metadata)
            .into_iter()
            .filter_map(|(id, time)| metadata.snapshot_by_id(id).map(|_| time))
            .chain(metadata.snapshots().map(|snapshot| snapshot.timestamp_ms))
            .chain(EarlierSnapshots::from_metadata(metadata)?.map(|earlier| earlier.from_ms))
            .map(|time| time.saturating_add_unsigned(age))
            .collect();
        let earlier_ms = now_ms.saturating_sub_unsigned(settings.max_snapshot_age_ms / 10);
        let expiry = settings.is_collected
            && due.iter().any(|due| *due < now_ms)
            && !Expiry::default().choose(table.with_history().await?.metadata(), earlier_ms)?.snapshot_ids.is_empty();
        let next_ms = due.into_iter().chain(quiet_ms).filter(|time| *time >= now_ms).min();
        Ok(Self { compaction: compacts.then_some(min_files), expiry, next_ms })
    }
}
