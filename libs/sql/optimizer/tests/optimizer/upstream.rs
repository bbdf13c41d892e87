//! The faults of DataFusion's operators and functions that Tarn works around.
//!
//! Each test runs one query on Tarn and on DataFusion alone. It fails once an upgrade has made DataFusion's answer right, and
//! its comment says what can then be deleted.

use datafusion::prelude::{SessionConfig, SessionContext};

use crate::{assert_answers, lines};

async fn assert_only_tarn_gives(sql: &str, right: &str) {
    assert_answers(&[(sql, right)]).await;
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let frame = context.sql(sql).await.expect("DataFusion must understand the query");
    match frame.collect().await {
        Ok(batches) => {
            assert!(right.starts_with("error") || lines(&batches).join("; ") != right, "DataFusion has been fixed")
        }
        Err(error) => assert!(!right.starts_with("error"), "DataFusion has been fixed: {error}"),
    }
}

/// `ForgetExec`, if no other claim about an order is false. apache/datafusion#14813 brought this one.
#[tokio::test]
async fn a_running_maximum_is_taken_to_be_sorted() {
    let sql = "SELECT m FROM (SELECT max(x) OVER (ORDER BY n) m FROM (VALUES (1, NULL), (2, 5)) t(n, x)) ORDER BY m NULLS LAST";
    assert_only_tarn_gives(sql, "5; NULL").await;
}

/// `aggregates::collected`. apache/datafusion#2406.
#[tokio::test]
async fn an_aggregate_ignores_distinct() {
    let sql = "SELECT regr_count(DISTINCT x, x) + 0, count(*) FROM (VALUES (1), (1), (2)) t(x)";
    assert_only_tarn_gives(sql, "2 3").await;
}

/// `aggregates::without_shortcuts` for `min` and `max`. apache/datafusion#24432.
#[tokio::test]
async fn a_grouped_maximum_loses_nan() {
    let sql = "SELECT max(CAST(x AS DOUBLE)) FROM (VALUES (1, 'NaN'), (1, '1')) t(k, x) GROUP BY k";
    assert_only_tarn_gives(sql, "NaN").await;
}

/// `aggregates::without_shortcuts` for windows. apache/datafusion#23872 is the same fault in `min`.
#[tokio::test]
async fn a_sliding_window_does_not_bring_null_back() {
    let sql = "SELECT bit_xor(x) OVER (ORDER BY n ROWS 1 PRECEDING) FROM (VALUES (1, 9), (2, NULL), (3, NULL)) t(n, x) ORDER BY n";
    assert_only_tarn_gives(sql, "9; 9; NULL").await;
}

/// The kernels of `integers`. apache/datafusion#17539.
#[tokio::test]
async fn integers_wrap_around() {
    let error = "error: Arithmetic overflow: Overflow happened on: 9223372036854775807 + 1";
    assert_only_tarn_gives("SELECT x + 1 FROM (VALUES (9223372036854775807)) t(x)", error).await;
}

/// `floats::ONE_NAN`. apache/datafusion#17557.
#[tokio::test]
async fn a_nan_with_a_sign_is_below_all_numbers() {
    assert_only_tarn_gives("SELECT -x > 0 FROM (VALUES (CAST('NaN' AS DOUBLE))) t(x)", "true").await;
}

/// `floats::ONE_ZERO`. No issue is known.
#[tokio::test]
async fn a_sort_tells_the_two_zeros_apart() {
    let sql = "SELECT n FROM (VALUES (1, '0'), (2, '-0')) t(n, x) ORDER BY CAST(x AS DOUBLE), n";
    assert_only_tarn_gives(sql, "1; 2").await;
}

/// `nested::FIELD`. apache/datafusion#25120.
#[tokio::test]
async fn a_null_struct_has_fields() {
    let sql =
        "SELECT s['x'] FROM (SELECT nullif(p, p) s FROM (VALUES (named_struct('x', 1)), (named_struct('x', 2))) t(p))";
    assert_only_tarn_gives(sql, "NULL; NULL").await;
}

/// The binder's case for `regr_r2`. No issue is known.
#[tokio::test]
async fn a_perfect_fit_of_a_constant_is_null() {
    assert_only_tarn_gives("SELECT regr_r2(5, x) FROM (VALUES (1), (2)) t(x)", "1.0").await;
}

/// The binder's case for an offset of 0. No issue is known.
#[tokio::test]
async fn a_lag_of_no_rows_skips_nulls() {
    let sql = "SELECT lag(x, 0, -1) IGNORE NULLS OVER (ORDER BY n) FROM (VALUES (1, NULL), (2, 5)) t(n, x) ORDER BY n";
    assert_only_tarn_gives(sql, "NULL; 5").await;
}

/// `RecursionExec`. apache/datafusion#18956 tells of the limit. Tarn needs the second read only for subqueries.
#[tokio::test]
async fn a_recursion_can_read_its_last_rows_only_once() {
    let sql = "WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT x.n FROM r x, r y) SELECT * FROM r";
    let error = SessionContext::new().sql(sql).await.unwrap().collect().await.expect_err("DataFusion has been fixed");
    assert!(error.to_string().contains("Multiple recursive references"), "{error}");
}
