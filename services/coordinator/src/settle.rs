//! Brings a request to an outcome: applied, rejected or unknown.
//!
//! Each round observes the ref, looks whether the request has landed already, decides, and swaps.
//! An earlier attempt of the same request may be running elsewhere, or its swap may be on its way to
//! the ref store. So before a repeated request is rejected it is made void, and every swap requires
//! that its own request is not.

use tarn_history::{Hash, Observed, Provenance, RefKind};
use tarn_rpc::{Error, Result};
use tonic::Code;

use crate::operation::{Decision, Operation};
use crate::{Coordinator, now_micros};

/// How many swaps a request may lose to other coordinators.
const MAX_ROUNDS: usize = 100;

pub(crate) struct Attempt {
    pub(crate) request_id: String,
    pub(crate) repeated: bool,
    pub(crate) author: String,
}

/// Where an applied request left the ref. A dropped ref has the hash that it last held.
pub(crate) struct Applied {
    pub(crate) hash: Hash,
    pub(crate) epoch: u64,
}

impl Coordinator {
    pub(crate) async fn settle(&self, attempt: Attempt, operation: &Operation) -> Result<Applied> {
        let Attempt { request_id, repeated, author } = attempt;
        let refs = self.history.refs();
        let mut provenance = Provenance { request_id, author, time_micros: 0 };
        // Until an earlier attempt has been ruled out, no failure may pass for a rejection.
        let unsettled = |error: Error| match error.code() {
            Code::InvalidArgument => error,
            _ if repeated => Error::new(Code::Unavailable, error.to_string()),
            _ => error,
        };
        let _turn = self.turns.wait_for(operation.name()).await;
        for _ in 0..MAX_ROUNDS {
            let observed = refs.observe(operation.name()).await.map_err(|error| unsettled(error.into()))?;
            if let Some(applied) =
                self.find_applied(operation, &observed, &provenance.request_id).await.map_err(unsettled)?
            {
                return Ok(applied);
            }
            provenance.time_micros = now_micros();
            match self.decide(operation, observed.current.as_ref(), &provenance).await {
                Ok(decision) => {
                    if let Some(applied) = self.swap(&observed, decision, &provenance).await.map_err(unknown)? {
                        return Ok(applied);
                    }
                }
                Err(error) if !repeated || !error.is_rejection() => return Err(error),
                Err(error) if refs.void(&observed, &provenance).await.map_err(unknown)? => return Err(error),
                Err(_) => {}
            }
            if refs.is_void(&provenance.request_id).await.map_err(unknown)? {
                return Err(Error::new(Code::Aborted, "another attempt of this request was rejected"));
            }
        }
        Err(Error::new(Code::Unavailable, format!("{} changes too fast for this request", operation.name())))
    }

    /// Looks for the request in all that has happened to the ref since its sender read it.
    async fn find_applied(
        &self,
        operation: &Operation,
        observed: &Observed,
        request_id: &str,
    ) -> Result<Option<Applied>> {
        let epoch = operation.read().map_or(0, |read| read.epoch);
        let current = observed.current.as_ref().filter(|current| current.epoch == epoch);
        let events = match current {
            Some(_) => Vec::new(),
            None => self.history.refs().events(operation.name(), epoch).await?,
        };
        if let Some(event) = events.iter().find(|event| event.request_id == request_id) {
            return Ok(event.after.or(event.before).map(|hash| Applied { hash, epoch: event.epoch }));
        }
        // A commit lands only in the epoch that its sender read.
        let head = current.map(|current| current.hash).or_else(|| events.first()?.before);
        let (Some(read), Some(head)) = (operation.read(), head) else { return Ok(None) };
        let since = self.history.named_commit(read.hash).await?;
        Ok(self.history.find_request(head, &since, request_id).await?.map(|hash| Applied { hash, epoch }))
    }

    /// `None` if the swap was lost.
    async fn swap(
        &self,
        observed: &Observed,
        decision: Decision,
        provenance: &Provenance,
    ) -> tarn_history::Result<Option<Applied>> {
        let refs = self.history.refs();
        let set = async |kind: RefKind, hash| {
            let event = refs.set(observed, kind, hash, provenance).await?;
            Ok(event.and_then(|event| Some(Applied { hash: event.after.or(event.before)?, epoch: event.epoch })))
        };
        let epoch = observed.current.as_ref().map_or(0, |current| current.epoch);
        match decision {
            Decision::Keep(hash) => Ok(Some(Applied { hash, epoch })),
            Decision::Advance(hash) => {
                Ok(refs.advance(observed, hash, &provenance.request_id).await?.then_some(Applied { hash, epoch }))
            }
            Decision::Set(kind, hash) => set(kind, Some(hash)).await,
            Decision::Drop(kind) => set(kind, None).await,
        }
    }
}

fn unknown(error: tarn_history::Error) -> Error {
    Error::new(Code::Unavailable, error.to_string())
}
