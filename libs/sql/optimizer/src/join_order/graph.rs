//! The join graph: inner joins that follow one another, as a set of inputs and the conditions among them. Any order
//! gives the same rows.

use std::collections::HashMap;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Column, Expr, Join, JoinKind, Op, Operation, Plan};

use super::estimate::{Estimate, EstimatedPlan, Values};
use super::order::{Condition, Graph, Inputs, Tree};
use super::selectivity::share_passing;
use super::{equated, side_rows};

/// The shape alone: nothing here is estimated yet.
#[derive(Default)]
pub(crate) struct JoinGraph {
    /// The input that has each column.
    owners: HashMap<Column, usize>,
    /// Expressions that must all be equal, each with its one input.
    classes: Vec<Vec<(usize, Expr)>>,
    conditions: Vec<Expr>,
    /// Conditions that may fail, which are applied after all joins, so that they meet no row that they would not have
    /// met as written.
    guarded: Vec<Expr>,
}

/// The inputs and conditions that have not been put into a join yet.
struct Unjoined {
    inputs: Vec<Option<EstimatedPlan>>,
    conditions: Vec<(Inputs, Expr)>,
}

impl JoinGraph {
    /// Whether the plan is an inner join that may change places with others.
    pub(crate) fn can_move(plan: &Plan) -> bool {
        let Operation::Join(Join { kind: JoinKind::Inner, conditions, .. }) = &plan.operation else { return false };
        // A key that may fail can count on an earlier join to keep rows away. A product keeps none away.
        let follows_product = matches!(&plan.inputs[0].operation, Operation::Join(join) if join.conditions.is_empty());
        let is_guarded_key =
            |condition: &Expr| condition.may_fail() && equated(condition).is_some() && !follows_product;
        !conditions.iter().any(|condition| condition.is_volatile() || is_guarded_key(condition))
    }

    /// Takes the joins at the top of a plan apart, and gives their inputs. Any other plan is the only input.
    pub(crate) fn new(plan: Plan) -> (Self, Vec<Plan>) {
        let (mut inputs, mut joins, mut pending) = (Vec::new(), Vec::new(), vec![plan]);
        while let Some(plan) = pending.pop() {
            let has_room = inputs.len() + pending.len() + 2 <= Inputs::BITS as usize;
            match (has_room && Self::can_move(&plan), plan) {
                (true, Plan { operation: Operation::Join(join), inputs: sides }) => {
                    joins.push(join);
                    pending.extend(sides.into_iter().rev());
                }
                (_, plan) => inputs.push(plan),
            }
        }
        let owners = inputs
            .iter()
            .enumerate()
            .flat_map(|(at, input)| input.columns().into_iter().map(move |column| (column, at)));
        let mut graph = Self { owners: owners.collect(), ..Self::default() };
        joins.into_iter().rev().flat_map(|join| join.conditions).for_each(|condition| graph.add(condition));
        (graph, inputs)
    }

    fn add(&mut self, condition: Expr) {
        let member = |value: &Expr| Some((self.only_input(std::slice::from_ref(value))?, value.clone()));
        if let (Op::Binary(Operator::Eq), [left, right]) = condition.parts()
            && let (Some(left), Some(right)) = (member(left), member(right))
            && left.0 != right.0
        {
            self.equate([left, right]);
        } else if condition.may_fail() && equated(&condition).is_none() {
            self.guarded.push(condition);
        } else {
            self.conditions.push(condition);
        }
    }

    fn inputs_of(&self, expr: &Expr) -> Inputs {
        expr.columns().iter().filter_map(|column| self.owners.get(column)).fold(0, |all, input| all | 1 << input)
    }

    /// The one input whose columns these expressions use.
    pub(crate) fn only_input(&self, exprs: &[Expr]) -> Option<usize> {
        let inputs = exprs.iter().fold(0, |all: Inputs, expr| all | self.inputs_of(expr));
        inputs.is_power_of_two().then_some(inputs.trailing_zeros() as usize)
    }

    fn equate(&mut self, pair: [(usize, Expr); 2]) {
        let met = self.classes.extract_if(.., |class| class.iter().any(|member| pair.contains(member)));
        let mut class = Vec::from_iter(met.flatten());
        for member in pair {
            if !class.contains(&member) {
                class.push(member);
            }
        }
        self.classes.push(class);
    }

    /// Joins `inputs`, which stand for the graph's own, in the order that is likely to be fastest.
    pub(crate) fn join(self, inputs: Vec<EstimatedPlan>) -> Result<EstimatedPlan> {
        let most_rows = inputs.iter().map(|input| input.estimate.rows).fold(1.0, f64::max);
        let values = |expr: &Expr| match self.only_input(std::slice::from_ref(expr)) {
            Some(input) => inputs[input].estimate.values(expr),
            None => Values::unknown(most_rows),
        };
        let weigh = |condition: &Expr| Condition {
            needs: self.inputs_of(condition),
            passing: share_passing([condition], &values),
            equates: equated(condition).map(|sides| sides.map(|side| self.inputs_of(side))),
        };
        let class_values =
            |class: &Vec<(usize, Expr)>| class.iter().map(|(input, expr)| (*input, values(expr))).collect();
        let graph = Graph {
            rows: inputs.iter().map(|input| input.estimate.rows).collect(),
            classes: self.classes.iter().map(class_values).collect(),
            conditions: self.conditions.iter().map(weigh).collect(),
        };
        let conditions =
            self.conditions.iter().map(|condition| (self.inputs_of(condition), condition.clone())).collect();
        let mut unused = Unjoined { inputs: inputs.into_iter().map(Some).collect(), conditions };
        let mut joined = self.build(&graph.best_order(), &mut unused)?;
        if let Operation::Join(last) = &mut joined.plan.operation {
            joined.estimate = joined.estimate.filtered(&self.guarded);
            last.conditions.extend(self.guarded);
        }
        Ok(joined)
    }

    fn build(&self, tree: &Tree, unused: &mut Unjoined) -> Result<EstimatedPlan> {
        let Some((left_tree, right_tree)) = tree.sides.as_deref() else {
            let input = unused.inputs[tree.inputs.trailing_zeros() as usize].take();
            return input.ok_or_else(|| internal_datafusion_err!("an input is joined twice"));
        };
        let (left, right) = (self.build(left_tree, unused)?, self.build(right_tree, unused)?);
        let keys = self.classes.iter().flat_map(|class| keys(class, left_tree.inputs, right_tree.inputs));
        let others = unused.conditions.extract_if(.., |(needs, _)| *needs & !tree.inputs == 0);
        let conditions = keys.chain(others.map(|(_, condition)| condition)).collect();
        let side_rows = Some(side_rows(&left.estimate, &right.estimate));
        let join = Join { kind: JoinKind::Inner, conditions, is_dependent: false, side_rows };
        Ok(EstimatedPlan {
            plan: Plan { operation: Operation::Join(join), inputs: vec![left.plan, right.plan] },
            estimate: Estimate::beside(left.estimate, right.estimate, tree.rows),
        })
    }
}

/// The comparisons that make all of a class's members in two sides equal.
fn keys(class: &[(usize, Expr)], left: Inputs, right: Inputs) -> Vec<Expr> {
    let [left, right] = [left, right].map(|side| {
        let mut members = Vec::from_iter(class.iter().filter(|(input, _)| side >> input & 1 == 1));
        // Members in several inputs have been made equal by the join that brought those together.
        if members.iter().any(|(input, _)| *input != members[0].0) {
            members.truncate(1);
        }
        members
    });
    let (Some(first_left), Some(first_right)) = (left.first(), right.first()) else { return Vec::new() };
    let pairs =
        left.iter().map(|member| (member, first_right)).chain(right[1..].iter().map(|member| (first_left, member)));
    pairs.map(|((_, left), (_, right))| left.clone().compare(Operator::Eq, right.clone())).collect()
}
