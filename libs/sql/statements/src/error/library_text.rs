//! The facts that DataFusion's planner tells only in the words of an error.
//!
//! `unknown_names.slt` has a case for each, which fails when an upgrade changes those words.

/// The function that the statement calls, if the planner says that there is none of that name.
pub(super) fn unknown_function(message: &str) -> Option<&str> {
    Some(message.strip_prefix("Invalid function '")?.split_once("'.\nDid you mean")?.0)
}

/// Plainer words for an everyday mistake, which DataFusion reports with its internals or as a bug of its own.
pub(super) fn plainer(message: &str) -> Option<String> {
    [wrong_arguments, ungrouped_column, correlated_value].iter().find_map(|reword| reword(message))
}

fn wrong_arguments(message: &str) -> Option<String> {
    let (cause, rest) = message.split_once("No function matches the given name and argument types '")?;
    let (call, rest) = rest.split_once("'. ")?;
    let forms = Vec::from_iter(rest.split_once("Candidate functions:")?.1.trim().lines().map(str::trim));
    cause.starts_with("Internal error").then(|| format!("there is no {call}; cast to suit {}", forms.join(" or ")))
}

fn ungrouped_column(message: &str) -> Option<String> {
    let (rule, rest) = message.split_once(": While expanding wildcard, column \"")?;
    let (column, _) = rest.split_once("\" must appear in the GROUP BY clause")?;
    Some(format!("{rule}, and {column} is in neither"))
}

fn correlated_value(message: &str) -> Option<String> {
    message.starts_with("Physical plan does not support logical expression ScalarSubquery").then(|| {
        "a subquery that gives a value may use the outer query only to equate it with columns in its WHERE clause; \
         write a join"
            .to_owned()
    })
}
