//! Files outside the lake in SQL: `read_csv`, `read_json`, `read_parquet` and `COPY`.
//!
//! `tarn-import` reads the files and `tarn-export` writes them. This folder decides which files a statement may touch,
//! and moves their bytes.

mod access;
mod column_types;
mod column_uses;
mod copy;
mod kept;
mod listing;
mod read;

pub(crate) use access::FileAccess;
pub(crate) use column_types::ColumnTypes;
pub(crate) use copy::Destination;
pub(crate) use kept::OpenedFiles;
pub(crate) use read::{as_table, read_settings};
