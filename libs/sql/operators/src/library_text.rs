//! The facts that DataFusion tells only in the words of an error while it runs a plan.
//!
//! Each test makes the real library fail, so it notices when an upgrade changes those words.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

/// Whether a function has refused the user's regular expression. From another replica only the error's text arrives.
pub(crate) fn is_about_a_pattern(cause: &dyn std::error::Error) -> bool {
    let text = cause.to_string();
    text.starts_with("regex parse error") || text.starts_with("Compiled regex exceeds size limit")
}

/// Whether a hash join, which cannot spill, has failed because its one side is too large.
pub fn has_outgrown_hash_join(error: &DataFusionError) -> bool {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(cause) => cause.contains("HashJoin"),
        // The join puts one side into a single batch, whose text columns hold 2 GiB each.
        DataFusionError::ArrowError(cause, _) => matches!(**cause, ArrowError::OffsetOverflowError(_)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use datafusion::execution::runtime_env::RuntimeEnvBuilder;
    use datafusion::prelude::{SessionConfig, SessionContext};
    use tarn_error::ErrorKind;

    use super::*;

    async fn failure(sql: &str) -> DataFusionError {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(1000, 1.0).build_arc().expect("a runtime");
        let context = SessionContext::new_with_config_rt(SessionConfig::new().with_target_partitions(1), runtime);
        async { context.sql(sql).await?.collect().await }.await.expect_err("the query must fail")
    }

    #[tokio::test]
    async fn a_bad_pattern_is_the_users_fault() {
        for call in ["regexp_replace(s, '(', '')", "regexp_replace(s, '(a{1000}){1000}', '')", "s ~ '('"] {
            let error = failure(&format!("SELECT {call} FROM (VALUES ('a'), ('b')) t(s)")).await;
            assert!(matches!(error.find_root(), DataFusionError::External(_)), "{error}");
            assert_eq!(crate::from_datafusion(error, "").kind(), ErrorKind::Invalid, "{call}");
        }
    }

    #[tokio::test]
    async fn a_hash_join_is_told_from_others_that_lack_memory() {
        let join = failure("SELECT a.value FROM range(9000) a JOIN range(9000) b ON a.value = b.value").await;
        assert!(has_outgrown_hash_join(&join), "{join}");
        let sort = failure("SELECT value FROM range(9000) ORDER BY value % 7").await;
        assert!(matches!(sort.find_root(), DataFusionError::ResourcesExhausted(_)), "{sort}");
        assert!(!has_outgrown_hash_join(&sort), "{sort}");
    }
}
