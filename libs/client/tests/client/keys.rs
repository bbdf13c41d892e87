//! Idempotency keys.

use tarn_client::ErrorKind::{Invalid, Refused};
use tarn_client::{Client, Filter, Revision, col};

use crate::{assert_fails, ids, with_lake};

#[test]
fn a_key_holds_for_a_new_client_and_across_other_commits_and_a_rename() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id BIGINT)").await;
        assert_eq!(table.find_commit("batch 1").await.unwrap(), None);
        let write = table.append().rows(ids([1])).idempotency_key("batch 1").message("One").property("offset", "1");
        let first = write.commit().await.unwrap();
        assert_eq!((first.rows_added, first.replayed), (1, false));
        let [commit] = &lake.client.log("main", 1).await.unwrap()[..] else { panic!("the limit is one") };
        assert_eq!(
            (Some(&commit.hash), &*commit.message, &*commit.properties["offset"]),
            (first.hash.as_ref(), "One", "1")
        );
        lake.sql("INSERT INTO t VALUES (2)").await;
        table.rewrite_data_files().option("rewrite-all", "true").run().await.unwrap();
        lake.sql("ALTER TABLE t RENAME TO u").await;

        let table = Client::connect(&lake.address).await.unwrap().catalog("main").load_table("u").await.unwrap();
        let again = table.append().rows(ids([1])).idempotency_key("batch 1").commit().await.unwrap();
        assert_eq!((&again.hash, again.rows_added, again.replayed), (&first.hash, 0, true));
        assert_eq!(table.find_commit("batch 1").await.unwrap(), first.hash);
        assert_eq!(lake.ids("u").await, [1, 2]);

        lake.client.create_branch("later", "main").await.unwrap();
        lake.client.create_branch("earlier", Revision::at_commit("main", &commit.parents[0])).await.unwrap();
        for (branch, name, replayed) in [("later", "u", true), ("earlier", "t", false)] {
            let write = lake.on(branch, name).await.append().rows(ids([1])).idempotency_key("batch 1");
            assert_eq!(write.commit().await.unwrap().replayed, replayed, "{branch}");
        }
    });
}

#[test]
fn writers_that_race_with_the_same_keys_land_each_once() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id BIGINT)").await;
        let write = |id: i64| tokio::spawn(table.append().rows(ids([id])).idempotency_key(id.to_string()).commit());
        let mut landed = Vec::new();
        for (id, write) in Vec::from_iter((0..24).map(|n| (n % 6, write(n % 6)))) {
            let written = write.await.unwrap().unwrap();
            assert_eq!(written.hash, table.find_commit(&id.to_string()).await.unwrap());
            landed.extend((!written.replayed).then_some(id));
        }
        landed.sort_unstable();
        assert_eq!((landed, lake.ids("t").await), (Vec::from_iter(0..6), Vec::from_iter(0..6)));
    });
}

#[test]
fn each_table_has_keys_of_its_own() {
    with_lake(async |lake| {
        for name in ["t", "u", "t"] {
            lake.sql(&format!("DROP TABLE IF EXISTS {name}")).await;
            let table = lake.table(name, "(id BIGINT)").await;
            table.append().rows(ids([1])).idempotency_key("k".repeat(200)).commit().await.unwrap();
            assert_eq!(lake.ids(name).await, [1]);
            for key in [String::new(), "k".repeat(201)] {
                assert_fails(table.append().idempotency_key(key).commit().await, Invalid, "1 to 200 bytes");
            }
        }
    });
}

#[test]
fn a_keyed_change_that_found_no_row_spares_later_rows_when_it_is_repeated() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id BIGINT)").await;
        lake.client.create_branch("dev", "main").await.unwrap();
        let changes = async || {
            let transaction = lake.client.catalog("main").begin().await.unwrap().idempotency_key("c");
            transaction.catalog().load_table("t").await.unwrap().delete(Filter::all()).commit().await.unwrap();
            [
                table.delete(col("id").eq(1)).idempotency_key("a").commit().await.unwrap().replayed,
                table.overwrite(Filter::all()).idempotency_key("b").commit().await.unwrap().replayed,
                transaction.commit().await.unwrap().replayed,
            ]
        };
        assert_eq!(changes().await, [false; 3]);
        lake.sql("INSERT INTO t VALUES (1)").await;
        assert_eq!(changes().await, [true; 3]);

        lake.sql("INSERT INTO `t@dev` VALUES (2)").await;
        lake.client.merge("dev", "main").commit().await.unwrap();
        assert_eq!(lake.ids("t").await, [1, 2]);
    });
}

#[test]
fn a_transaction_with_a_key_lands_once() {
    with_lake(async |lake| {
        lake.table("t", "(id BIGINT)").await;
        let mut outcomes = Vec::new();
        for _ in 0..2 {
            let transaction = lake.client.catalog("main").begin().await.unwrap();
            let table = transaction.catalog().load_table("t").await.unwrap();
            let keyed = table.append().rows(ids([9])).idempotency_key("inner");
            assert_fails(keyed.commit().await, Refused, "give the idempotency key to the transaction");
            table.append().rows(ids([1])).commit().await.unwrap();
            let committed = transaction.idempotency_key("once").commit().await.unwrap();
            outcomes.push((committed.hash, committed.replayed));
        }
        assert_eq!(outcomes, [(lake.head().await, false), (lake.head().await, true)]);
        assert_eq!(lake.ids("t").await, [1]);
    });
}
