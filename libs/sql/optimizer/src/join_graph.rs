//! Inner joins that follow one another, as a set of inputs and the conditions among them. Any order gives the same rows.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, JoinConstraint, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator};

use crate::estimate::{Estimate, Sized};
use crate::order::{Graph, Inputs, Tree};
use crate::sides::joined;

/// The shape alone: nothing here is estimated yet.
pub(crate) struct JoinGraph<'a> {
    pub(crate) inputs: Vec<&'a LogicalPlan>,
    /// The columns of all inputs, one after another.
    schema: DFSchema,
    /// The input of each of those.
    owners: Vec<usize>,
    /// Expressions that must all be equal, each with its one input.
    classes: Vec<Vec<(usize, &'a Expr)>>,
    conditions: Vec<(Inputs, &'a Expr)>,
}

/// What is left of a plan without the projections on top of it that only pick columns.
fn below_picks(mut plan: &LogicalPlan) -> &LogicalPlan {
    while let LogicalPlan::Projection(projection) = plan
        && projection.expr.iter().all(|expr| matches!(expr, Expr::Column(_)))
    {
        plan = &projection.input;
    }
    plan
}

/// The plan as a join that may be moved, if it is one of these types.
pub(crate) fn movable<'a>(plan: &'a LogicalPlan, types: &[JoinType]) -> Option<&'a Join> {
    let LogicalPlan::Join(join) = below_picks(plan) else { return None };
    let is_plain = join.null_equality == NullEquality::NullEqualsNothing && !join.null_aware;
    let is_fixed = |expr: &Expr| expr.is_volatile() || may_need_guard(expr, join);
    (is_plain && types.contains(&join.join_type) && !expressions(join).any(is_fixed)).then_some(join)
}

/// Whether it parses text or divides, and so may count on an earlier join to keep the rows away that would make it fail.
fn may_need_guard(expr: &Expr, join: &Join) -> bool {
    let is_text = |expr: &Expr| {
        let kind = expr.get_type(join.left.schema()).or_else(|_| expr.get_type(join.right.schema()));
        kind.is_ok_and(|kind| kind.is_string())
    };
    let may_fail = |expr: &Expr| match expr {
        Expr::Cast(cast) => is_text(&cast.expr) && !is_text(expr),
        Expr::ScalarFunction(call) if call.name() == crate::ROUNDED_DIVIDE => call.args[1].any_column_refs(),
        Expr::ScalarFunction(call) => call.args.iter().any(is_text) && !is_text(expr),
        Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, right, .. }) => right.any_column_refs(),
        _ => false,
    };
    expr.exists(|expr| Ok(may_fail(expr))).unwrap_or(true)
}

pub(crate) fn expressions(join: &Join) -> impl Iterator<Item = &Expr> {
    join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter)
}

impl<'a> JoinGraph<'a> {
    /// `None` unless the plan is an inner join whose columns and keys can each be told to be of one input.
    pub(crate) fn new(plan: &'a LogicalPlan) -> Option<Self> {
        movable(plan, &[JoinType::Inner])?;
        let (mut inputs, mut joins, mut pending) = (Vec::new(), Vec::new(), vec![plan]);
        while let Some(plan) = pending.pop() {
            match movable(plan, &[JoinType::Inner]) {
                Some(join) => {
                    joins.push(join);
                    pending.extend([join.right.as_ref(), join.left.as_ref()]);
                }
                None => inputs.push(plan),
            }
        }
        if inputs.len() > Inputs::BITS as usize {
            return None;
        }
        // A projection that is gone may have hidden a column whose name another input has too.
        let schema = inputs.iter().try_fold(DFSchema::empty(), |all, input| all.join(input.schema())).ok()?;
        let is_distinct = |(position, column)| schema.maybe_index_of_column(&column) == Some(position);
        if !schema.columns().into_iter().enumerate().all(is_distinct) {
            return None;
        }
        let owners =
            inputs.iter().enumerate().flat_map(|(at, input)| vec![at; input.schema().fields().len()]).collect();
        let mut graph = Self { inputs, schema, owners, classes: Vec::new(), conditions: Vec::new() };
        for join in joins.into_iter().rev() {
            for (left, right) in &join.on {
                graph.equate([(graph.only_input([left])?, left), (graph.only_input([right])?, right)]);
            }
            for condition in join.filter.iter().flat_map(split_conjunction) {
                graph.conditions.push((graph.inputs_of(condition)?, condition));
            }
        }
        Some(graph)
    }

    fn inputs_of(&self, expr: &Expr) -> Option<Inputs> {
        let input = |column| Some(1 << self.owners[self.schema.maybe_index_of_column(column)?]);
        expr.column_refs().into_iter().try_fold(0, |all: Inputs, column| Some(all | input(column)?))
    }

    /// The input that has all the columns of these expressions.
    pub(crate) fn only_input<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<usize> {
        let inputs = exprs.into_iter().try_fold(0, |all: Inputs, expr| Some(all | self.inputs_of(expr)?))?;
        inputs.is_power_of_two().then_some(inputs.trailing_zeros() as usize)
    }

    /// Whether an input has a column that the other side of a join above could be taken to mean.
    pub(crate) fn clashes_with(&self, other: &DFSchema) -> bool {
        other.columns().iter().any(|column| self.schema.has_column(column))
            || self.schema.columns().iter().any(|column| other.has_column(column))
    }

    fn equate(&mut self, pair: [(usize, &'a Expr); 2]) {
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
    pub(crate) fn join(&self, inputs: Vec<Sized>) -> Result<Sized> {
        let values =
            |&(input, expr): &(usize, &Expr)| (input, inputs[input].estimate.values(expr, inputs[input].plan.schema()));
        let columns = inputs.iter().flat_map(|input| input.estimate.columns.iter().copied()).collect();
        let all = Estimate { rows: inputs.iter().map(|input| input.estimate.rows).fold(1.0, f64::max), columns };
        let passing =
            |condition: &Expr| crate::selectivity::share_passing([condition], &|expr| all.values(expr, &self.schema));
        let graph = Graph {
            rows: inputs.iter().map(|input| input.estimate.rows).collect(),
            classes: self.classes.iter().map(|class| class.iter().map(values).collect()).collect(),
            conditions: self.conditions.iter().map(|(inputs, condition)| (*inputs, passing(condition))).collect(),
        };
        let mut unused = (Vec::from_iter(inputs.into_iter().map(Some)), self.conditions.clone());
        self.build(&graph.best_order(), &mut unused)
    }

    fn build(&self, tree: &Tree, unused: &mut (Vec<Option<Sized>>, Vec<(Inputs, &Expr)>)) -> Result<Sized> {
        let Some((left_tree, right_tree)) = tree.sides.as_deref() else {
            let input = unused.0[tree.inputs.trailing_zeros() as usize].take();
            return input.ok_or_else(|| datafusion::common::internal_datafusion_err!("an input is joined twice"));
        };
        let (left, right) = (self.build(left_tree, unused)?, self.build(right_tree, unused)?);
        let on = self.classes.iter().flat_map(|class| keys(class, left_tree.inputs, right_tree.inputs)).collect();
        let filter =
            conjunction(unused.1.extract_if(.., |(needs, _)| *needs & !tree.inputs == 0).map(|(_, c)| c.clone()));
        let columns = [left.estimate.columns.as_slice(), &right.estimate.columns].concat();
        let [left, right] = [left, right].map(|side| Arc::new(joined(side)));
        let join = Join::try_new(
            left,
            right,
            on,
            filter,
            JoinType::Inner,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        )?;
        Ok(Sized {
            plan: LogicalPlan::Join(join),
            estimate: Estimate { rows: tree.rows, columns }.with_rows(tree.rows),
        })
    }
}

/// The comparisons that make all of a class's members in two sides equal.
fn keys(class: &[(usize, &Expr)], left: Inputs, right: Inputs) -> Vec<(Expr, Expr)> {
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
    pairs.map(|((_, left), (_, right))| ((*left).clone(), (*right).clone())).collect()
}
