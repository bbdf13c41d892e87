//! The kinds of failure, by what the caller can do about each.

/// What the caller can do about an [`Error`](crate::Error).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request or a value in it makes no sense. Correct it.
    Invalid,
    /// The ref, commit, namespace, table or snapshot that the caller names does not exist.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The lake is not in a state for this, as for a write to a tag.
    Refused,
    /// Another write came first. Reading again and repeating the work can succeed.
    Stale,
    /// The two sides of a merge or a transaction disagree. Repeating the request gives the same answer.
    Conflict,
    /// The request needs a feature that Tarn lacks.
    Unsupported,
    /// Memory or a queue is used up.
    Exhausted,
    /// A message is over its limit.
    TooLarge,
    /// Someone has stopped the work.
    Cancelled,
    /// The work has run out of time.
    TimedOut,
    /// A store or a service failed or did not answer. A write to it may have landed, or may land later.
    Unavailable,
    /// The caller has shown no valid password or token.
    Unauthenticated,
    /// No grant allows the request, or a store refuses the server's keys.
    Denied,
    /// Something stored is missing, or is not what was written.
    Damaged,
    /// A commit may or may not have landed.
    OutcomeUnknown,
    /// A bug in Tarn, or a failure that Tarn does not know.
    Internal,
}

impl ErrorKind {
    /// Whether two changes got in each other's way, whether or not a retry can help.
    pub fn is_any_conflict(self) -> bool {
        matches!(self, Self::Stale | Self::Conflict)
    }

    /// Whether the failure is a judgement of the request, and not an accident on the way to one.
    ///
    /// `coordinator.proto` promises that a request which ends with such a failure has no effect.
    pub fn is_verdict(self) -> bool {
        match self {
            Self::Invalid
            | Self::NotFound
            | Self::AlreadyExists
            | Self::Refused
            | Self::Stale
            | Self::Conflict
            | Self::Unsupported
            | Self::Denied
            | Self::Damaged => true,
            Self::Exhausted
            | Self::TooLarge
            | Self::Cancelled
            | Self::TimedOut
            | Self::Unavailable
            | Self::Unauthenticated
            | Self::OutcomeUnknown
            | Self::Internal => false,
        }
    }
}
