//! Parses `ALTER TABLE` and `COMMENT ON`.

use sqlparser::tokenizer::Token;
use tarn_error::Result;
use tarn_format::{Alteration, ColumnChange, NullOrder, Position, SortDirection, SortTerm};

use super::tables::term;
use super::{Cursor, columns};
use crate::error::unsupported;
use crate::{ColumnDefinition, Name, Properties, Statement, TableChange, Write};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    let write = if cursor.eat("ALTER TABLE") {
        let table = cursor.name()?;
        match cursor.eat("RENAME TO") {
            true => Write::Rename { from: table, to: cursor.name()?, only_view: false },
            false => Write::Alter { table, changes: changes(cursor)? },
        }
    } else if cursor.eat("COMMENT ON TABLE") {
        let (table, key) = (cursor.name()?, "comment".to_owned());
        let change = match cursor.comment()? {
            None => Alteration::UnsetProperties(vec![key]),
            Some(text) => Alteration::SetProperties([(key, text)].into()),
        };
        Write::Alter { table, changes: vec![change.into()] }
    } else if cursor.eat("COMMENT ON COLUMN") {
        let mut table = cursor.name()?;
        let Some(column) = table.pop().filter(|_| !table.is_empty()) else { return cursor.expected("table.column") };
        let change = Alteration::Column(vec![column], ColumnChange::Comment(cursor.comment()?));
        Write::Alter { table, changes: vec![change.into()] }
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Write(write)))
}

fn changes(cursor: &mut Cursor) -> Result<Vec<TableChange>> {
    if cursor.eat_pair("ADD", &["COLUMN", "COLUMNS"]) {
        return several(cursor, new_column);
    }
    if cursor.eat_pair("DROP", &["COLUMN", "COLUMNS"]) {
        return several(cursor, |cursor| Ok(Alteration::Column(cursor.name()?, ColumnChange::Drop).into()));
    }
    if cursor.eat_pair("ALTER", &["COLUMN"]) || cursor.eat_pair("CHANGE", &["COLUMN"]) {
        return Ok(vec![change_column(cursor)?]);
    }
    let changes = if cursor.eat("WRITE") { write_order(cursor)? } else { vec![change(cursor)?] };
    Ok(changes.into_iter().map(TableChange::from).collect())
}

/// Items with commas between them, in parentheses or not.
fn several<T>(cursor: &mut Cursor, item: fn(&mut Cursor) -> Result<T>) -> Result<Vec<T>> {
    if cursor.sees_token(&Token::LParen) { cursor.list(item) } else { cursor.separated(&Token::Comma, item) }
}

pub(super) fn change(cursor: &mut Cursor) -> Result<Alteration> {
    let named_term = |cursor: &mut Cursor| -> Result<_> {
        Ok(Some((term(cursor)?, cursor.eat("AS").then(|| cursor.identifier()).transpose()?)))
    };
    Ok(if cursor.eat("RENAME COLUMN") {
        let path = cursor.name()?;
        cursor.expect("TO")?;
        Alteration::Column(path, ColumnChange::Rename(cursor.identifier()?))
    } else if cursor.eat("SET TBLPROPERTIES") {
        let mut properties = Properties::new();
        cursor.properties(&mut properties)?;
        Alteration::SetProperties(properties.into_iter().collect())
    } else if cursor.eat("UNSET TBLPROPERTIES") {
        // As in Spark, a property that is not set is no error either way.
        cursor.eat("IF EXISTS");
        Alteration::UnsetProperties(cursor.list(|cursor| cursor.text("a property's name"))?)
    } else if cursor.eat("SET IDENTIFIER FIELDS") {
        Alteration::SetIdentifiers(several(cursor, Cursor::name)?)
    } else if cursor.eat("DROP IDENTIFIER FIELDS") {
        Alteration::DropIdentifiers(several(cursor, Cursor::name)?)
    } else if cursor.eat("ADD PRIMARY KEY") {
        Alteration::AddPrimaryKey(cursor.list(Cursor::name)?)
    } else if cursor.eat("DROP PRIMARY KEY") {
        Alteration::DropPrimaryKey
    } else if cursor.eat("ADD PARTITION FIELD") {
        Alteration::Partitioning { drop: None, add: named_term(cursor)? }
    } else if cursor.eat("DROP PARTITION FIELD") {
        Alteration::Partitioning { drop: Some(term(cursor)?), add: None }
    } else if cursor.eat("REPLACE PARTITION FIELD") {
        let drop = Some(term(cursor)?);
        cursor.expect("WITH")?;
        Alteration::Partitioning { drop, add: named_term(cursor)? }
    } else if matches!(cursor.peek(0), Token::Word(_)) {
        return unsupported(format!("ALTER TABLE with {}", cursor.preview()));
    } else {
        return cursor.expected("a change, such as ADD COLUMN");
    })
}

fn new_column(cursor: &mut Cursor) -> Result<TableChange> {
    if cursor.sees("IF NOT EXISTS") {
        return unsupported("ADD COLUMN IF NOT EXISTS");
    }
    let mut parent: Name = cursor.name()?;
    let name = parent.pop().unwrap_or_default();
    let ColumnDefinition { field, default } = columns::definition(cursor, name, parent.len())?;
    if cursor.sees("PRIMARY KEY") {
        return unsupported("ADD COLUMN ... PRIMARY KEY (fill the column, and then use ADD PRIMARY KEY)");
    }
    let alteration = Alteration::AddColumn(parent, field, position(cursor)?.unwrap_or(Position::Last));
    Ok(TableChange { alteration, default })
}

fn position(cursor: &mut Cursor) -> Result<Option<Position>> {
    match cursor.eat("AFTER") {
        true => Ok(Some(Position::After(cursor.identifier()?))),
        false => Ok(cursor.eat("FIRST").then_some(Position::First)),
    }
}

fn change_column(cursor: &mut Cursor) -> Result<TableChange> {
    let path = cursor.name()?;
    let default = cursor.eat("SET DEFAULT").then(|| cursor.expr()).transpose()?;
    let change = match () {
        _ if default.is_some() || cursor.eat("DROP DEFAULT") => ColumnChange::Default(None),
        _ if cursor.eat("TYPE") => ColumnChange::Type(columns::data_type(cursor, &path.join("."), 0)?),
        _ if cursor.eat("COMMENT") => ColumnChange::Comment(Some(cursor.string()?)),
        _ if cursor.eat("SET NOT NULL") => ColumnChange::Required(true),
        _ if cursor.eat("DROP NOT NULL") => ColumnChange::Required(false),
        _ => match position(cursor)? {
            Some(position) => ColumnChange::Move(position),
            None => return cursor.expected("TYPE, COMMENT, FIRST, AFTER, DROP NOT NULL, SET DEFAULT or DROP DEFAULT"),
        },
    };
    Ok(TableChange { alteration: Alteration::Column(path, change), default })
}

/// `[DISTRIBUTED BY PARTITION] [[LOCALLY] ORDERED BY keys | UNORDERED]`. As in Spark, it sets the distribution mode
/// too.
fn write_order(cursor: &mut Cursor) -> Result<Vec<Alteration>> {
    let (by_partition, locally) = (cursor.eat("DISTRIBUTED BY PARTITION"), cursor.eat("LOCALLY"));
    let keys = match () {
        _ if cursor.eat("ORDERED BY") => several(cursor, sort_key)?,
        _ if !locally && (cursor.eat("UNORDERED") || by_partition) => Vec::new(),
        _ => return cursor.expected("ORDERED BY, UNORDERED or DISTRIBUTED BY PARTITION"),
    };
    let mode = if by_partition {
        "hash"
    } else if keys.is_empty() {
        "none"
    } else {
        "range"
    };
    let mode = Alteration::SetProperties([("write.distribution-mode".to_owned(), mode.to_owned())].into());
    Ok([Alteration::Order(keys)].into_iter().chain((by_partition || !locally).then_some(mode)).collect())
}

pub(super) fn ordering(cursor: &mut Cursor) -> Result<crate::Ordering> {
    if *cursor.peek(1) == Token::LParen && cursor.eat("ZORDER") {
        return cursor.list(Cursor::name).map(crate::Ordering::Z);
    }
    several(cursor, sort_key).map(crate::Ordering::Keys)
}

pub(super) fn sort_key(cursor: &mut Cursor) -> Result<SortTerm> {
    let term = term(cursor)?;
    let descending = !cursor.eat("ASC") && cursor.eat("DESC");
    let nulls_first = cursor.eat("NULLS FIRST") || (!cursor.eat("NULLS LAST") && !descending);
    let direction = if descending { SortDirection::Descending } else { SortDirection::Ascending };
    Ok(SortTerm { term, direction, null_order: if nulls_first { NullOrder::First } else { NullOrder::Last } })
}
