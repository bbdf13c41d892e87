//! Writes the file that `--output` names. The file appears whole or not at all.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tempfile::TempPath;

use super::Format;

pub(crate) struct OutputFile {
    pub(crate) file: File,
    /// Where the file is for now, and where it belongs. A pipe or a device is written as it is.
    pending: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    /// The format that was asked for, or else the one that the name's ending stands for.
    pub(crate) fn format(path: &Path, given: Option<Format>) -> anyhow::Result<Format> {
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        let named = match tarn_export::Format::named(&ending) {
            Some(tarn_export::Format::Csv) => Some(Format::Csv),
            Some(tarn_export::Format::Tsv) => Some(Format::Tsv),
            Some(tarn_export::Format::Json) => Some(Format::Json),
            Some(tarn_export::Format::Parquet) => Some(Format::Parquet),
            None => ending.eq_ignore_ascii_case("md").then_some(Format::Markdown),
        };
        match (given, named) {
            (Some(given), Some(named)) if given != named => {
                bail!("--format does not suit the name {}; leave it out, or change the name", path.display())
            }
            (Some(format), _) | (_, Some(format)) => Ok(format),
            (None, None) => {
                bail!("{} does not end in .csv, .tsv, .md, .json or .parquet, so give --format", path.display())
            }
        }
    }

    pub(crate) fn create(path: &Path) -> anyhow::Result<Self> {
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(Self { file: File::options().write(true).open(path)?, pending: None });
        }
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().filter(|folder| folder.is_dir()).context("its folder does not exist")?;
        let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
        let new =
            tempfile::Builder::new().prefix(".tarn-").suffix(".part").permissions(permissions).tempfile_in(folder);
        let (file, temporary) = new?.into_parts();
        Ok(Self { file, pending: Some((temporary, target)) })
    }

    pub(crate) fn finish(self) -> anyhow::Result<()> {
        if let Some((temporary, target)) = self.pending {
            self.file.sync_all()?;
            temporary.persist(target)?;
        }
        Ok(())
    }
}
