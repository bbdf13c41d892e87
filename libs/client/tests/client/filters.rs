//! Filters, against a naive model of SQL's three truth values and against SQL itself.

use std::time::{Duration, UNIX_EPOCH};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tarn_client::ErrorKind::Invalid;
use tarn_client::arrow::array::{RecordBatch, record_batch};
use tarn_client::{Filter, Literal, col};

use crate::{arrow_schema, assert_fails, scanned_ids, with_lake};

pub(crate) const COLUMNS: &str = "(id BIGINT NOT NULL, n INT, s STRING)";
const WORDS: [&str; 5] = ["", "a", "ab", "b", "雪"];

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) id: i64,
    pub(crate) n: Option<i32>,
    s: Option<&'static str>,
}

impl Row {
    pub(crate) fn random(random: &mut StdRng, id: i64) -> Self {
        let n = random.random_bool(0.8).then(|| random.random_range(-2..4));
        Self { id, n, s: random.random_bool(0.8).then(|| *WORDS.choose(random).unwrap()) }
    }

    pub(crate) fn line(&self) -> String {
        format!("{} {} {}", self.id, self.n.map_or("NULL".to_owned(), |n| n.to_string()), self.s.unwrap_or("NULL"))
    }
}

pub(crate) fn batch(rows: &[Row]) -> RecordBatch {
    let (id, n) = rows.iter().map(|row| (row.id, row.n)).collect::<(Vec<_>, Vec<_>)>();
    let s = Vec::from_iter(rows.iter().map(|row| row.s));
    record_batch!(("id", Int64, id), ("n", Int32, n), ("s", Utf8, s)).unwrap()
}

type Truth = Box<dyn Fn(&Row) -> Option<bool>>;

/// One condition in three forms.
pub(crate) struct Case {
    pub(crate) filter: Filter,
    pub(crate) sql: String,
    truth: Truth,
}

impl Case {
    pub(crate) fn matches(&self, row: &Row) -> bool {
        (self.truth)(row) == Some(true)
    }

    pub(crate) fn random(random: &mut StdRng, depth: u32) -> Self {
        if depth == 0 || random.random_bool(0.2) {
            return Self::leaf(random);
        }
        let (a, b) = (Self::random(random, depth - 1), Self::random(random, depth - 1));
        // One value decides alone: false for AND, and true for OR.
        let join = |a: Truth, b: Truth, decisive: bool| -> Truth {
            Box::new(
                move |row| if [a(row), b(row)].contains(&Some(decisive)) { Some(decisive) } else { a(row).and(b(row)) },
            )
        };
        match random.random_range(0..3) {
            0 => Self::new(!a.filter, format!("NOT ({})", a.sql), move |row| (a.truth)(row).map(|value| !value)),
            1 => {
                Self::new(a.filter.and(b.filter), format!("({}) AND ({})", a.sql, b.sql), join(a.truth, b.truth, false))
            }
            _ => Self::new(a.filter.or(b.filter), format!("({}) OR ({})", a.sql, b.sql), join(a.truth, b.truth, true)),
        }
    }

    fn leaf(random: &mut StdRng) -> Self {
        let (x, y, word) = (random.random_range(-3..5), random.random_range(-3..5), *WORDS.choose(random).unwrap());
        match random.random_range(0..13) {
            0 => Self::new(col("n").eq(x), format!("n = {x}"), move |row| Some(row.n? == x)),
            1 => Self::new(col("n").ne(x), format!("n <> {x}"), move |row| Some(row.n? != x)),
            2 => Self::new(col("n").lt(x), format!("n < {x}"), move |row| Some(row.n? < x)),
            3 => Self::new(col("n").le(x), format!("n <= {x}"), move |row| Some(row.n? <= x)),
            4 => Self::new(col("n").gt(x), format!("n > {x}"), move |row| Some(row.n? > x)),
            5 => Self::new(col("n").ge(x), format!("n >= {x}"), move |row| Some(row.n? >= x)),
            6 => {
                Self::new(col("n").is_in([x, y]), format!("n IN ({x}, {y})"), move |row| Some([x, y].contains(&row.n?)))
            }
            7 => Self::new(col("n").is_null(), "n IS NULL".to_owned(), |row| Some(row.n.is_none())),
            8 => Self::new(col("s").is_not_null(), "s IS NOT NULL".to_owned(), |row| Some(row.s.is_some())),
            9 => Self::new(col("s").eq(word), format!("s = '{word}'"), move |row| Some(row.s? == word)),
            10 => Self::new(col("s").lt(word), format!("s < '{word}'"), move |row| Some(row.s? < word)),
            11 => Self::new(col("n").is_in([0; 0]), "false".to_owned(), |_| Some(false)),
            _ => Self::new(col("s").starts_with(word), format!("starts_with(s, '{word}')"), move |row| {
                Some(row.s?.starts_with(word))
            }),
        }
    }

    fn new(filter: Filter, sql: String, truth: impl Fn(&Row) -> Option<bool> + 'static) -> Self {
        Self { filter, sql, truth: Box::new(truth) }
    }
}

#[test]
fn random_filters_give_the_rows_of_the_model_and_of_sql() {
    with_lake(async |lake| {
        let random = &mut StdRng::seed_from_u64(1);
        let table = lake.table("t", &format!("{COLUMNS} PARTITIONED BY (truncate(2, n))")).await;
        let rows = Vec::from_iter((0..60).map(|id| Row::random(random, id)));
        for some in rows.chunks(12) {
            table.append().rows(batch(some)).commit().await.unwrap();
        }
        let (all_files, mut pruned) = (table.scan().files().await.unwrap().len(), 0);
        for round in 0..200 {
            let case = Case::random(random, 3);
            let expected = Vec::from_iter(rows.iter().filter(|row| case.matches(row)).map(|row| row.id));
            let scan = table.scan().filter(case.filter);
            pruned += usize::from(scan.files().await.unwrap().len() < all_files);
            assert_eq!(scanned_ids(scan).await, expected, "{}", case.sql);
            if round < 40 {
                assert_eq!(lake.ids(&format!("t WHERE {}", case.sql)).await, expected, "{}", case.sql);
            }
        }
        assert!(pruned > 50, "only {pruned} filters ruled a file out");
    });
}

const TYPED: &str = "(id INT, b BOOLEAN, n INT, big BIGINT, f FLOAT, x DOUBLE, d DECIMAL(5, 2), day DATE, at TIMESTAMP,
                      wall TIMESTAMP_NTZ, s STRING, u UUID, bytes BINARY, l ARRAY<INT>)";

#[test]
fn literals_of_each_type_match_what_sql_wrote() {
    with_lake(async |lake| {
        let table = lake.table("t", TYPED).await;
        lake.sql(
            "INSERT INTO t VALUES (1, true, 7, 9007199254740993, 0.1, '-0.0', 12.50, '1969-12-31', '2026-03-01 12:00:00.5',
               '2026-03-01 12:00:00', 'a', 'f0000000-0000-0000-0000-00000000000a', X'00ff', NULL)",
        )
        .await;
        lake.sql(
            "INSERT INTO t VALUES (2, false, 8, 9007199254740992, 0.5, 'NaN', -0.01, '1970-01-01', '2026-03-01 12:00:00',
               '2026-03-01 13:00:00', 'b', '10000000-0000-0000-0000-00000000000a', X'01', NULL)",
        )
        .await;
        let only_first = [
            col("b").eq(true),
            col("n").eq(7.0),
            col("n").lt(Literal::decimal(800, 2)),
            col("big").gt(9_007_199_254_740_992u64),
            col("f").eq(0.1f32),
            col("x").eq(0),
            col("x").is_in([0.0, 5.0]),
            col("x").le(-0.0),
            !col("x").is_nan(),
            col("d").eq("12.5"),
            col("d").gt("-.01"),
            col("d").ge(0),
            col("day").eq("1969-12-31"),
            col("day").lt(Literal::days(0)),
            col("at").eq("2026-03-01T13:00:00.5+01:00"),
            col("at").gt(UNIX_EPOCH + Duration::from_secs(1_772_366_400)),
            col("wall").eq("2026-03-01 12:00:00"),
            col("wall").le(Literal::micros(1_772_366_400_000_000)),
            col("u").eq("F0000000-0000-0000-0000-00000000000A"),
            col("u").gt("20000000-0000-0000-0000-000000000000"),
            col("bytes").is_in([vec![0, 255], vec![2]]),
        ];
        for filter in only_first {
            assert_eq!(scanned_ids(table.scan().filter(filter.clone())).await, [1], "{filter:?}");
            assert_eq!(scanned_ids(table.scan().filter(!filter.clone())).await, [2], "not {filter:?}");
        }
        for (filter, sql) in
            [(col("x").lt(0), "x < 0.0"), (col("x").ge(0), "x >= 0.0"), (col("x").gt(1e300), "x > 1e300")]
        {
            assert_eq!(
                scanned_ids(table.scan().filter(filter)).await,
                lake.ids(&format!("t WHERE {sql}")).await,
                "{sql}"
            );
        }
    });
}

#[test]
fn a_literal_that_would_be_rounded_is_refused_even_on_an_empty_table() {
    with_lake(async |lake| {
        let table = lake.table("t", TYPED).await;
        let cases: [(_, Literal); 18] = [
            ("n", 1.5.into()),
            ("n", 5_000_000_000i64.into()),
            ("n", "1".into()),
            ("big", u64::MAX.into()),
            ("f", 0.1f64.into()),
            ("f", 16_777_217.into()),
            ("x", 9_007_199_254_740_993i64.into()),
            ("x", f64::NAN.into()),
            ("d", "0.005".into()),
            ("d", 1000.into()),
            ("d", ".-5".into()),
            ("day", "2026-03-01T12:00:00".into()),
            ("at", "2026-03-01T12:00:00".into()),
            ("at", "2026-03-01T12:00:00.0000001Z".into()),
            ("at", "2026-03-01T12:00:00.0000000001Z".into()),
            ("wall", UNIX_EPOCH.into()),
            ("s", 1.into()),
            ("l", 1.into()),
        ];
        for (name, literal) in cases {
            let words = format!("has no value that is exactly {literal}");
            assert_fails(table.scan().filter(col(name).lt(literal.clone())).collect().await, Invalid, &words);
            assert_fails(table.delete(col(name).eq(literal)).commit().await, Invalid, &format!("the column {name} is"));
        }
        assert_fails(table.scan().filter(col("m").is_in([0; 0])).files().await, Invalid, "there is no column m");
        assert_fails(table.scan().select(["n.m"]).collect().await, Invalid, "there is no column n.m");
        assert_fails(table.scan().filter(col("n").is_nan()).collect().await, Invalid, "has no NaN");
        assert_fails(table.scan().filter(col("u").starts_with("f")).collect().await, Invalid, "only a string");
        let deep = (0..200).fold(Filter::all(), |inner, n| !inner.or(col("n").eq(n)));
        assert_fails(table.scan().filter(deep).collect().await, Invalid, "levels deep");
    });
}

#[test]
fn a_scan_lists_only_the_files_that_may_match_with_their_sizes_on_disk() {
    with_lake(async |lake| {
        let table = lake.table("t", "(id INT, at TIMESTAMP) PARTITIONED BY (days(at))").await;
        lake.sql(
            "INSERT INTO t VALUES (1, '2026-03-01 09:00:00'), (2, '2026-03-02 09:00:00'), (3, '2026-03-02 10:00:00')",
        )
        .await;
        lake.sql("DELETE FROM t WHERE id = 3").await;
        let scan = table.scan().filter(col("at").ge("2026-03-02T00:00:00Z"));
        let [file] = &scan.files().await.unwrap()[..] else { panic!("one file is of that day") };
        let size = |location: &str| std::fs::metadata(location.trim_start_matches("file:")).unwrap().len();
        assert_eq!((file.rows, file.size_bytes), (2, size(&file.location)));
        assert_eq!(file.partition, [("at_day".to_owned(), Some("2026-03-02".to_owned()))]);
        let [deletes] = &file.deletes[..] else { panic!("it has one delete file") };
        assert_eq!((deletes.rows, deletes.size_bytes), (1, size(&deletes.location)));

        let counted = table.scan().select([""; 0]).collect().await.unwrap();
        assert_eq!(counted.iter().map(RecordBatch::num_rows).sum::<usize>(), 2);
        std::fs::remove_file(file.location.trim_start_matches("file:")).unwrap();
        assert_fails(scan.collect().await, tarn_client::ErrorKind::Damaged, &file.location);
    });
}
