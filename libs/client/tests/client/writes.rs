//! Appends, overwrites and deletes.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tarn_client::ErrorKind::{Invalid, Refused};
use tarn_client::arrow::array::record_batch;
use tarn_client::{Client, Filter, col};

use crate::filters::{COLUMNS, Case, Row, batch};
use crate::{arrow_schema, assert_fails, ids, lines, scanned, scanned_ids, with_lake};

/// Random writes, with SQL's deletes and compactions among them.
fn follows_the_model(seed: u64, format: u8, mode: &str) {
    with_lake(async |lake| {
        let properties = format!("'format-version' = '{format}', 'write.delete.mode' = '{mode}'");
        let table = lake.table("t", &format!("{COLUMNS} PARTITIONED BY (n) TBLPROPERTIES ({properties})")).await;
        let (random, mut model, mut had_delete_files) = (&mut StdRng::seed_from_u64(seed), Vec::<Row>::new(), false);
        for step in 0..40 {
            let (case, kind) = (Case::random(random, 2), random.random_range(0..10));
            let count = [30, 30, 30, 8, 3, 0, 0, 0, 0, 0][kind];
            let new = Vec::from_iter((0..count).map(|row| Row::random(random, step * 100 + row)));
            let partitions = HashSet::<_>::from_iter(new.iter().map(|row| row.n));
            let gone = model.extract_if(.., |row| match kind {
                0..=2 | 9 => false,
                4 => partitions.contains(&row.n),
                _ => case.matches(row),
            });
            let counts = (new.len() as u64, gone.count() as u64);
            let written = match kind {
                0..=2 => Some(table.append().rows(batch(&new)).commit().await),
                3 => Some(table.overwrite(case.filter).rows(batch(&new)).commit().await),
                4 => Some(table.overwrite_partitions().rows(batch(&new)).commit().await),
                5..=7 => Some(table.delete(case.filter).commit().await),
                8 => lake.sql(&format!("DELETE FROM t WHERE {}", case.sql)).await.pop().and(None),
                _ => table.rewrite_data_files().option("rewrite-all", "true").run().await.map(|_| None).unwrap(),
            };
            let context = format!("step {step} of kind {kind} with {}", case.sql);
            if let Some(written) = written.map(Result::unwrap) {
                assert_eq!((written.rows_added, written.rows_deleted), counts, "{context}");
                assert_eq!(written.hash.is_some(), counts != (0, 0), "{context}");
            }
            model.extend(new);
            let mut expected = Vec::from_iter(model.iter().map(Row::line));
            assert_eq!(lake.sql("SELECT * FROM t ORDER BY id").await, expected, "{context}");
            expected.sort();
            assert_eq!(scanned(table.scan()).await, expected, "{context}");
            let files = table.scan().files().await.unwrap();
            had_delete_files |= files.iter().any(|file| !file.deletes.is_empty());
        }
        assert_eq!(had_delete_files, mode == "merge-on-read");
    });
}

#[test]
fn writes_with_delete_files_follow_the_model() {
    follows_the_model(1, 2, "merge-on-read");
}

#[test]
fn writes_with_deletion_vectors_follow_the_model() {
    follows_the_model(2, 3, "merge-on-read");
}

#[test]
fn writes_that_copy_follow_the_model() {
    follows_the_model(3, 2, "copy-on-write");
}

#[test]
fn writes_that_copy_with_lineage_follow_the_model() {
    follows_the_model(4, 3, "copy-on-write");
}

#[test]
fn an_overwrite_of_all_replaces_the_table_and_one_of_no_partition_does_nothing() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id BIGINT)").await;
        table.append().rows(ids([1, 2])).commit().await.unwrap();
        assert_eq!(table.overwrite(Filter::all()).rows(ids([3])).commit().await.unwrap().rows_deleted, 2);
        assert_eq!(table.overwrite_partitions().commit().await.unwrap().hash, None);
        assert_eq!(lake.ids("t").await, [3]);

        lake.sql("ALTER TABLE t ADD PARTITION FIELD id").await;
        assert_fails(table.overwrite_partitions().rows(ids([3])).commit().await, Refused, "an earlier partitioning");
        table.overwrite(Filter::all()).commit().await.unwrap();
        assert_eq!(lake.ids("t").await, [0; 0]);
        assert_eq!(
            lake.sql("SELECT operation FROM t.snapshots ORDER BY committed_at LIMIT 2").await,
            ["append", "overwrite"]
        );
    });
}

#[test]
fn a_write_beyond_its_memory_gives_several_files_each_in_order() {
    with_lake(async |lake| {
        lake.table("t", "(id BIGINT)").await;
        lake.sql("ALTER TABLE t WRITE ORDERED BY id DESC").await;
        let client = Client::builder(&lake.address).write_memory(600_000).connect().await.unwrap();
        let table = client.catalog("main").load_table("t").await.unwrap();
        let (shuffled, mut write) = (ids((0..50_000).map(|row| row * 7919 % 50_000)), table.append());
        for start in (0..50_000).step_by(1000) {
            write.write(&shuffled.slice(start, 1000)).await.unwrap();
        }
        let folder = format!("{}/data", table.describe().await.unwrap().location.trim_start_matches("file:"));
        assert!(std::fs::read_dir(folder).unwrap().count() >= 3, "full runs must not wait for the commit");
        write.commit().await.unwrap();

        // A scan gives one file after another.
        let files = table.scan().files().await.unwrap();
        assert!((4..=5).contains(&files.len()), "{} files", files.len());
        let mut rows = lines(&table.scan().collect().await.unwrap()).into_iter().map(|id| id.parse::<i64>().unwrap());
        for file in files {
            assert!(rows.by_ref().take(file.rows as usize).is_sorted_by(|a, b| a > b));
        }
        assert_eq!(lake.ids("t").await, Vec::from_iter(0..50_000));
    });
}

#[test]
fn contending_writers_and_sql_all_land_without_retry_loops() {
    for mode in ["merge-on-read", "copy-on-write"] {
        with_lake(async |lake| {
            let table = lake.table("t", &format!("(id BIGINT) TBLPROPERTIES ('write.delete.mode' = '{mode}')")).await;
            table.append().rows(ids(0..40)).commit().await.unwrap();
            // All of them change the one file, and each row is deleted by two.
            let deletes = Vec::from_iter((0..12).map(|n| tokio::spawn(table.delete(col("id").eq(n / 2)).commit())));
            let moves =
                (10..14).map(|id| tokio::spawn(table.overwrite(col("id").eq(id)).rows(ids([id + 100])).commit()));
            let writes = Vec::from_iter(deletes.into_iter().chain(moves));
            lake.sql("DELETE FROM t WHERE id >= 20 AND id < 39").await;
            let mut deleted = 0;
            for write in writes {
                deleted += write.await.unwrap().unwrap().rows_deleted;
            }
            assert_eq!(deleted, 10);
            assert_eq!(lake.ids("t").await, Vec::from_iter((6..10).chain(14..20).chain([39]).chain(110..114)));
        });
    }
}

#[test]
fn overwrites_that_race_leave_the_rows_of_exactly_one() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id BIGINT)").await;
        let write = |n| if n % 2 == 0 { table.overwrite(Filter::all()) } else { table.overwrite_partitions() };
        let writes = Vec::from_iter((0..8).map(|n| tokio::spawn(write(n).rows(ids([n, n + 100])).commit())));
        let mut hashes = Vec::new();
        for write in writes {
            hashes.push(write.await.unwrap().unwrap().hash.unwrap());
        }
        let head = lake.head().await;
        let last = hashes.iter().position(|hash| *hash == head).unwrap() as i64;
        assert_eq!(lake.ids("t").await, [last, last + 100]);
    });
}

#[test]
fn rows_that_were_given_before_the_table_changed_land_under_their_names_or_not_at_all() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id BIGINT, s STRING, unused INT)").await;
        let begin = async |mut write: tarn_client::Write, id: i64| {
            write.write(&record_batch!(("id", Int64, [id]), ("s", Utf8, ["kept"])).unwrap()).await.unwrap();
            write
        };
        let write = begin(table.append(), 1).await;
        lake.sql("CREATE OR REPLACE TABLE t (s STRING, id BIGINT)").await;
        write.commit().await.unwrap();
        assert_eq!(lake.sql("SELECT id, s FROM t").await, ["1 kept"]);

        lake.sql("DELETE FROM t").await;
        let write = begin(table.overwrite_partitions(), 2).await;
        lake.sql("ALTER TABLE t ADD PARTITION FIELD id").await;
        lake.sql("INSERT INTO t VALUES ('old', 2), ('old', 3)").await;
        write.commit().await.unwrap();
        assert_eq!(lake.sql("SELECT id, s FROM t ORDER BY id").await, ["2 kept", "3 old"]);

        let write = begin(table.append(), 5).await;
        table.alter().rename_column("s", "renamed").drop_partition_field("id").commit().await.unwrap();
        write.commit().await.unwrap();
        assert_eq!(lake.sql("SELECT renamed FROM t WHERE id = 5").await, ["kept"]);
        lake.sql("ALTER TABLE t RENAME COLUMN renamed TO s").await;

        let write = begin(table.append(), 4).await;
        lake.sql("CREATE OR REPLACE TABLE t (id BIGINT)").await;
        assert_fails(write.commit().await, Invalid, "the batch has a column s");
        assert_eq!(lake.ids("t").await, [0; 0]);
    });
}

#[test]
fn a_write_whose_files_were_collected_fails_and_leaves_the_table_readable() {
    with_lake(async |lake| {
        lake.table("t", "(id BIGINT) PARTITIONED BY (id)").await;
        let client = Client::builder(&lake.address).write_memory(0).connect().await.unwrap();
        let table = client.catalog("main").load_table("t").await.unwrap();
        let mut write = table.append();
        write.write(&ids([1])).await.unwrap();
        // A file counts as old only once the store's clock has moved on.
        let mut tries = 0..1000;
        while client.collect_garbage().grace(Duration::ZERO).run().await.unwrap().count("files") == 0 {
            tries.next().expect("the file is never collected");
        }
        assert_fails(write.commit().await, tarn_client::ErrorKind::Damaged, "it does not exist");
        assert_eq!(scanned_ids(table.scan()).await, [0; 0]);
    });
}

#[test]
fn every_call_can_run_in_a_task_of_its_own() {
    with_lake(async |lake| {
        let address = lake.address.clone();
        let task = tokio::spawn(async move {
            let client = Client::builder(address).author("loader").connect().await?;
            client.create_branch("dev", "main").await?;
            let transaction = client.catalog("dev").begin().await?;
            let catalog = transaction.catalog();
            catalog.create_namespace("shop").await?;
            let mut write = catalog.create_table("shop.new", &ids([]).schema()).commit().await?.append();
            write.write(&ids([1])).await?;
            write.commit().await?;
            catalog.rename_table("shop.new", "shop.t").await?;
            transaction.commit().await?;
            client.merge("dev", "main").dry_run().await?;
            client.merge("dev", "main").commit().await?;
            let table = client.catalog("main").load_table("shop.t").await?;
            table.rewrite_data_files().run().await?;
            let (rows, files) = (table.scan().stream().await?.next_batch().await?, table.scan().files().await?);
            let counts = (files.len(), table.snapshots().await?.len(), table.describe().await?.schema.fields().len());
            Ok::<_, tarn_client::Error>((rows, counts, client.log("main", 1).await?.remove(0).author))
        });
        assert_eq!(task.await.unwrap().unwrap(), (Some(ids([1])), (1, 1, 1), "loader".to_owned()));
    });
}

#[test]
fn a_warehouse_in_a_folder_that_the_program_cannot_see_is_named() {
    with_lake(async |lake| {
        let location = lake.table("t", "(id BIGINT)").await.describe().await.unwrap().location;
        let warehouse = Path::new(location.trim_start_matches("file:")).ancestors().nth(2).unwrap();
        let table = Client::connect(&lake.address).await.unwrap().catalog("main").load_table("t").await.unwrap();
        // The services go on from their caches, as if the folder were on their machine only.
        std::fs::rename(warehouse, warehouse.with_extension("moved")).unwrap();
        assert_fails(table.append().rows(ids([1])).commit().await, Refused, "is a folder on the server");
        assert!(!warehouse.exists());
    });
}

#[test]
fn rows_that_a_delete_copies_keep_their_row_ids() {
    with_lake(async |lake| {
        let properties = "'format-version' = '3', 'write.delete.mode' = 'copy-on-write'";
        let table = lake.table("t", &format!("(id BIGINT) TBLPROPERTIES ({properties})")).await;
        table.append().rows(ids([10, 11, 12])).commit().await.unwrap();
        table.delete(col("id").eq(11)).commit().await.unwrap();
        let [file] = &table.scan().files().await.unwrap()[..] else { panic!("the one file has one copy") };
        let file = std::fs::File::open(file.location.trim_start_matches("file:")).unwrap();
        let stored = ParquetRecordBatchReader::try_new(file, 10).unwrap().next().unwrap().unwrap();
        assert_eq!(stored.schema().field(1).name(), "_row_id");
        // Each keeps the sequence number of the append too.
        assert_eq!(lines(&[stored]), ["10 0 1", "12 2 1"]);
    });
}
