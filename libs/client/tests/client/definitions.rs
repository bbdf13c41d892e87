//! Namespaces, new tables and changes to their definitions.

use tarn_client::ErrorKind::{AlreadyExists, Invalid, NotFound, Refused};
use tarn_client::arrow::array::record_batch;
use tarn_client::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use tarn_client::{Client, Name, SortKey, Term, Transform};

use crate::{arrow_schema, assert_fails, ids, scanned, with_lake};

fn id_schema() -> Schema {
    Schema::new(vec![Field::new("id", DataType::Int64, true)])
}

#[test]
fn a_new_table_is_the_one_that_the_same_sql_makes() {
    with_lake(async |lake| {
        let schema = Schema::new(vec![
            Field::new("id", DataType::Int64, false),
            Field::new("at", DataType::Timestamp(TimeUnit::Millisecond, Some("Europe/Oslo".into())), true),
            Field::new_struct("p", vec![Field::new("a.b", DataType::LargeUtf8, false)], true),
        ]);
        let partitioning = [Transform::Day.of("at"), Transform::Bucket(4).of("id")];
        let order = [SortKey::descending("p.`a.b`").with_nulls_first(true), SortKey::ascending("id")];
        let create = lake.client.catalog("main").create_table("Own", &schema).property("owner", "me");
        let create = create.partition_by(partitioning[0].clone()).partition_by(partitioning[1].clone());
        let own = create.sort_by(order.clone()).commit().await.unwrap();
        assert_eq!(own.name(), Name::from("default.Own"));

        let definition = "(id BIGINT NOT NULL, at TIMESTAMP, p STRUCT<`a.b`: STRING NOT NULL>)
                          PARTITIONED BY (days(at), bucket(4, id)) TBLPROPERTIES ('owner' = 'me')";
        let other = lake.table("other", definition).await;
        lake.sql("ALTER TABLE other WRITE ORDERED BY p.`a.b` DESC NULLS FIRST, id").await;
        assert_eq!(lake.sql("DESCRIBE own").await, lake.sql("DESCRIBE other").await);
        for info in [own.describe().await.unwrap(), other.describe().await.unwrap()] {
            assert_eq!((&info.partitioning[..], &info.sort_order[..]), (&partitioning[..], &order[..]));
            assert_eq!(
                (info.format_version, info.properties["owner"].as_str(), info.current_snapshot),
                (2, "me", None)
            );
            assert!(info.metadata_location.starts_with(&info.location));
        }
    });
}

#[test]
fn namespaces_and_tables_are_listed_renamed_and_dropped() {
    with_lake(async |lake| {
        let main = lake.client.catalog("main");
        main.create_namespace("shop").await.unwrap();
        main.create_namespace(["shop", "v1.0"]).await.unwrap();
        let table = main.create_table("SHOP.`v1.0`.t", &id_schema()).commit().await.unwrap();
        table.append().rows(ids([1])).commit().await.unwrap();
        lake.sql("CREATE VIEW shop.v AS SELECT 1 AS id").await;
        assert_eq!(main.namespaces().await.unwrap(), ["default", "shop"].map(Name::from));
        assert_eq!(main.namespaces_in("shop").await.unwrap(), [Name::from(["shop", "v1.0"])]);
        assert_eq!(main.tables("shop.`v1.0`").await.unwrap(), [Name::from(["shop", "v1.0", "t"])]);
        assert_fails(main.drop_namespace("shop.`v1.0`").await, Refused, "is not empty");

        main.rename_table(table.name(), "shop.u").await.unwrap();
        main.drop_namespace("shop.`v1.0`").await.unwrap();
        assert_eq!(main.tables("shop").await.unwrap(), [Name::from("shop.u")]);
        assert_eq!(lake.ids("shop.u").await, [1]);
        main.drop_table("shop.u").await.unwrap();
        assert_fails(main.load_table("shop.u").await, NotFound, "there is no table shop.u on main");
        assert_fails(main.load_table("shop.v").await, Invalid, "shop.v is a view");
        assert_fails(main.tables("nowhere").await, NotFound, "there is no namespace nowhere");
    });
}

#[test]
fn a_definition_that_makes_no_sense_is_refused() {
    with_lake(async |lake| {
        let main = lake.client.catalog("main");
        let table = lake.table("taken", "(id BIGINT) PARTITIONED BY (id)").await;
        let (head, create) = (lake.head().await, |name: &str| main.create_table(name, &id_schema()));
        assert_fails(create("TAKEN").commit().await, AlreadyExists, "default.taken already exists");
        assert_fails(create("nowhere.t").commit().await, NotFound, "no namespace nowhere");
        assert_fails(create("default..t").commit().await, Invalid, "not a valid name");
        assert_fails(create("t").partition_by("day").commit().await, Invalid, "there is no column day");
        assert_fails(
            create("t").partition_by(Transform::Day.of("id")).commit().await,
            Invalid,
            "cannot partition by day",
        );
        assert_fails(create("t").partition_by(Transform::Unknown.of("id")).commit().await, Invalid, "is unknown");
        assert_fails(create("t").sort_by([SortKey::ascending("n")]).commit().await, Invalid, "there is no column n");
        assert_fails(create("t").property("write.delete.mode", "fast").commit().await, Invalid, "write.delete.mode");
        assert_fails(main.create_table("t", &Schema::empty()).commit().await, Invalid, "at least one column");
        let spans = Schema::new(vec![Field::new("span", DataType::Duration(TimeUnit::Second), true)]);
        assert_fails(main.create_table("t", &spans).commit().await, Invalid, "the column span");

        let fine = || table.alter().set_property("a", "b");
        assert_fails(fine().add_column(Field::new("n", DataType::Int32, false)).commit().await, Invalid, "NOT NULL");
        assert_fails(fine().add_column(spans.field(0).clone()).commit().await, Invalid, "the column span");
        assert_fails(
            fine().widen_column("id", DataType::Int32).commit().await,
            Invalid,
            "cannot change from long to int",
        );
        assert_fails(fine().rename_column("n", "m").commit().await, Invalid, "there is no column n");
        assert_eq!(lake.head().await, head);
        assert_fails(Client::connect("ftp://127.0.0.1:1").await, Invalid, "ftp is not supported");
    });
}

#[test]
fn alterations_build_on_one_another_and_land_as_one_commit() {
    with_lake(async |lake| {
        let columns = "(id INT NOT NULL, old STRING, gone INT, must INT NOT NULL, p STRUCT<x: INT>)";
        let table = lake.table("t", &format!("{columns} PARTITIONED BY (gone) TBLPROPERTIES ('stale' = '1')")).await;
        lake.sql("INSERT INTO t VALUES (1, 'a', 5, 6, named_struct('x', 7))").await;
        let before = lake.head().await;
        let alter = (table.alter())
            .add_column(Field::new("region", DataType::Utf8, true))
            .add_field("p", Field::new("y", DataType::Float64, true))
            .add_partition_field("region")
            .drop_partition_field("gone")
            .drop_column("gone")
            .rename_column("old", "new")
            .sort_by([SortKey::descending("new")])
            .widen_column("id", DataType::Int64)
            .make_nullable("must")
            .move_column("region", Some("id"))
            .identify_by(["id"])
            .set_property("fresh", "2")
            .remove_property("stale");
        alter.commit().await.unwrap();
        assert_eq!(lake.client.log("main", 1).await.unwrap()[0].parents, [before]);

        let rows = record_batch!(("id", Int64, [5_000_000_000]), ("region", Utf8, ["north"]), ("new", Utf8, ["b"]));
        table.append().rows(rows.unwrap()).commit().await.unwrap();
        let expected = ["1 NULL a 6 {x: 7, y: NULL}", "5000000000 north b NULL NULL"];
        assert_eq!(lake.sql("SELECT * FROM t ORDER BY id").await, expected);
        assert_eq!(scanned(table.scan()).await, expected);
        let info = table.describe().await.unwrap();
        assert_eq!(
            (info.partitioning, info.sort_order),
            (vec![Term::from("region")], vec![SortKey::descending("new")])
        );
        assert_eq!(info.identifier_columns, [Name::from("id")]);
        assert_eq!((info.properties.get("fresh").map(String::as_str), info.properties.get("stale")), (Some("2"), None));
    });
}

#[test]
fn columns_that_are_added_at_once_all_land() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id INT)").await;
        let names = ["a", "b", "c", "d", "e", "f"];
        let adds =
            names.map(|name| tokio::spawn(table.alter().add_column(Field::new(name, DataType::Int32, true)).commit()));
        for add in adds {
            add.await.unwrap().unwrap();
        }
        lake.sql("INSERT INTO t (a, b, c, d, e, f) VALUES (1, 2, 3, 4, 5, 6)").await;
        assert_eq!(scanned(table.scan().select(names)).await, ["1 2 3 4 5 6"]);
    });
}

#[test]
fn a_handle_never_reaches_another_table_of_its_name() {
    with_lake(async |lake| {
        let first = lake.table("t", "(id BIGINT)").await;
        let mut begun = first.append();
        begun.write(&ids([1])).await.unwrap();
        lake.sql("DROP TABLE t").await;
        lake.table("t", "(id BIGINT)").await;
        assert_fails(begun.commit().await, NotFound, "is now another table");
        assert_fails(first.scan().collect().await, NotFound, "is now another table");
        assert_fails(first.rewrite_manifests().run().await, NotFound, "is now another table");
        assert_eq!(lake.ids("t").await, [0; 0]);
    });
}
