//! Runs the statements that bring changes from elsewhere to a branch: `MERGE BRANCH`, `CHERRY PICK COMMIT` and
//! `REVERT COMMIT`.

use arrow::array::RecordBatch;
use tarn_error::ErrorKind;
use tarn_history::{Behavior, Behaviors, Hash, Key, MAIN, MergeStep, Resolution, Resolutions};
use tarn_parser::{Merge, MergeBehavior, MergeClauses, OnConflict, Revision};
use tarn_rpc::{MergeRequest, Merged, Source};
use tarn_writer::Label;

use crate::commit::Committer;
use crate::lookup::Lookup;
use crate::refs::broken_views::{find_broken_views, may_break_views};
use crate::refs::manage::head;
use crate::refs::transactions::begin_unless_autocommit;
use crate::{Error, Result, results};

/// How many digits of a hash a commit's message shows. The commit's second parent has the whole hash.
const SHORT_HASH: usize = 8;

pub(crate) async fn merge_branch(lookup: &mut Lookup<'_>, committer: &Committer, merge: &Merge) -> Result<RecordBatch> {
    lookup.refuse_in_transaction("merge a branch")?;
    let source = lookup.commit(&merge.source).await?;
    let into = head(Some(merge.target.as_deref().unwrap_or(MAIN)));
    let target = lookup.writable(&into).await?;
    let mut behaviors = Behaviors { default: behavior(merge.behavior), ..Behaviors::default() };
    for (name, how) in &merge.behaviors {
        let key = on_either_side(lookup, "BEHAVIORS", name, [&merge.source, &into]).await?;
        if behaviors.by_name.insert(key.clone(), behavior(*how)).is_some() {
            return Err(Error::invalid(format!("BEHAVIORS names {key} twice")));
        }
    }
    let (hash, name) = (source.to_string(), target.name.clone());
    let from = lookup.label(&merge.source).replace(&format!("#{hash}"), &format!("#{}", &hash[..SHORT_HASH]));
    let Label { message, properties, .. } = committer.label(merge.terms.message.as_deref(), String::new());
    let request = MergeRequest {
        source_name: from,
        message,
        properties,
        behaviors,
        on_conflict: conflict_resolutions(lookup, &merge.terms, [&merge.source, &into]).await?,
        skipped_checks: merge
            .terms
            .skipped_checks
            .iter()
            .map(|name| skipped_check(lookup, name))
            .collect::<Result<_>>()?,
        dry_run: merge.dry_run,
        ..MergeRequest::new(source, target)
    };
    let Merged { hash, steps, checks } = lookup.lake().merge(request).await.into_result()?;
    if merge.dry_run {
        results::preview(
            &name,
            &hash.to_string(),
            &steps,
            &find_broken_views(lookup, &name, hash, &steps).await?,
            &checks,
        )
    } else {
        landed_result(lookup, &name, hash, &steps).await
    }
}

/// A bare name stays bare, since it may be that of a check in any namespace.
fn skipped_check(lookup: &Lookup<'_>, name: &[String]) -> Result<Key> {
    Ok(if name.len() == 1 { Key::new(name)? } else { lookup.names().check(name)?.0 })
}

async fn conflict_resolutions(
    lookup: &mut Lookup<'_>,
    terms: &MergeClauses,
    sides: [&Revision; 2],
) -> Result<Resolutions> {
    let (mut resolutions, twice) =
        (Resolutions::default(), |what| Error::invalid(format!("ON CONFLICT is given twice for {what}")));
    for OnConflict { tables, resolution: how } in &terms.on_conflict {
        if tables.is_empty() && std::mem::replace(&mut resolutions.default, resolution(*how)) != Resolution::Fail {
            return Err(twice("all tables".to_owned()));
        }
        for name in tables {
            let key = on_either_side(lookup, "ON CONFLICT", name, sides).await?;
            if resolutions.by_name.insert(key.clone(), resolution(*how)).is_some() {
                return Err(twice(key.to_string()));
            }
        }
    }
    Ok(resolutions)
}

/// The result of a statement that has made the commit `hash` in these steps.
pub(crate) async fn landed_result(
    lookup: &Lookup<'_>,
    branch: &str,
    hash: Hash,
    steps: &[MergeStep],
) -> Result<RecordBatch> {
    let broken = async {
        if !steps.iter().any(may_break_views) {
            return Ok(Vec::new());
        }
        match lookup.lake().log(hash, 1).await?.first().and_then(|commit| commit.parents.first()) {
            Some(before) => find_broken_views(lookup, branch, before.parse()?, steps).await,
            None => Ok(Vec::new()),
        }
    };
    let mut warnings = Vec::from_iter(steps.iter().filter_map(|step| step.warning.clone()));
    match broken.await {
        Ok(broken) => warnings.extend(broken.into_iter().map(|view| view.warning)),
        // The commit stands, so the statement must not fail.
        Err(error) => warnings.push(format!("The views could not be checked: {error}")),
    }
    let warning = (!warnings.is_empty()).then(|| warnings.join("\n"));
    results::with_warnings(results::head(branch, &hash.to_string())?, vec![warning])
}

/// The table, view or else namespace that a clause names.
async fn on_either_side(lookup: &mut Lookup<'_>, clause: &str, name: &[String], sides: [&Revision; 2]) -> Result<Key> {
    let (table, revision) = lookup.names().table(name)?;
    if revision != Revision::default() {
        return Err(Error::invalid(format!("{clause} takes {table} without @ or #")));
    }
    let mut candidates = Vec::new();
    for key in [table.clone(), lookup.names().namespace(name)?.0] {
        for side in sides {
            // A name that the caller may not read may mean something else, so it is no denial.
            if lookup.shows(&key, side) {
                candidates.push((key.clone(), lookup.commit(side).await?));
            }
        }
    }
    let found = tarn_writer::first_existing(lookup.lake(), candidates).await?;
    found.ok_or_else(|| Error::not_found(format!("{clause} names {table}, which neither side has")))
}

/// `REVERT COMMIT` or `CHERRY PICK COMMIT`, on the connection's branch.
pub(crate) async fn replay(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    commit: &str,
    undo: bool,
    terms: &MergeClauses,
) -> Result<RecordBatch> {
    // The statement says COMMIT, so a hash comes before a ref of the same spelling.
    let hash = match replayed_commit(lookup, commit, undo).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => {
            match lookup.commit(&Revision::new(Some(commit.to_owned()), None)).await {
                Ok(hash) => replayed_commit(lookup, &hash.to_string(), undo).await?,
                Err(of_ref) if commit.contains('~') && error.kind() == ErrorKind::Invalid => return Err(of_ref),
                Err(_) => return Err(error),
            }
        }
        hash => hash?,
    };
    let source = if undo { Source::Revert(hash) } else { Source::CherryPick(hash) };
    bring_changes(lookup, committer, &Revision::default(), &source, terms).await
}

async fn replayed_commit(lookup: &Lookup<'_>, prefix: &str, undo: bool) -> Result<Hash> {
    // A commit to revert must be in the branch's history. Reverting any other would apply the opposite of a change that
    // the branch never had.
    let at = Some(tarn_history::At::Hash(prefix.to_owned()));
    Ok(if undo {
        lookup.lake().get_ref(&lookup.connection.reference, at).await?.hash
    } else {
        lookup.lake().find_commit(prefix).await?
    })
}

pub(crate) async fn restore(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    table: &[String],
    to: &Revision,
) -> Result<RecordBatch> {
    let (key, branch) = lookup.names().table(table)?;
    let source = Source::Restore(lookup.commit(to).await?, key);
    bring_changes(lookup, committer, &branch, &source, &MergeClauses::default()).await
}

async fn bring_changes(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    branch: &Revision,
    source: &Source,
    terms: &MergeClauses,
) -> Result<RecordBatch> {
    begin_unless_autocommit(lookup, branch).await?;
    let (target, on_conflict) =
        (lookup.writable(branch).await?, conflict_resolutions(lookup, terms, [branch; 2]).await?);
    let label = committer.label(terms.message.as_deref(), String::new());
    let (landed, steps) = lookup.lake().apply_with(&target, source, label, &on_conflict).await.into_result()?;
    landed_result(lookup, &lookup.label(branch), landed.hash, &steps).await
}

fn resolution(resolution: tarn_parser::Resolution) -> Resolution {
    match resolution {
        tarn_parser::Resolution::TakeSource => Resolution::TakeSource,
        tarn_parser::Resolution::TakeTarget => Resolution::TakeTarget,
        tarn_parser::Resolution::Combine => Resolution::Combine,
        tarn_parser::Resolution::CombineElseTakeSource => Resolution::CombineElseTakeSource,
        tarn_parser::Resolution::CombineElseTakeTarget => Resolution::CombineElseTakeTarget,
    }
}

fn behavior(behavior: MergeBehavior) -> Behavior {
    match behavior {
        MergeBehavior::Normal => Behavior::Normal,
        MergeBehavior::Strict => Behavior::Strict,
        MergeBehavior::Force => Behavior::Force,
        MergeBehavior::Drop => Behavior::Drop,
    }
}
