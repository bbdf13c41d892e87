//! Finds the local lake, as Git finds a repository.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, bail};
use tarn_store::EmbeddedRefStore;

const NAME: &str = "tarn-data";

#[derive(clap::Args, Clone)]
pub(crate) struct DataDirArgs {
    /// The lake's folder [default: tarn-data, here or in a folder above]
    #[arg(long, env = "TARN_DATA_DIR", value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    data_dir: Option<PathBuf>,
}

impl DataDirArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.data_dir.is_some()
    }

    /// The folder of a lake that exists. Another user's lake in a shared folder above, such as `/tmp`, does not count.
    pub(crate) fn find(&self) -> anyhow::Result<Option<PathBuf>> {
        let given = self.data_dir.clone().unwrap_or_else(|| NAME.into());
        if self.is_given() || given.exists() {
            return Ok(EmbeddedRefStore::exists(&given).then_some(given));
        }
        let here = std::env::current_dir().context("cannot read the current folder")?;
        let owner = here.metadata()?.uid();
        let mut above = here.ancestors().skip(1).map(|folder| folder.join(NAME));
        Ok(above.find(|dir| EmbeddedRefStore::exists(dir) && dir.metadata().is_ok_and(|found| found.uid() == owner)))
    }

    /// The folder of the lake, or else where to create one.
    pub(crate) fn find_or_new(&self) -> anyhow::Result<PathBuf> {
        Ok(self.find()?.or_else(|| self.data_dir.clone()).unwrap_or_else(|| NAME.into()))
    }

    pub(crate) fn existing(&self) -> anyhow::Result<PathBuf> {
        match (self.find()?, &self.data_dir) {
            (Some(found), _) => Ok(found),
            (None, Some(given)) => bail!("there is no lake in {}", given.display()),
            (None, None) => bail!(
                "there is no lake in {NAME}, here or in a folder above. \
                 Start one with tarn import or tarn sql, or name one with --data-dir or --server"
            ),
        }
    }
}
