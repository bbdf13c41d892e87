//! After a run, reads every commit that a ref ever held from the stores alone, and checks the promises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tarn_error::ErrorKind;
use tarn_format::EntryStatus;
use tarn_history::{Commit, Hash, History};
use tarn_store::Location;
use tarn_table::{Table, TableIo};

use crate::cluster::Cluster;
use crate::model::{Effect, Fact, Facts, Model};
use crate::rows;
use crate::stores::Stores;
use crate::upkeep::COLLECTING;
use crate::workload::{Journal, Record, TABLES, name};
use crate::world::Simulated;

type Verdict<T = ()> = Result<T, String>;

fn require(holds: bool, problem: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(problem()) }
}

pub(crate) async fn all(cluster: &Cluster, journal: &Journal) -> Verdict {
    let history = History::new(cluster.archived_lake());
    answers_are_true(&history, journal, &cluster.world).await?;
    no_head_lacked_a_file(&history, &cluster.stores).await?;
    let problems =
        tarn_maintenance::check_lake(&cluster.sound_lake()).await.map_err(|error| error.to_string())?.problems;
    require(problems.is_empty(), || format!("the lake is damaged: {problems:?}"))
}

/// No commit, while a ref or a transaction held it, needed a file that had been deleted.
async fn no_head_lacked_a_file(history: &History, stores: &Stores) -> Verdict {
    let (held, deleted) = (stores.held.lock().unwrap().clone(), stores.deleted.lock().unwrap().clone());
    let io = TableIo::new(history.lake().storage().clone());
    for (hash, gone_by_then) in held.into_iter().filter(|(_, gone)| *gone > 0) {
        for entry in history.entries(&history.commit(hash).await.unwrap()).await.unwrap() {
            let Some(table) = entry.content.table() else { continue };
            for path in files_of(&io.load(&table.metadata_location).await.unwrap()).await {
                let key = object_store::path::Path::parse(path.splitn(4, '/').last().unwrap()).unwrap();
                require(deleted.get(&key).is_none_or(|before| *before >= gone_by_then), || {
                    format!("{hash} was a head without {path}")
                })?;
            }
        }
    }
    Ok(())
}

async fn files_of(table: &Table) -> BTreeSet<String> {
    let versions = table.earlier_versions().await.unwrap().0;
    let mut paths: BTreeSet<_> = versions.iter().chain(table.metadata_location()).map(ToString::to_string).collect();
    for snapshot in table.with_history().await.unwrap().metadata().snapshots() {
        paths.insert(snapshot.manifest_list().to_owned());
        let list = table.manifests(Some(snapshot)).await.unwrap();
        let new = list.iter().filter(|manifest| paths.insert(manifest.path.clone())).collect();
        for entry in table.entries(new, |entry| entry.status != EntryStatus::Deleted).await.unwrap() {
            paths.extend(tarn_table::sidecar(&entry.file.path).into_iter().chain([entry.file.path]));
        }
    }
    paths
}

async fn answers_are_true(history: &History, journal: &Journal, world: &Simulated) -> Verdict {
    let former = history.refs().former("").await.unwrap().0.into_iter().map(|(former, _)| former);
    let refs: Vec<_> = history.refs().list("", usize::MAX).await.unwrap().into_iter().chain(former).collect();
    let (model, commits) = load(history, refs.iter().map(|found| found.hash).collect()).await?;

    for commit in commits.iter().filter(|commit| !commit.parents.is_empty()) {
        let asked = |record: &&Record| record.request_ids.iter().any(|id| commit.request_ids.contains(id));
        let effects: Vec<_> = journal.records.iter().filter(asked).map(|record| &record.effect).collect();
        // Maintenance is in no record, and so must change nothing.
        require(effects.len() == commit.request_ids.len() || commit.author == "tarn", || {
            format!("nobody asked for {}", commit.hash)
        })?;
        agrees(&model, commit.parents[0], &effects, commit.hash)?;
        if effects.len() > 1 {
            world.count("shared commit");
        }
    }

    for Record { branch, effect, request_ids, outcome } in &journal.records {
        let landed: Vec<_> = commits
            .iter()
            .filter(|commit| commit.request_ids.iter().any(|id| request_ids.contains(id)))
            .map(|commit| commit.hash)
            .collect();
        let is_answered_truly = match (outcome, &landed[..]) {
            (Ok(hash), [commit]) => {
                let between = &model.ancestors(&[*commit]) - &model.ancestors(&[branch.hash]);
                let compacts =
                    |other: &Arc<Commit>| other.message.starts_with("Compact") && between.contains(&other.hash);
                if matches!(effect, Effect::Write { removed, .. } if !removed.is_empty())
                    && commits.iter().any(compacts)
                {
                    world.count("delete that passed a compaction");
                }
                hash == commit
            }
            (Err(error), []) if error.to_string().contains("expired") && world.has_counted(COLLECTING) => {
                world.count("refusal of what had expired");
                true
            }
            (Ok(hash), []) => {
                agrees(&model, *hash, &[effect], *hash)?;
                !matches!(effect, Effect::Merge(source) if !model.ancestors(&[*hash]).contains(source))
            }
            (Err(error), []) => {
                matches!(
                    error.kind(),
                    ErrorKind::Stale | ErrorKind::Conflict | ErrorKind::NotFound | ErrorKind::OutcomeUnknown
                )
            }
            (Err(error), [_]) => error.kind() == ErrorKind::OutcomeUnknown,
            _ => false,
        };
        require(is_answered_truly, || format!("{effect:?} was answered {outcome:?}, and landed as {landed:?}"))?;
        let last = refs.iter().find(|last| (&last.name, last.epoch) == (&branch.name, branch.epoch));
        let is_kept = |hash: &Hash| last.is_some_and(|last| model.ancestors(&[last.hash]).contains(hash));
        require(outcome.iter().all(is_kept), || format!("{} has lost the acknowledged {outcome:?}", branch.name))?;
    }

    for (read, answered) in &journal.reads {
        let seen = model.ancestors(&[read.hash]);
        let earlier = journal.records[..*answered]
            .iter()
            .filter(|record| (&record.branch.name, record.branch.epoch) == (&read.name, read.epoch));
        let missed = earlier.flat_map(|record| &record.outcome).find(|hash| !seen.contains(hash));
        require(missed.is_none(), || format!("{read:?} was read after {missed:?} was acknowledged"))?;
    }
    Ok(())
}

fn agrees(model: &Model, head: Hash, effects: &[&Effect], result: Hash) -> Verdict {
    let expected = model.after(head, effects).map_err(|problem| format!("{result}: {problem}"))?;
    let (wanted, found) = (&expected.facts - &expected.open, model.facts(result) - &expected.open);
    require(wanted == found, || {
        format!("{result}, after {effects:?}, lacks {:?} and should not have {:?}", &wanted - &found, &found - &wanted)
    })
}

/// The commits come oldest first.
async fn load(history: &History, mut waiting: Vec<Hash>) -> Verdict<(Model, Vec<Arc<Commit>>)> {
    let io = TableIo::new(history.lake().storage().clone());
    let (mut model, mut commits, mut versions) = (Model::default(), Vec::new(), BTreeMap::<Location, Facts>::new());
    while let Some(hash) = waiting.pop() {
        if model.0.contains_key(&hash) {
            continue;
        }
        let (commit, mut facts) = (history.commit(hash).await.map_err(|error| error.to_string())?, Facts::new());
        for table in 0..TABLES {
            let Some(entry) = history.get(&commit, &name(table)).await.unwrap() else { continue };
            let location = &entry.content.table().unwrap().metadata_location;
            if !versions.contains_key(location) {
                versions.insert(
                    location.clone(),
                    content(&io, location, table).await.map_err(|problem| format!("{hash}: {problem}"))?,
                );
            }
            facts.extend(versions[location].iter().cloned());
        }
        waiting.extend(&commit.parents);
        model.0.insert(hash, (commit.parents.clone(), facts));
        commits.push(commit);
    }
    commits.sort_by_key(|commit| commit.time_micros);
    Ok((model, commits))
}

/// No row may be there in two versions, and no row id twice.
async fn content(io: &TableIo, location: &Location, number: usize) -> Verdict<Facts> {
    let table = io.load(location).await.map_err(|error| error.to_string())?;
    let files = rows::read(&table).await.map_err(|error| error.to_string())?;
    let (mut keys, mut ids, mut facts) = (BTreeSet::new(), BTreeSet::new(), Facts::new());
    for stored in files.iter().flat_map(|(_, rows)| rows) {
        require(keys.insert(stored.row.key), || format!("t{number} has {:?} and another version of it", stored.row))?;
        require(stored.row_id.is_none_or(|id| ids.insert(id)), || {
            format!("t{number} has the row id of {:?} twice", stored.row)
        })?;
        facts.insert(Fact::Row(number, stored.row));
    }
    let added = table.metadata().current_schema().as_struct().fields().iter().skip(rows::columns().len());
    Ok(facts.into_iter().chain(added.map(|column| Fact::Column(number, column.name.clone()))).collect())
}
