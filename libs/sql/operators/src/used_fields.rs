//! Finds which fields of its structs a query uses, so that its scans read no others.
//!
//! `SELECT device.os FROM events` scans the column `device`. That column keeps its type, and its other fields are NULL.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType;
use tarn_algebra::{Column, Expr, Op, Operation, Relation};
use tarn_format::{NestedField, NestedFieldRef, StructType, Type, reserved};
use tarn_functions::nested;

/// What a plan uses of each of its columns that is a struct.
#[derive(Default)]
pub struct UsedFields(HashMap<Column, FieldUse>);

#[derive(Default)]
struct FieldUse {
    is_whole: bool,
    /// By name.
    fields: BTreeMap<String, FieldUse>,
}

impl UsedFields {
    /// Looks through a plan that has no subqueries left.
    pub fn in_plan(rows: &Relation) -> Self {
        let mut used = Self::default();
        rows.columns.iter().for_each(|column| used.add(column, &[]));
        for plan in rows.plan.nodes() {
            match &plan.operation {
                Operation::Pick(_) => {}
                // The rows may go to another part of the plan too, under other names.
                Operation::Repeat(_) => plan.columns().iter().for_each(|column| used.add(column, &[])),
                other => {
                    other.named_columns().into_iter().for_each(|column| used.add(column, &[]));
                    other.exprs().into_iter().for_each(|expr| used.add_expr(expr));
                }
            }
        }
        used
    }

    fn add_expr(&mut self, expr: &Expr) {
        let mut pending = vec![expr];
        while let Some(mut expr) = pending.pop() {
            let mut path = Vec::new();
            while let (Op::Kernel(kernel), [outer, name]) = expr.parts()
                && let Some(name) = name.as_text().filter(|_| *kernel == nested::FIELD)
            {
                path.insert(0, name);
                expr = outer;
            }
            match expr.as_column() {
                Some(column) => self.add(column, &path),
                None => pending.extend(expr.operands()),
            }
        }
    }

    /// Notes that all of what these names lead to is used.
    fn add(&mut self, column: &Column, path: &[&str]) {
        if matches!(column.data_type(), DataType::Struct(_)) {
            let outermost = self.0.entry(column.clone()).or_default();
            path.iter().fold(outermost, |outer, name| outer.fields.entry((*name).to_owned()).or_default()).is_whole =
                true;
        }
    }

    /// The field of the table that a scan should read for its column.
    pub(crate) fn narrow(&self, column: &Column, field: &NestedFieldRef) -> NestedFieldRef {
        self.0.get(column).map_or_else(|| field.clone(), |used| used.narrow(field))
    }
}

impl FieldUse {
    fn narrow(&self, field: &NestedFieldRef) -> NestedFieldRef {
        let (Type::Struct(inner), false) = (field.field_type.as_ref(), self.is_whole) else { return field.clone() };
        let fields = inner.fields().iter().map(|child| match self.fields.get(&child.name) {
            Some(used) => used.narrow(child),
            // A required field cannot be NULL.
            None if child.required => child.clone(),
            None => Arc::new(NestedField { id: reserved::UNREAD, initial_default: None, ..NestedField::clone(child) }),
        });
        let field_type = Box::new(Type::Struct(StructType::new(fields.collect())));
        Arc::new(NestedField { field_type, ..NestedField::clone(field) })
    }
}
