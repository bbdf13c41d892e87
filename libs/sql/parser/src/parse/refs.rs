//! Parses the statements about branches, tags and transactions.

use std::time::Duration;

use sqlparser::tokenizer::Token;
use tarn_error::Result;

use super::Cursor;
use crate::error::syntax;
use crate::{
    At, Merge, MergeBehavior, MergeClauses, Name, OnConflict, RefKind, RefStatement, Resolution, Revision, Statement,
    TransactionStep,
};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    let mut catalog = None;
    let statement = if let Some(kind) = kind_after(cursor, "CREATE") {
        let (if_not_exists, name) = (cursor.eat("IF NOT EXISTS"), ref_name(cursor)?);
        catalog = in_catalog(cursor)?;
        let from = Revision::new(name_after(cursor, "FROM")?, at(cursor)?);
        let lifetime = cursor.eat("RETAIN").then(|| lifetime(cursor)).transpose()?;
        RefStatement::Create { kind, name, if_not_exists, from, lifetime }
    } else if let Some(kind) = kind_after(cursor, "DROP") {
        RefStatement::Drop { kind, if_exists: cursor.eat("IF EXISTS"), name: ref_name(cursor)? }
    } else if let Some(kind) = use_kind(cursor) {
        RefStatement::Use { kind, target: revision(cursor)? }
    } else if cursor.eat("LIST REFERENCES") {
        RefStatement::List
    } else if cursor.eat("SHOW REFERENCE") {
        RefStatement::Show { name: name_unless(cursor, &["IN"])? }
    } else if cursor.eat("SHOW LOG") {
        let (of, mut table) = (revision_on(cursor)?, for_table(cursor)?);
        let limit = cursor.eat("LIMIT").then(|| cursor.number()).transpose()?;
        if table.is_none() {
            table = for_table(cursor)?;
        }
        RefStatement::Log { of, table, limit }
    } else if cursor.eat("SHOW CHECKS") {
        RefStatement::ShowChecks { of: revision_on(cursor)? }
    } else if cursor.eat("RUN CHECKS") {
        RefStatement::RunChecks { of: revision_on(cursor)? }
    } else if let Some(kind) = kind_after(cursor, "ASSIGN") {
        let name = name_unless(cursor, &["TO", "AT", "IN"])?;
        RefStatement::Assign { kind, name, to: Revision::new(name_after(cursor, "TO")?, at(cursor)?) }
    } else if cursor.sees("MERGE BRANCH") || cursor.sees("MERGE DRY") {
        RefStatement::Merge(merge(cursor)?)
    } else if cursor.eat("SHOW DIFF") {
        let from = revision(cursor)?;
        cursor.expect("TO")?;
        RefStatement::Diff { from, to: revision(cursor)? }
    } else if cursor.sees("REVERT") || cursor.sees("CHERRY") {
        let undo = cursor.eat("REVERT");
        cursor.expect(if undo { "COMMIT" } else { "CHERRY PICK COMMIT" })?;
        let (commit, terms) = (cursor.text("a commit hash")?, terms(cursor)?);
        if !terms.skipped_checks.is_empty() {
            return Err(syntax("only a merge runs checks, so only a merge takes SKIP CHECK"));
        }
        RefStatement::Replay { commit, undo, terms }
    } else if cursor.eat("RESTORE") {
        cursor.expect("TABLE")?;
        let table = cursor.name()?;
        cursor.expect("TO")?;
        RefStatement::Restore { table, to: revision(cursor)? }
    } else {
        return Ok(None);
    };
    if catalog.is_none() {
        catalog = in_catalog(cursor)?;
    }
    Ok(Some(Statement::Ref { statement, catalog }))
}

pub(super) fn transaction(cursor: &mut Cursor) -> Result<Option<Statement>> {
    use TransactionStep::{Begin, Commit, Rollback};
    let known = [("BEGIN", Begin), ("START TRANSACTION", Begin), ("COMMIT", Commit), ("ROLLBACK", Rollback)];
    let Some((_, step)) = known.into_iter().find(|(words, _)| cursor.eat(words)) else { return Ok(None) };
    let _ = cursor.eat("TRANSACTION") || cursor.eat("WORK");
    Ok(Some(Statement::Transaction(step)))
}

fn merge(cursor: &mut Cursor) -> Result<Merge> {
    cursor.expect("MERGE")?;
    let dry_run = cursor.eat("DRY");
    cursor.expect("BRANCH")?;
    let clauses = ["INTO", "AT", "BEHAVIOR", "BEHAVIORS", "ON CONFLICT", "SKIP CHECK", "IN"];
    let starts_message = cursor.sees("MESSAGE") && matches!(cursor.peek(1), Token::SingleQuotedString(_));
    let source = Revision::new(if starts_message { None } else { name_unless(cursor, &clauses)? }, at(cursor)?);
    let target = name_after(cursor, "INTO")?;
    let default = if cursor.eat("BEHAVIOR") { behavior(cursor)? } else { MergeBehavior::Normal };
    let mut behaviors = Vec::new();
    while cursor.eat(if behaviors.is_empty() { "BEHAVIORS" } else { "AND" }) {
        let table = cursor.name()?;
        cursor.expect_token(&Token::Eq)?;
        behaviors.push((table, behavior(cursor)?));
    }
    Ok(Merge { dry_run, source, target, behavior: default, behaviors, terms: terms(cursor)? })
}

fn terms(cursor: &mut Cursor) -> Result<MergeClauses> {
    let mut terms = MergeClauses::default();
    loop {
        if cursor.eat("ON CONFLICT") {
            let tables = if cursor.eat("IN") { cursor.separated(&Token::Comma, Cursor::name)? } else { Vec::new() };
            terms.on_conflict.push(OnConflict { tables, resolution: resolution(cursor)? });
        } else if cursor.eat("SKIP CHECK") {
            terms.skipped_checks.extend(cursor.separated(&Token::Comma, Cursor::name)?);
        } else if terms.message.is_none() && cursor.eat("MESSAGE") {
            terms.message = Some(cursor.string()?);
        } else {
            return Ok(terms);
        }
    }
}

fn resolution(cursor: &mut Cursor) -> Result<Resolution> {
    let known = [
        ("TAKE SOURCE", Resolution::TakeSource),
        ("TAKE TARGET", Resolution::TakeTarget),
        ("COMBINE ELSE TAKE SOURCE", Resolution::CombineElseTakeSource),
        ("COMBINE ELSE TAKE TARGET", Resolution::CombineElseTakeTarget),
        ("COMBINE", Resolution::Combine),
    ];
    match known.into_iter().find(|(words, _)| cursor.eat(words)) {
        Some((_, resolution)) => Ok(resolution),
        None => cursor.expected("TAKE SOURCE, TAKE TARGET, or COMBINE [ELSE TAKE SOURCE | ELSE TAKE TARGET]"),
    }
}

/// What follows `RETAIN`, such as `7 DAYS`.
fn lifetime(cursor: &mut Cursor) -> Result<Duration> {
    let count: u32 = cursor.number()?;
    let units = [("DAY", 86_400), ("HOUR", 3600), ("MINUTE", 60), ("SECOND", 1)];
    match units.into_iter().find(|(unit, _)| cursor.eat(unit) || cursor.eat(&format!("{unit}S"))) {
        Some((_, seconds)) => Ok(Duration::from_secs(seconds) * count),
        None => cursor.expected("DAYS, HOURS, MINUTES or SECONDS"),
    }
}

fn for_table(cursor: &mut Cursor) -> Result<Option<Name>> {
    cursor.eat("FOR TABLE").then(|| cursor.name()).transpose()
}

/// `[[ON] ref] [AT point]`
fn revision_on(cursor: &mut Cursor) -> Result<Revision> {
    let name = if cursor.eat("ON") {
        Some(ref_name(cursor)?)
    } else {
        name_unless(cursor, &["AT", "LIMIT", "FOR TABLE", "IN"])?
    };
    Ok(Revision::new(name, at(cursor)?))
}

fn behavior(cursor: &mut Cursor) -> Result<MergeBehavior> {
    use MergeBehavior::{Drop, Force, Normal, Strict};
    let known = [("NORMAL", Normal), ("STRICT", Strict), ("FORCE", Force), ("DROP", Drop)];
    match known.into_iter().find(|(word, _)| cursor.eat(word)) {
        Some((_, behavior)) => Ok(behavior),
        None => cursor.expected("NORMAL, STRICT, FORCE or DROP"),
    }
}

fn kind_after(cursor: &mut Cursor, verb: &str) -> Option<RefKind> {
    let kinds = [("BRANCH", RefKind::Branch), ("TAG", RefKind::Tag)];
    kinds.into_iter().find(|(word, _)| cursor.eat_pair(verb, &[word])).map(|(_, kind)| kind)
}

/// `USE tag` and `USE branch.eu` name namespaces.
fn use_kind(cursor: &mut Cursor) -> Option<Option<RefKind>> {
    if matches!(cursor.peek(2), Token::EOF | Token::Period) {
        return None;
    }
    if cursor.eat("USE REFERENCE") { Some(None) } else { kind_after(cursor, "USE").map(Some) }
}

fn ref_name(cursor: &mut Cursor) -> Result<String> {
    cursor.text("the name of a branch or tag")
}

fn revision(cursor: &mut Cursor) -> Result<Revision> {
    Ok(Revision::new(Some(ref_name(cursor)?), at(cursor)?))
}

fn name_after(cursor: &mut Cursor, word: &str) -> Result<Option<String>> {
    cursor.eat(word).then(|| ref_name(cursor)).transpose()
}

/// A ref's name, unless the statement ends or one of the clauses starts. `in-review` is a name.
fn name_unless(cursor: &mut Cursor, clauses: &[&str]) -> Result<Option<String>> {
    let goes_on = matches!(cursor.peek(1), Token::Minus | Token::Div | Token::Period);
    let is_absent = cursor.sees_token(&Token::EOF) || (clauses.iter().any(|word| cursor.sees(word)) && !goes_on);
    (!is_absent).then(|| ref_name(cursor)).transpose()
}

fn at(cursor: &mut Cursor) -> Result<Option<At>> {
    let kind = match () {
        _ if cursor.eat("AT TIMESTAMP") => At::Timestamp,
        _ if cursor.eat("AT COMMIT") => At::Commit,
        _ if cursor.eat("AT") => At::infer,
        _ => return Ok(None),
    };
    Ok(Some(kind(cursor.text("a commit hash or a time")?)))
}

fn in_catalog(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.eat("IN").then(|| cursor.identifier()).transpose()
}
