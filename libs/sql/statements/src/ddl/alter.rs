//! Runs `ALTER TABLE`.

use tarn_format::{Alteration, ColumnChange, Literal, NestedField};
use tarn_parser::TableChange;
use tarn_parser::ast::Expr;

use crate::commit::Committer;
use crate::query::compiler::Compiler;
use crate::target::{Target, table_to_change};
use crate::{Error, Result};

pub(crate) async fn alter_table(
    compiler: &mut Compiler<'_>,
    committer: &Committer,
    target: &Target,
    changes: &[TableChange],
) -> Result<i64> {
    let (key, table) = table_to_change(&mut compiler.lookup, target).await?;
    let refused = |error| Error::from(error).context(format_args!("cannot change {key}"));
    let metadata = table.metadata();
    let mut alterations = Vec::new();
    for TableChange { alteration, default } in changes {
        alterations.push(match (alteration.clone(), default) {
            (Alteration::AddColumn(parent, field, position), default) => {
                Alteration::AddColumn(parent, with_default(compiler, field, default.as_ref())?, position)
            }
            (Alteration::Column(path, ColumnChange::Default(_)), Some(default)) => {
                let field = metadata.current_schema().field_by_name_case_insensitive(&path.join("."));
                let field = field.ok_or_else(|| Error::invalid(format!("{key} has no column {}", path.join("."))))?;
                Alteration::Column(path, ColumnChange::Default(default_value(compiler, field, default)?))
            }
            (change, _) => change,
        });
    }
    let actions = tarn_writer::alter_table(compiler.lookup.lake(), &table, &[&alterations]).await.map_err(refused)?;
    committer.commit(target, "Alter table", 0, actions).await
}

/// A new column's default holds for the rows that are there already, too.
pub(crate) fn with_default(compiler: &Compiler<'_>, field: NestedField, default: Option<&Expr>) -> Result<NestedField> {
    let value = default.map(|default| default_value(compiler, &field, default)).transpose()?.flatten();
    Ok(NestedField { initial_default: value.clone(), write_default: value, ..field })
}

fn default_value(compiler: &Compiler<'_>, field: &NestedField, default: &Expr) -> Result<Option<Literal>> {
    // Iceberg stores a value, so `DEFAULT now()` would silently mean the time of this statement.
    if !field.field_type.is_primitive() || !is_literal(default) {
        return Err(Error::invalid(format!("the default of {} must be a literal of a primitive type", field.name)));
    }
    let value = tarn_parquet::assign(&compiler.evaluate(default)?, field, &compiler.lookup.connection.conversion())?;
    Ok(tarn_parquet::value_at(&value, 0).map(Literal::Value))
}

/// Whether an expression is a literal, with a sign or a type before it at most.
fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::UnaryOp { expr, .. } => matches!(**expr, Expr::Value(_)),
        other => matches!(other, Expr::Value(_) | Expr::TypedString(_)),
    }
}
