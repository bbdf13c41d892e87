//! The filters of a predicate, against SQL's three-valued logic on single rows.

use proptest::prelude::*;
use tarn_format::{Filter, Predicate, Span, Test, Value};

/// A condition on boolean columns.
#[derive(Clone, Debug)]
enum Condition {
    Column(usize),
    Not(Box<Condition>),
    And(Vec<Condition>),
    Or(Vec<Condition>),
}

type Row = [Option<bool>; 3];

impl Condition {
    fn value(&self, row: &Row) -> Option<bool> {
        let combine = |operands: &[Self], decisive: bool| {
            let values = Vec::from_iter(operands.iter().map(|operand| operand.value(row)));
            if values.contains(&Some(decisive)) {
                Some(decisive)
            } else {
                (!values.contains(&None)).then_some(!decisive)
            }
        };
        match self {
            Self::Column(column) => row[*column],
            Self::Not(inner) => inner.value(row).map(|value| !value),
            Self::And(operands) => combine(operands, false),
            Self::Or(operands) => combine(operands, true),
        }
    }

    fn predicate(&self) -> Predicate {
        match self {
            Self::Column(column) => {
                let field = |test| Filter::Field(*column as i32, test);
                let is = |value| field(Test::In(vec![Value::Boolean(value)]));
                Predicate::Test { if_true: is(true), if_false: is(false), if_null: field(Test::IsNull) }
            }
            Self::Not(inner) => Predicate::Not(Box::new(inner.predicate())),
            Self::And(operands) => Predicate::And(operands.iter().map(Self::predicate).collect()),
            Self::Or(operands) => Predicate::Or(operands.iter().map(Self::predicate).collect()),
        }
    }
}

fn conditions() -> impl Strategy<Value = Condition> {
    (0..3usize).prop_map(Condition::Column).prop_recursive(4, 16, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|inner| Condition::Not(Box::new(inner))),
            prop::collection::vec(inner.clone(), 0..3).prop_map(Condition::And),
            prop::collection::vec(inner, 0..3).prop_map(Condition::Or),
        ]
    })
}

proptest! {
    #[test]
    fn a_row_passes_exactly_one_of_the_two_filters(condition in conditions(), row in any::<Row>()) {
        let span_of = |column: i32| {
            let value = row[column as usize].map(Value::Boolean);
            Some(Span { lower: value.clone(), ordinary: value.is_some(), null: value.is_none(), upper: value, nan: false })
        };
        let (predicate, matches) = (condition.predicate(), condition.value(&row) == Some(true));
        prop_assert_eq!(predicate.matching().may_match(&span_of), matches);
        prop_assert_eq!(predicate.others().may_match(&span_of), !matches);
    }
}
