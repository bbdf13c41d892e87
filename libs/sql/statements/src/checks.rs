//! Checks: queries that must give no rows. Statements make and list them, and the coordinator has them run here.
//!
//! A check reads one state of one branch, with the grants of its author. A check may read nothing else, since the
//! coordinator could not tell when that changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use tarn_auth::{Access, Caller, Level, Rights};
use tarn_error::ErrorKind;
use tarn_history::{CheckQuery, CheckResult, Entry, Hash, Key, Object, TransactionName};
use tarn_parser::{CreateCheck, Revision, Statement};
use tarn_writer::Action;

use crate::commit::Committer;
use crate::ddl::views::refuse_temporary_views;
use crate::lookup::Lookup;
use crate::query::compiler::Compiler;
use crate::refs::proposed_merge::ProposedMerge;
use crate::results::{batch, texts, unless_empty};
use crate::runner::new_id;
use crate::settings::STATEMENT_TIMEOUT;
use crate::target::Target;
use crate::{Connection, Error, Result, Rows, Runner};

const SHOWN_ROWS: usize = 3;
const MAX_ROW_BYTES: usize = 200;
const MAX_QUERY_BYTES: usize = 1 << 20;
const CHANGED_VIEW: &str = "it reads what you may not read, and one of its views has changed since it was written; \
    someone who may read all of that must replace the check";

/// A check, and the state of the lake that it is to see.
pub struct CheckRun {
    /// The hash of the check's file.
    pub check: Hash,
    /// The branch or tag whose grants hold.
    pub reference: String,
    /// The commit.
    pub commit: Hash,
    /// The names to which a merge would give other entries than that commit has, or none.
    pub edits: BTreeMap<Key, Option<Entry>>,
    /// The user who will learn the result.
    pub requester: Caller,
    /// How long the check may run.
    pub timeout: Duration,
}

/// What a check has found. A check has passed if it has neither rows nor an error.
#[derive(Default)]
pub struct CheckOutcome {
    /// The first few rows, each as text.
    pub rows: Vec<String>,
    /// Whether there are more.
    pub has_more_rows: bool,
    /// Why the check could not run.
    pub error: Option<String>,
    /// All names that the check has looked up.
    pub read: BTreeSet<Key>,
}

/// Keeps a check to its own branch, and notes the names that it looks up there.
#[derive(Default)]
pub(crate) struct CheckScope(Mutex<NamesRead>);

#[derive(Default)]
struct NamesRead {
    names: BTreeSet<Key>,
    /// The views among those names, as [`CheckQuery::views`] has them.
    views: BTreeMap<String, String>,
}

impl CheckScope {
    pub(crate) fn note(&self, key: &Key, revision: &Revision) -> Result<()> {
        if *revision != Revision::default() {
            return Err(Self::refusal(format_args!("{key} on another ref or commit")));
        }
        self.seen().names.insert(key.clone());
        Ok(())
    }

    pub(crate) fn note_view(&self, key: &Key, view: &Object) {
        self.seen().views.insert(key.to_string(), view.metadata_location.to_string());
    }

    fn seen(&self) -> MutexGuard<'_, NamesRead> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the check has met a view that its author never saw, and reads what `requester` may not. Whoever wrote
    /// that view could otherwise put any question to a hidden table, and get the answer as `passed` or `failed`.
    fn would_leak(&self, query: &CheckQuery, requester: &Rights) -> bool {
        let seen = self.seen();
        seen.views.iter().any(|(name, location)| query.views.get(name) != Some(location))
            && !seen.names.iter().all(|key| requester.allows(Level::Read, key))
    }

    pub(crate) fn refusal(what: impl std::fmt::Display) -> Error {
        Error::invalid(format!("a check reads only the tables and views of the commit that it checks, and not {what}"))
    }
}

impl Runner {
    /// Runs a check for the coordinator, which must be this runner's caller. `access` knows the check's author.
    ///
    /// The check waits in no queue, since the merge that asked for it may hold up the statements there.
    pub async fn run_check(&self, run: CheckRun, access: &Access) -> Result<CheckOutcome> {
        self.caller.require_admin("run a check with the grants of its author")?;
        let (stored, check_scope) = (self.workspace.history.check(run.check).await?, Arc::<CheckScope>::default());
        let query = stored.query.unwrap_or_default();
        let requester = run.requester.on(&run.reference);
        let would_leak = || check_scope.would_leak(&query, &requester);
        let mut connection = connection_of(&query, &run.reference);
        connection.settings.insert(STATEMENT_TIMEOUT.to_owned(), humantime::format_duration(run.timeout).to_string());
        let proposed_merge =
            Some(Arc::new(ProposedMerge { branch: run.reference, commit: run.commit, entries: run.edits }));
        let author = Self {
            caller: access.delegated(&stored.login)?,
            proposed_merge,
            check_scope: Some(check_scope.clone()),
            ..self.clone()
        };

        let running = author.start(&new_id(), &query.sql, &connection);
        let found = running.watch(Box::pin(author.first_rows(&query.sql, &connection, run.commit, would_leak))).await;
        running.end(found.as_ref().map(|found| found.rows.len() as i64));
        let outcome = match found {
            _ if would_leak() => {
                return Ok(CheckOutcome { error: Some(CHANGED_VIEW.to_owned()), ..Default::default() });
            }
            // The failure says nothing about the check, which another replica may be able to run.
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                let limit = humantime::format_duration(run.timeout);
                CheckOutcome {
                    error: Some(format!("it takes longer than {limit}, which --check-timeout allows")),
                    ..Default::default()
                }
            }
            Err(error) => CheckOutcome { error: Some(error.to_string()), ..Default::default() },
            Ok(found) => found,
        };
        let read = std::mem::take(&mut check_scope.seen().names);
        Ok(CheckOutcome { read, ..outcome })
    }

    async fn first_rows(
        &self,
        sql: &str,
        connection: &Connection,
        commit: Hash,
        would_leak: impl Fn() -> bool,
    ) -> Result<CheckOutcome> {
        let mut compiler = self.compiler_at(connection, commit);
        let template = compiler.parse(sql).await?;
        let (Statement::Query(query @ tarn_parser::Query { explain: None, .. }), 0) =
            (template.statement(), template.parameters())
        else {
            return Err(Error::invalid("it does not hold a query"));
        };
        let plan = compiler.plan(query).await?;
        if would_leak() {
            return Err(Error::invalid(CHANGED_VIEW));
        }
        let (Rows { mut batches, .. }, mut rows) = (self.rows(&plan).await?, Vec::new());
        while rows.len() <= SHOWN_ROWS
            && let Some(batch) = batches.try_next().await?
        {
            for row in 0..batch.num_rows().min(SHOWN_ROWS + 1) {
                rows.push(row_text(&batch, row)?);
            }
        }
        let has_more_rows = rows.len() > SHOWN_ROWS;
        rows.truncate(SHOWN_ROWS);
        Ok(CheckOutcome { rows, has_more_rows, ..CheckOutcome::default() })
    }

    /// A compiler for which the connection's ref stands for `commit`.
    fn compiler_at(&self, connection: &Connection, commit: Hash) -> Compiler<'_> {
        Compiler::new(Lookup::now(self, connection).pinned(&Revision::default(), commit))
    }
}

/// The connection in which a check's query means what it meant to its author.
fn connection_of(query: &CheckQuery, reference: &str) -> Connection {
    Connection {
        reference: reference.to_owned(),
        namespace: query.namespace.clone().unwrap_or_default().parts,
        settings: query.settings.clone(),
        ..Connection::default()
    }
}

/// Such as `(id = 77, customer = 2)`.
fn row_text(batch: &RecordBatch, row: usize) -> Result<String> {
    let (options, mut cells) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        cells.push(format!(
            "{} = {}",
            field.name(),
            ArrayFormatter::try_new(column, &options)?.value(row).try_to_string()?
        ));
    }
    Ok(format!("({})", tarn_error::shorten(cells.join(", "), MAX_ROW_BYTES)))
}

pub(crate) async fn create_check(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    target: &Target,
    create: &CreateCheck,
) -> Result<i64> {
    refuse_temporary_views(lookup, &format!("the check {}", target.key), &create.query)?;
    if create.sql.len() > MAX_QUERY_BYTES {
        return Err(Error::invalid("the query of a check has at most 1 MiB"));
    }
    let namespace = Some((&Key::new(&lookup.connection.namespace)?).into());
    let mut query = CheckQuery {
        sql: create.sql.clone(),
        namespace,
        settings: lookup.connection.query_settings(),
        ..Default::default()
    };
    // A check that cannot be bound would block every merge.
    let check_scope = Arc::<CheckScope>::default();
    let confined = Runner { check_scope: Some(check_scope.clone()), ..lookup.runner.clone() };
    let connection = connection_of(&query, TransactionName::branch_of(&target.branch.name));
    confined.compiler_at(&connection, target.branch.hash).bind(&create.query).await?;
    query.views = std::mem::take(&mut check_scope.seen().views);
    committer
        .commit(target, "Create check", 0, vec![Action::CreateCheck { query, or_replace: create.or_replace }])
        .await
}

/// The rows of `SHOW CHECKS`.
pub(crate) async fn show_checks(lookup: &mut Lookup<'_>, revision: &Revision) -> Result<RecordBatch> {
    let (at, history) = (lookup.fixed_ref(revision).await?, &lookup.runner.workspace.history);
    let rights = lookup.runner.caller.on(&at.name);
    let mut checks = history.checks(&*history.commit(at.hash).await?).await?.0;
    checks.retain(|check, _| check.parent().is_some_and(|namespace| rights.allows(Level::Read, &namespace)));
    let stored = futures::future::try_join_all(checks.values().map(|hash| history.check(*hash))).await?;
    batch([
        ("name", texts(checks.keys().map(Key::to_string))),
        ("author", texts(stored.iter().map(|check| &check.author))),
        ("query", texts(stored.iter().map(|check| check.query.as_ref().map_or("", |query| &query.sql)))),
    ])
}

/// The rows of `RUN CHECKS`.
pub(crate) fn result_rows(results: &[CheckResult]) -> Result<RecordBatch> {
    batch([
        ("name", texts(results.iter().map(|result| result.key.to_string()))),
        ("result", texts(results.iter().map(|result| result.status.to_string()))),
        ("detail", unless_empty(results.iter().map(|result| result.detail.as_str()))),
    ])
}
