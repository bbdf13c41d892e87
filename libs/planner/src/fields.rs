//! Finds a struct's fields in any letter case.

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
        if let GetFieldAccess::NamedStructField { name } = &mut access.field_access
            && let Ok(kind) = access.expr.get_type(schema)
            && let Some(field) = name.try_as_str().flatten().and_then(|name| find(&kind, name))
        {
            *name = field.name().as_str().into();
        }
        Ok(PlannerResult::Original(access))
    }
}
