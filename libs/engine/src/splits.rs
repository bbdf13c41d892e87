//! Shares a scan's files out among its threads.

use std::ops::Range;
use std::sync::Arc;

use tarn_format::FileTask;

/// A large file is cut at row groups into parts of at least this size.
const MIN_SPLIT_BYTES: i64 = 8 << 20;
/// Opening a file costs about as much as reading this many bytes.
const OPEN_COST_BYTES: i64 = 64 << 10;
/// Less work than this is not worth another thread.
const MIN_SHARE_BYTES: i64 = 1 << 20;

/// The row groups of a file that start within a range of bytes. A file's ranges cover all offsets.
#[derive(Clone, Debug)]
pub(crate) struct Split {
    pub(crate) task: Arc<FileTask>,
    pub(crate) bytes: Range<i64>,
}

impl Split {
    pub(crate) fn is_first(&self) -> bool {
        self.bytes.start == i64::MIN
    }

    fn cost(&self) -> i64 {
        (self.bytes.end.min(self.task.file.size_bytes) - self.bytes.start.max(0)).max(0).saturating_add(OPEN_COST_BYTES)
    }
}

/// Makes between one and `threads` shares of about equal cost, and keeps the files' order.
pub(crate) fn share_out(files: Vec<FileTask>, threads: usize) -> Vec<Vec<Split>> {
    let splits: Vec<_> = files.into_iter().flat_map(cut).collect();
    let total = splits.iter().map(Split::cost).fold(0, i64::saturating_add);
    let share = (total / threads.max(1) as i64 + 1).max(MIN_SHARE_BYTES);
    let mut shares = vec![Vec::new(); threads.max(1)];
    let mut before = 0i64;
    for split in splits {
        let middle = before.saturating_add(split.cost() / 2);
        before = before.saturating_add(split.cost());
        shares[((middle / share) as usize).min(threads.max(1) - 1)].push(split);
    }
    shares.retain(|share| !share.is_empty());
    shares.resize(shares.len().max(1), Vec::new());
    shares
}

fn cut(task: FileTask) -> Vec<Split> {
    let mut edges = vec![i64::MIN];
    for &offset in &task.file.split_offsets {
        if offset.saturating_sub(edges[edges.len() - 1].max(0)) >= MIN_SPLIT_BYTES {
            edges.push(offset);
        }
    }
    edges.push(i64::MAX);
    let task = Arc::new(task);
    edges.windows(2).map(|ends| Split { task: task.clone(), bytes: ends[0]..ends[1] }).collect()
}
