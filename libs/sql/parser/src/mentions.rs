//! Finds the tables that a statement reads, so that they can be looked up before it is bound.

use std::collections::HashSet;
use std::ops::ControlFlow;

use sqlparser::ast::{self, ObjectName, TableFactor, TableFunctionArgs, TableVersion, Visitor};
use tarn_error::{Error, Result};

use crate::error::{syntax, unsupported};
use crate::{Name, Tree, parameter_index};

/// What a statement says of a table that it reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TableMention {
    /// `name [VERSION AS OF ... | TIMESTAMP AS OF ...]`
    Table { name: Name, as_of: Option<AsOf> },
    /// A function such as `table_changes(table, from, to)`. The number of arguments has been checked.
    History { function: HistoryFunction, table: Text, arguments: Vec<Text> },
    /// A function such as `read_csv(path)`.
    Files(FileCall),
}

/// `read_csv(path [, name => value ...])`, or one of its siblings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileCall {
    /// Which function it is.
    pub function: FileFunction,
    /// A file, a folder or a pattern.
    pub path: Text,
    /// Each option's name in lower case, and its value.
    pub options: Vec<(String, Text)>,
}

/// A table function that reads files outside the lake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileFunction {
    /// `read_csv`
    Csv,
    /// `read_json`
    Json,
    /// `read_parquet`
    Parquet,
}

impl FileFunction {
    /// All file functions.
    pub const ALL: [Self; 3] = [Self::Csv, Self::Json, Self::Parquet];

    /// The function's name in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "read_csv",
            Self::Json => "read_json",
            Self::Parquet => "read_parquet",
        }
    }

    fn called_with(self, arguments: &[ast::FunctionArg]) -> Result<TableMention> {
        use ast::FunctionArg::{Named, Unnamed};
        use ast::FunctionArgExpr::Expr;
        let option = |argument: &ast::FunctionArg| match argument {
            Named { name, arg: Expr(value), operator: _ } => Some((name.value.to_lowercase(), text(value)?)),
            _ => None,
        };
        match arguments {
            [Unnamed(Expr(path)), options @ ..]
                if let (Some(path), Some(options)) = (text(path), options.iter().map(option).collect()) =>
            {
                Ok(TableMention::Files(FileCall { function: self, path, options }))
            }
            _ => Err(syntax(format!(
                "{0} takes a path and named options, each a string, a number or a parameter, as in \
                 {0}('/data/sales', exclude => 'notes')",
                self.name()
            ))),
        }
    }
}

/// A table function that reads a table's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HistoryFunction {
    /// `table_changes(table, from, to)`: the rows in which two versions differ.
    Changes,
    /// `table_log(table [, from [, to]])`: the rows that each commit changed.
    Log,
    /// `table_blame(table)`: each row with the commit that last changed it.
    Blame,
    /// `merge_conflicts(table, source, target [, 'pick' | 'revert'])`: the rows that keep a merge from landing.
    Conflicts,
}

impl HistoryFunction {
    const ALL: [Self; 4] = [Self::Changes, Self::Log, Self::Blame, Self::Conflicts];

    /// The function's name in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Changes => "table_changes",
            Self::Log => "table_log",
            Self::Blame => "table_blame",
            Self::Conflicts => "merge_conflicts",
        }
    }

    /// Reads a call of the function.
    fn called_with(self, arguments: &[ast::FunctionArg]) -> Result<TableMention> {
        let (counts, usage, example) = match self {
            Self::Changes => (2..=2, "a table and two versions", "'shop.sales', 'main', 'dev'"),
            Self::Log => (0..=2, "a table and at most two commits", "'shop.sales', 'main~5', 'main'"),
            Self::Blame => (0..=0, "a table", "'shop.sales@dev'"),
            Self::Conflicts => (2..=3, "a table, a source and a target", "'shop.sales', 'dev', 'main'"),
        };
        let texts = arguments.iter().map(|argument| match argument {
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => text(expr),
            _ => None,
        });
        match texts.collect::<Option<Vec<_>>>().as_deref() {
            Some([table, rest @ ..]) if counts.contains(&rest.len()) => {
                Ok(TableMention::History { function: self, table: table.clone(), arguments: rest.to_vec() })
            }
            _ => Err(syntax(format!("{0} takes {usage}, as in {0}({example})", self.name()))),
        }
    }
}

/// A time travel clause.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AsOf {
    /// `VERSION AS OF` a snapshot id or the name of an Iceberg ref.
    Version(Text),
    /// `TIMESTAMP AS OF` a constant.
    Timestamp(Box<ast::Expr>),
}

/// Text that says which rows a table has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Text {
    /// The text is a literal in the statement.
    Literal(String),
    /// The text is the value of the parameter at this position.
    Parameter(usize),
}

impl TableMention {
    /// Reads a name in `FROM` that is not from `WITH`. `None` for a table function that reads no table or file.
    pub fn from_parts(
        name: &ObjectName,
        arguments: Option<&TableFunctionArgs>,
        version: Option<&TableVersion>,
    ) -> Result<Option<Self>> {
        let parts = name_parts(name);
        match (arguments, version) {
            (None, _) => Ok(Some(Self::Table { name: parts, as_of: version.map(as_of).transpose()? })),
            (Some(_), Some(_)) => Err(has_no_past(name)),
            (Some(arguments), None) => {
                let is_meant = |own: &str| matches!(&parts[..], [only] if only.eq_ignore_ascii_case(own));
                if let Some(function) = FileFunction::ALL.into_iter().find(|function| is_meant(function.name())) {
                    return function.called_with(&arguments.args).map(Some);
                }
                let function = HistoryFunction::ALL.into_iter().find(|function| is_meant(function.name()));
                function.map(|function| function.called_with(&arguments.args)).transpose()
            }
        }
    }
}

/// The parts of a dotted name, without their quotes.
pub fn name_parts(name: &ObjectName) -> Name {
    name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), |ident| ident.value.clone())).collect()
}

/// The tables that `with` and `parts` read, each once. Names that a `WITH` defines are passed over.
pub(crate) fn find_all(with: Option<&ast::With>, parts: &[&dyn Tree]) -> Result<Vec<TableMention>> {
    let mut finder = Finder { scopes: vec![Scope::new(with)], found: Vec::new(), seen: HashSet::new() };
    let definitions = with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.query.as_ref() as &dyn Tree);
    let walked = definitions.chain(parts.iter().copied()).try_for_each(|part| crate::walk(part, &mut finder));
    walked.break_value().map_or(Ok(finder.found), Err)
}

/// The names that one query defines with `WITH`.
struct Scope {
    /// The position of each, by its name in lower case.
    positions: std::collections::HashMap<String, usize>,
    /// A definition sees those before it, and in `WITH RECURSIVE` itself.
    visible: usize,
}

impl Scope {
    fn new(with: Option<&ast::With>) -> Self {
        let names = with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.to_lowercase());
        let positions = Vec::from_iter(names.zip(0..)).into_iter().rev().collect();
        Self { positions, visible: with.is_some_and(|with| with.recursive).into() }
    }
}

struct Finder {
    scopes: Vec<Scope>,
    found: Vec<TableMention>,
    seen: HashSet<TableMention>,
}

impl Finder {
    fn is_defined(&self, name: &ObjectName) -> bool {
        let [name] = &name_parts(name)[..] else { return false };
        let name = name.to_lowercase();
        self.scopes.iter().any(|scope| scope.positions.get(&name).is_some_and(|position| *position < scope.visible))
    }
}

impl Visitor for Finder {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        self.scopes.push(Scope::new(query.with.as_ref()));
        ControlFlow::Continue(())
    }

    /// A query's definitions are the first of its subqueries to be visited.
    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args, version, .. } = factor else { return ControlFlow::Continue(()) };
        let mention = match args.is_none() && self.is_defined(name) {
            true if version.is_some() => Err(has_no_past(name)),
            true => Ok(None),
            false => TableMention::from_parts(name, args.as_ref(), version.as_ref()),
        };
        let mention = mention.map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        self.found.extend(mention.filter(|mention| self.seen.insert(mention.clone())));
        ControlFlow::Continue(())
    }
}

fn has_no_past(name: &ObjectName) -> Error {
    syntax(format!("{name} is not a table, so it has no past"))
}

fn as_of(version: &TableVersion) -> Result<AsOf> {
    match version {
        TableVersion::TimestampAsOf(time) => Ok(AsOf::Timestamp(Box::new(time.clone()))),
        TableVersion::VersionAsOf(point) if let Some(point) = text(point) => Ok(AsOf::Version(point)),
        other => unsupported(other.to_string().trim()),
    }
}

/// Tables are looked up before anything is computed, so only a literal or a parameter will do.
fn text(expr: &ast::Expr) -> Option<Text> {
    let ast::Expr::Value(literal) = expr else { return None };
    match &literal.value {
        ast::Value::SingleQuotedString(text) | ast::Value::Number(text, _) => Some(Text::Literal(text.clone())),
        ast::Value::Placeholder(name) => parameter_index(name).map(Text::Parameter),
        _ => None,
    }
}
