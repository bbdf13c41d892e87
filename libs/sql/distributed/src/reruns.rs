//! Decides how to retry a plan that has failed before it gave a row.

use std::borrow::Cow;

use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use tarn_algebra::{Expr, Operation, Relation, passed_through};
use tarn_error::Detail;
use tarn_operators::memory::MemoryQueue;
use tarn_optimizer::physical::OperatorChoice;
use tarn_parquet::BATCH_BYTES;
use tarn_telemetry::metrics::RERUNS;

use crate::errors::is_loss;

/// After a batch was too large, the batch size is divided by this factor. A lean plan gets smaller batches too, since a
/// merge holds a batch of each spill.
const SHRINK: usize = 8;
/// After losing this many workers, a plan runs on this replica alone.
const MAX_LOSSES: usize = 2;
/// How many times a plan waits for its turn at the memory pool. New statements do not wait, so a plan may be short of
/// memory in its turn too.
const MAX_TURNS: usize = 8;

/// How the next run of a plan is to go.
pub(crate) struct Attempt<'a> {
    pub(crate) state: Cow<'a, SessionState>,
    pub(crate) operator_choice: OperatorChoice,
    losses: usize,
    turns: usize,
}

impl<'a> Attempt<'a> {
    /// Many operators and functions copy a constant for each row of a batch, so large constants make for small batches.
    pub(crate) fn first(state: &'a SessionState, rows: &Relation) -> Self {
        let mut attempt =
            Self { state: Cow::Borrowed(state), operator_choice: OperatorChoice::Fast, losses: 0, turns: 0 };
        let exprs = rows.plan.operations().into_iter().flat_map(Operation::exprs).flat_map(Expr::nodes);
        let largest = exprs.filter_map(Expr::as_literal).map(ScalarValue::size).max().unwrap_or(0);
        while largest * attempt.state.config().batch_size() > BATCH_BYTES && attempt.shrink() {}
        attempt
    }

    pub(crate) fn may_spread(&self) -> bool {
        self.losses < MAX_LOSSES
    }

    /// Whether the plan waits until others have given back their memory.
    pub(crate) fn waits_for_turn(&self) -> bool {
        self.turns > 0
    }

    /// Prepares another run after `error`. Returns false if none could help.
    pub(crate) async fn try_again(&mut self, error: &DataFusionError, was_alone: bool, turns: &MemoryQueue) -> bool {
        let reason = match error.find_root() {
            _ if is_loss(error) && self.may_spread() => {
                self.losses += 1;
                "lost_replica"
            }
            _ if passed_through(error).is_some_and(|error| error.has(Detail::BatchTooLarge)) && self.shrink() => {
                "large_rows"
            }
            // A hash join puts one side into a single batch, whose text columns hold 2 GiB each.
            DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::OffsetOverflowError(_)) => {
                self.operator_choice = OperatorChoice::Spillable;
                if !self.shrink() {
                    return false;
                }
                "memory"
            }
            DataFusionError::ResourcesExhausted(_) if self.operator_choice == OperatorChoice::Fast => {
                self.operator_choice = OperatorChoice::Spillable;
                self.shrink();
                "memory"
            }
            DataFusionError::ResourcesExhausted(_) if !was_alone && self.turns < MAX_TURNS => {
                if self.turns > 0 && !turns.is_contended().await {
                    return false;
                }
                self.turns += 1;
                "memory_in_use"
            }
            _ => return false,
        };
        RERUNS.of([reason]).inc();
        true
    }

    /// Returns false if batches have one row already.
    fn shrink(&mut self) -> bool {
        let config = self.state.to_mut().config_mut();
        let rows = config.batch_size();
        *config = config.clone().with_batch_size(rows.div_ceil(SHRINK));
        rows > 1
    }
}
