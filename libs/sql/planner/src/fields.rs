//! Finds a struct's fields in any letter case, and gives a map's subscript the type of its keys.

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess};

#[derive(Debug)]
pub(crate) struct StructFields;

fn find<'a>(kind: &'a DataType, name: &str) -> Option<&'a FieldRef> {
    let DataType::Struct(fields) = kind else { return None };
    let exact = fields.iter().find(|field| field.name() == name);
    exact.or_else(|| fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase()))
}

fn map_key(kind: &DataType) -> Option<&DataType> {
    let DataType::Map(entries, _) = kind else { return None };
    let DataType::Struct(pair) = entries.data_type() else { return None };
    Some(pair.first()?.data_type())
}

impl ExprPlanner for StructFields {
    fn plan_compound_identifier(
        &self,
        column: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expr, mut kind) = (Expr::Column(Column::from((qualifier, column))), column.data_type());
        for name in names {
            // An error here would only pass the turn to a planner that takes `map.Key` for a lookup,
            // though the key has lost its case. An unknown column does stop the query.
            let Some(field) = find(kind, name) else {
                let path = format!("{}.{}", column.name(), names.join("."));
                return Ok(PlannerResult::Planned(Expr::Column(Column::new_unqualified(path))));
            };
            (expr, kind) = (expr.field(field.name().as_str()), field.data_type());
        }
        Ok(PlannerResult::Planned(expr))
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let Ok(kind) = access.expr.get_type(schema) else { return Ok(PlannerResult::Original(access)) };
        match (&mut access.field_access, map_key(&kind)) {
            (GetFieldAccess::NamedStructField { name }, None) => {
                if let Some(field) = name.try_as_str().flatten().and_then(|name| find(&kind, name)) {
                    *name = field.name().as_str().into();
                }
            }
            (GetFieldAccess::NamedStructField { name }, Some(key_type)) => *name = name.cast_to(key_type)?,
            (GetFieldAccess::ListIndex { key }, Some(key_type)) => {
                **key = std::mem::take(key.as_mut()).cast_to(key_type, schema)?
            }
            _ => {}
        }
        Ok(PlannerResult::Original(access))
    }
}
