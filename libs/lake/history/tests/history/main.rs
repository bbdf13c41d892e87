//! History against naive models.

mod ancestry;
mod refs;
mod tree;

use std::path::Path;
use std::sync::Arc;

use tarn_history::{Commit, History, MAIN, Provenance};
use tarn_store::{EmbeddedRefStore, Lake, Location, Storage, Warehouse};
use tempfile::TempDir;

struct Fixture {
    folder: TempDir,
    history: History,
    first: Arc<Commit>,
}

fn at(time_micros: i64) -> Provenance {
    Provenance { request_id: uuid::Uuid::new_v4().to_string(), author: "test".to_owned(), time_micros }
}

async fn fixture() -> Fixture {
    let folder = tempfile::tempdir().unwrap();
    let refs = Arc::new(EmbeddedRefStore::open(folder.path()).unwrap());
    let warehouse = Warehouse::Given(Location::from_path(&folder.path().join("warehouse")).unwrap());
    let history = History::new(Lake::open(refs, Storage::default(), warehouse).await.unwrap());
    history.initialize(&at(0)).await.unwrap();
    let first = history.commit(history.refs().get(MAIN).await.unwrap().hash).await.unwrap();
    Fixture { folder, history, first }
}

impl Fixture {
    /// The same lake with empty caches.
    fn cold(&self) -> History {
        History::new(self.history.lake().clone())
    }

    fn files(&self, kind: &str) -> Vec<std::path::PathBuf> {
        let list = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        list(&self.folder.path().join("warehouse/_tarn").join(kind)).flat_map(|folder| list(&folder)).collect()
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(work)
}
