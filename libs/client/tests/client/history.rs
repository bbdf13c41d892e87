//! Refs, merges, transactions, past versions and maintenance.

use std::time::{Duration, SystemTime};

use tarn_client::ErrorKind::{AlreadyExists, Conflict, Invalid, NotFound, Refused};
use tarn_client::{Behavior, Filter, MergeAction, Name, RefKind, Revision, col};

use crate::{assert_fails, ids, lines, scanned, scanned_ids, with_lake};

#[test]
fn refs_are_made_moved_and_dropped_and_only_a_branch_is_written() {
    with_lake(async |lake| {
        let (client, table) = (&lake.client, lake.table("t", "(id BIGINT)").await);
        let first = table.append().rows(ids([1])).commit().await.unwrap().hash.unwrap();
        let second = table.append().rows(ids([2])).commit().await.unwrap().hash.unwrap();
        let log = client.log("main", 2).await.unwrap();
        assert_eq!(
            (&log[0].hash, &log[0].parents[0], &*log[1].message),
            (&second, &first, "Insert into default.t (1 row)")
        );
        client.create_tag("v1", Revision::at_commit("main", &first[..12])).await.unwrap();
        client.create_branch("team/dev", Revision::at_time("main", log[1].time)).await.unwrap();
        let refs = client.refs().await.unwrap();
        let refs = Vec::from_iter(refs.iter().map(|found| (&*found.name, found.kind, &found.hash)));
        assert_eq!(
            refs,
            [("main", RefKind::Branch, &second), ("team/dev", RefKind::Branch, &first), ("v1", RefKind::Tag, &first)]
        );
        assert_fails(client.create_branch("v1", "main").await, AlreadyExists, "the tag v1 already exists");

        for revision in ["v1".into(), Revision::at_commit("main", &first)] {
            let catalog = client.catalog(revision);
            let past = catalog.load_table("t").await.unwrap();
            assert_eq!(scanned_ids(past.scan()).await, [1]);
            assert_fails(past.append().rows(ids([3])).commit().await, Refused, "read-only");
            assert_fails(past.alter().set_property("a", "b").commit().await, Refused, "read-only");
            assert_fails(past.rewrite_manifests().run().await, Refused, "read-only");
            assert_fails(catalog.drop_table("t").await, Refused, "read-only");
            assert_fails(catalog.begin().await, Refused, "read-only");
        }
        client.assign_ref("main", "v1").await.unwrap();
        assert_eq!(lake.ids("t").await, [1]);
        client.drop_ref("team/dev").await.unwrap();
        assert_fails(client.catalog("team/dev").load_table("t").await, NotFound, "no branch or tag team/dev");
    });
}

#[test]
fn a_merge_combines_rows_and_a_dry_run_says_so_beforehand() {
    with_lake(async |lake| {
        let main = lake.table("t", "(id BIGINT)").await;
        main.append().rows(ids(1..=4)).commit().await.unwrap();
        lake.client.create_branch("dev", "main").await.unwrap();
        let dev = lake.on("dev", "t").await;
        dev.delete(col("id").eq(1)).commit().await.unwrap();
        dev.append().rows(ids([5, 6])).commit().await.unwrap();
        main.delete(col("id").eq(2)).commit().await.unwrap();

        let merge = lake.client.merge("dev", "main").message("Ship it");
        let [step] = &merge.dry_run().await.unwrap()[..] else { panic!("one table has changed") };
        assert_eq!(
            (&step.name, step.action, step.rows_added, step.rows_deleted),
            (&main.name(), MergeAction::Combine, 2, 1)
        );
        assert_eq!(lake.ids("t").await, [1, 3, 4]);
        let hash = merge.commit().await.unwrap();
        let commit = lake.client.log("main", 1).await.unwrap().remove(0);
        assert_eq!((commit.hash, &*commit.message, commit.parents.len()), (hash, "Ship it", 2));
        assert_eq!(lake.ids("t").await, [3, 4, 5, 6]);
    });
}

#[test]
fn a_merge_that_conflicts_names_each_table_and_behaviors_settle_it() {
    with_lake(async |lake| {
        let names = ["a", "`b.c`"];
        for name in names {
            lake.table(name, "(id BIGINT)").await.append().rows(ids([1])).commit().await.unwrap();
        }
        lake.client.create_branch("dev", "main").await.unwrap();
        for name in names {
            lake.on("dev", name).await.overwrite(Filter::all()).rows(ids([2])).commit().await.unwrap();
            lake.on("main", name).await.append().rows(ids([3])).commit().await.unwrap();
        }
        let (head, merge) = (lake.head().await, lake.client.merge("dev", "main"));
        for error in [merge.dry_run().await.unwrap_err(), merge.clone().commit().await.unwrap_err()] {
            let mut conflicting = Vec::from_iter(error.conflicts().iter().map(|conflict| conflict.name.clone()));
            conflicting.sort();
            assert_eq!(
                (error.kind(), conflicting),
                (Conflict, vec![["default", "a"].into(), Name::from(["default", "b.c"])])
            );
            assert!(error.conflicts()[0].cause.contains("overw"), "{error}");
        }
        assert_fails(merge.clone().behavior_for("aa", Behavior::Drop).commit().await, NotFound, "neither side has");
        let twice = merge.clone().behavior_for("a", Behavior::Drop).behavior_for("default.A", Behavior::Force);
        assert_fails(twice.commit().await, Invalid, "two behaviors");
        assert_eq!(lake.head().await, head);

        merge.behavior(Behavior::Force).behavior_for("a", Behavior::Drop).commit().await.unwrap();
        assert_eq!((lake.ids("a").await, lake.ids("`b.c`").await), (vec![1, 3], vec![2]));
    });
}

#[test]
fn a_transaction_reads_its_own_writes_and_lands_as_one_commit() {
    with_lake(async |lake| {
        let outside = lake.table("t", "(id BIGINT)").await;
        outside.append().rows(ids([1, 2])).commit().await.unwrap();
        let transaction = lake.client.catalog("main").begin().await.unwrap();
        let inside = transaction.catalog().load_table("t").await.unwrap();
        inside.delete(col("id").eq(1)).commit().await.unwrap();
        inside.append().rows(ids([3])).commit().await.unwrap();
        let new = transaction.catalog().create_table("u", &ids([]).schema()).commit().await.unwrap();
        new.append().rows(ids([1])).commit().await.unwrap();
        outside.append().rows(ids([4])).commit().await.unwrap();
        assert_eq!((scanned_ids(inside.scan()).await, lake.ids("t").await), (vec![2, 3], vec![1, 2, 4]));
        assert_fails(transaction.catalog().begin().await, Refused, "in a transaction");
        assert_fails(inside.rewrite_manifests().run().await, Refused, "in a transaction");

        let before = lake.head().await;
        let hash = tokio::spawn(transaction.commit()).await.unwrap().unwrap().hash;
        let commit = lake.client.log("main", 1).await.unwrap().remove(0);
        assert_eq!((commit.hash, commit.parents), (hash, vec![before]));
        assert_eq!((lake.ids("t").await, lake.ids("u").await), (vec![2, 3, 4], vec![1]));
        assert_fails(inside.append().rows(ids([5])).commit().await, NotFound, "the transaction has ended");
    });
}

#[test]
fn a_transaction_that_conflicts_or_is_rolled_back_lands_nothing() {
    with_lake(async |lake| {
        let outside = lake.table("t", "(id BIGINT)").await;
        outside.append().rows(ids([1, 2])).commit().await.unwrap();
        let begin = async || {
            let transaction = lake.client.catalog("main").begin().await.unwrap();
            let table = transaction.catalog().load_table("t").await.unwrap();
            table.delete(col("id").eq(1)).commit().await.unwrap();
            table.append().rows(ids([3])).commit().await.unwrap();
            (transaction, table)
        };
        let [(loser, lost), (undone, left)] = [begin().await, begin().await];
        undone.rollback().await.unwrap();
        outside.delete(col("id").eq(1)).commit().await.unwrap();
        let error = loser.commit().await.unwrap_err();
        assert_eq!((error.kind(), &error.conflicts()[0].name), (Conflict, &outside.name()));
        assert!(!error.lost_a_race());
        assert_eq!(lake.ids("t").await, [2]);
        for table in [lost, left] {
            assert_fails(table.scan().collect().await, NotFound, "the transaction has ended");
        }
    });
}

#[test]
fn a_scan_reads_one_version_with_the_columns_that_it_had() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id BIGINT, old STRING)").await;
        lake.sql("INSERT INTO t VALUES (1, 'a')").await;
        let mut begun = table.scan().stream().await.unwrap();
        lake.sql("ALTER TABLE t RENAME COLUMN old TO new").await;
        lake.sql("INSERT OVERWRITE t VALUES (2, 'b')").await;
        assert_eq!(lines(&[begun.next_batch().await.unwrap().unwrap()]), ["1 a"]);
        assert!(begun.next_batch().await.unwrap().is_none());

        let [first, second] = &table.snapshots().await.unwrap()[..] else { panic!("it has had two writes") };
        let listed = lake.sql("SELECT snapshot_id, operation FROM t.snapshots ORDER BY committed_at").await;
        assert_eq!(listed, [first, second].map(|snapshot| format!("{} {}", snapshot.id, snapshot.operation)));
        assert_eq!((second.parent_id, &*first.summary["added-records"]), (Some(first.id), "1"));
        let instant = Duration::from_micros(1);
        assert_eq!(scanned(table.scan().snapshot(first.id).filter(col("old").eq("a"))).await, ["1 a"]);
        assert_eq!(scanned(table.scan().at_time(second.time - instant).select(["old"])).await, ["a"]);
        assert_eq!(scanned(table.scan().at_time(second.time).select(["new"])).await, ["b"]);
        assert_fails(table.scan().at_time(first.time - instant).collect().await, NotFound, "no snapshot that old");
        assert_fails(table.scan().snapshot(7).files().await, NotFound, "no snapshot 7");
    });
}

#[test]
fn maintenance_runs_on_the_branch_of_its_table_and_changes_no_row() {
    with_lake(async |lake| {
        lake.table("t", "(id BIGINT)").await;
        lake.client.create_branch("dev", "main").await.unwrap();
        let table = lake.on("dev", "t").await;
        for id in 0..3 {
            table.append().rows(ids([id, id + 10])).commit().await.unwrap();
        }
        table.delete(col("id").eq(11)).commit().await.unwrap();
        let head = lake.head().await;
        let deletes = table.rewrite_position_delete_files();
        assert_fails(deletes.clone().option("colour", "red").run().await, Invalid, "colour");
        assert_eq!(deletes.run().await.unwrap().count("rewritten_delete_files_count"), 0);
        assert_eq!(table.rewrite_manifests().run().await.unwrap().count("rewritten_manifests_count"), 3);
        let all = || table.rewrite_data_files().option("rewrite-all", "true");
        assert_fails(all().sorted().run().await, Invalid, "the table has no sort order");
        assert_eq!(all().only_where("id = 0").run().await.unwrap().count("rewritten_data_files_count"), 1);
        let report = all().sorted_by("id DESC").run().await.unwrap();
        assert_eq!((report.count("rewritten_data_files_count"), report.count("added_data_files_count")), (3, 1));
        assert_eq!(lake.sql(&format!("SELECT branch FROM system.jobs WHERE id = '{}'", report.job_id)).await, ["dev"]);

        let later = SystemTime::now() + Duration::from_secs(60);
        let expiry = table.expire_snapshots().older_than(later).retain_last(1).run().await.unwrap();
        assert_eq!((expiry.count("expired_snapshots_count"), table.snapshots().await.unwrap().len()), (6, 1));
        assert_eq!(lake.client.collect_garbage().run().await.unwrap().count("files"), 0);
        let collect = lake.client.collect_garbage().grace(Duration::ZERO);
        let garbage = collect.dry_run().await.unwrap().count("files");
        assert!(garbage >= 4 && collect.run().await.unwrap().count("files") >= garbage, "{garbage}");
        assert_eq!(lines(&table.scan().collect().await.unwrap()), ["12", "10", "2", "1", "0"]);
        assert_eq!(lake.head().await, head);
    });
}
