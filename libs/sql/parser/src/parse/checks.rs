//! Parses `CREATE CHECK` and `DROP CHECK`. The statements that list and run a ref's checks are in [`super::refs`].

use tarn_error::Result;

use super::Cursor;
use crate::{CreateCheck, Statement, Write};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    Ok(Some(if cursor.eat("CREATE CHECK") {
        Statement::Write(Write::CreateCheck(check(cursor, false)?))
    } else if cursor.eat("CREATE OR REPLACE CHECK") {
        Statement::Write(Write::CreateCheck(check(cursor, true)?))
    } else if cursor.eat("DROP CHECK") {
        Statement::Write(Write::DropCheck { if_exists: cursor.eat("IF EXISTS"), name: cursor.name()? })
    } else {
        return Ok(None);
    }))
}

fn check(cursor: &mut Cursor, or_replace: bool) -> Result<CreateCheck> {
    let name = cursor.name()?;
    cursor.expect("AS")?;
    Ok(CreateCheck { name, or_replace, sql: cursor.rest_of_text(), query: cursor.query(None)? })
}
