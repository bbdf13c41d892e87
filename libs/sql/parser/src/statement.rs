//! The syntax tree of a statement. [`Statement`] has a variant for each kind.

use std::collections::BTreeMap;

use sqlparser::ast::Expr;
use tarn_format::{Alteration, NestedField, Term};

use crate::{Query, RefStatement, RowStatement};

/// A dotted name as it was written, without its quotes.
pub type Name = Vec<String>;

/// Keys and values of `TBLPROPERTIES` and the like.
pub type Properties = BTreeMap<String, String>;

/// The setting that `SET TIME ZONE` changes.
pub const TIME_ZONE: &str = "spark.sql.session.timeZone";

/// The setting that chooses the dialect.
pub const DIALECT: &str = "dialect";
/// The setting that says whether `"a"` is a name in the `spark` dialect, or text.
pub const DOUBLE_QUOTED_NAMES: &str = "spark.sql.ansi.doubleQuotedIdentifiers";

/// One statement.
#[derive(Clone, Debug)]
pub enum Statement {
    /// A query, or `EXPLAIN` of one.
    Query(Query),
    /// A listing.
    Show(Show),
    /// A change to the namespaces and tables of a branch.
    Write(Write),
    /// `COPY ... TO`
    Copy(CopyTo),
    /// `USE name`
    Use {
        /// A namespace, or a catalog and a ref.
        name: Name,
        /// Whether the statement said `NAMESPACE`, so that the name cannot be a ref.
        only_namespace: bool,
    },
    /// `CALL procedure([name =>] value, ...)`
    Call { procedure: Name, arguments: Vec<(Option<String>, Expr)> },
    /// `CREATE TEMPORARY VIEW`
    TemporaryView(CreateView),
    /// `SET key = value`
    Set { key: String, value: String },
    /// `RESET [key]`
    Reset(Option<String>),
    /// `REFRESH TABLE`, `CACHE TABLE` or `UNCACHE TABLE` with a name that must exist, or `CLEAR CACHE`. Tarn's caches
    /// are never stale, so none of them has an effect.
    Refresh(Option<Name>),
    /// `BEGIN`, `COMMIT` or `ROLLBACK`
    Transaction(TransactionStep),
    /// A statement about branches and tags.
    Ref {
        /// The statement itself.
        statement: RefStatement,
        /// The name after `IN`.
        catalog: Option<String>,
    },
}

/// `COPY {table | (query)} TO 'path' [(FORMAT name, OVERWRITE)]`
#[derive(Clone, Debug)]
pub struct CopyTo {
    /// The rows.
    pub query: Query,
    /// The file to write.
    pub path: String,
    /// The name after `FORMAT`.
    pub format: Option<String>,
    /// Whether a file that exists is replaced.
    pub overwrite: bool,
}

/// The start or end of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStep {
    /// `BEGIN`
    Begin,
    /// `COMMIT`
    Commit,
    /// `ROLLBACK`
    Rollback,
}

/// A listing. A `pattern` has `*` for any text and `|` between alternatives.
#[derive(Clone, Debug)]
pub enum Show {
    /// `SHOW NAMESPACES [IN parent] [LIKE pattern]`
    Namespaces { parent: Option<Name>, pattern: Option<String> },
    /// `SHOW TABLES [IN namespace] [LIKE pattern]`
    Tables { namespace: Option<Name>, pattern: Option<String> },
    /// `SHOW VIEWS [IN namespace] [LIKE pattern]`
    Views { namespace: Option<Name>, pattern: Option<String> },
    /// `SHOW CREATE TABLE table`
    Create(Name),
    /// `DESCRIBE [EXTENDED] table`
    Describe { name: Name, extended: bool },
    /// `DESCRIBE NAMESPACE name`
    Namespace(Name),
    /// `SHOW TBLPROPERTIES table [(keys)]`
    Properties(Name, Option<Vec<String>>),
    /// `SHOW CURRENT NAMESPACE`
    CurrentNamespace,
    /// `SHOW CATALOGS [LIKE pattern]`
    Catalogs(Option<String>),
    /// `SHOW COLUMNS IN table`
    Columns(Name),
    /// `SHOW PARTITIONS table [PARTITION (field = value, ...)]`
    Partitions { table: Name, wanted: Vec<(String, String)> },
    /// `SHOW FUNCTIONS [LIKE pattern]`
    Functions(Option<String>),
    /// `DESCRIBE FUNCTION [EXTENDED] name`
    Function { name: String, extended: bool },
    /// `DESCRIBE [QUERY] query`
    QueryColumns(Query),
    /// `SET [key]`
    Settings(Option<String>),
}

/// A change to the namespaces and tables of a branch.
#[derive(Clone, Debug)]
pub enum Write {
    /// `CREATE NAMESPACE`
    CreateNamespace { name: Name, if_not_exists: bool, properties: Properties },
    /// `ALTER NAMESPACE`. A property with no value is removed.
    AlterNamespace { name: Name, properties: BTreeMap<String, Option<String>> },
    /// `DROP NAMESPACE`
    DropNamespace { name: Name, if_exists: bool, cascade: bool },
    /// `CREATE TABLE`
    CreateTable(CreateTable),
    /// `DROP TABLE`
    DropTable { name: Name, if_exists: bool },
    /// `ALTER TABLE`. A change that sets a default comes with the expression for it.
    Alter { table: Name, changes: Vec<TableChange> },
    /// `ALTER TABLE|VIEW ... RENAME TO`
    Rename { from: Name, to: Name, only_view: bool },
    /// `ALTER VIEW ... SET|UNSET TBLPROPERTIES`
    AlterView { name: Name, change: Alteration },
    /// `CREATE VIEW`
    CreateView(CreateView),
    /// `DROP VIEW`
    DropView { name: Name, if_exists: bool },
    /// `CREATE CHECK`
    CreateCheck(CreateCheck),
    /// `DROP CHECK`
    DropCheck { name: Name, if_exists: bool },
    /// `INSERT`
    Insert(Insert),
    /// `DELETE`, `TRUNCATE`, `UPDATE` or `MERGE INTO`
    Rows(RowStatement),
}

/// `INSERT INTO|OVERWRITE table [PARTITION (...)] [(columns)] source`
#[derive(Clone, Debug)]
pub struct Insert {
    /// The table.
    pub table: Name,
    /// Whether the new rows replace old ones.
    pub overwrite: bool,
    /// Partition columns, each with the value that all rows get, if it is fixed.
    pub partition: Vec<(String, Option<Expr>)>,
    /// The columns that the source fills; none for all.
    pub columns: Option<Vec<String>>,
    /// Whether the source's own names say which columns it fills.
    pub is_by_name: bool,
    /// The rows.
    pub source: Query,
}

/// `CREATE TABLE`
#[derive(Clone, Debug)]
pub struct CreateTable {
    /// The table.
    pub name: Name,
    /// Whether the new table takes the place of an existing table.
    pub or_replace: bool,
    /// Whether an existing table is no error.
    pub if_not_exists: bool,
    /// The columns, with field ids of zero, and their defaults. Empty if they come from the query.
    pub columns: Vec<ColumnDefinition>,
    /// The partition fields.
    pub partitioning: Vec<Term>,
    /// The table properties. A comment is the property `comment`.
    pub properties: Properties,
    /// The fields by which rows are sorted when they are written.
    pub order: Vec<tarn_format::SortTerm>,
    /// The identifier fields.
    pub identifiers: Vec<Name>,
    /// Whether the identifier fields are a primary key.
    pub has_primary_key: bool,
    /// The table after `LIKE`, whose definition the new one starts from.
    pub like: Option<Name>,
    /// The query after `AS`.
    pub query: Option<Query>,
}

/// `CREATE VIEW`
#[derive(Clone, Debug)]
pub struct CreateView {
    /// The view.
    pub name: Name,
    /// Whether the new view takes the place of an existing view.
    pub or_replace: bool,
    /// Whether an existing view is no error.
    pub if_not_exists: bool,
    /// Names for the view's columns, in place of the query's.
    pub columns: Option<Vec<ViewColumn>>,
    /// The view's properties.
    pub properties: Properties,
    /// The query as it was written.
    pub sql: String,
    /// The query.
    pub query: Query,
}

/// `CREATE [OR REPLACE] CHECK name AS query`
#[derive(Clone, Debug)]
pub struct CreateCheck {
    /// The check.
    pub name: Name,
    /// Whether the new check takes the place of an existing check.
    pub or_replace: bool,
    /// The query as it was written.
    pub sql: String,
    /// The query, which must give no rows.
    pub query: Query,
}

/// `name [COMMENT 'text']`, in the list of a view's columns.
#[derive(Clone, Debug)]
pub struct ViewColumn {
    /// The column's name.
    pub name: String,
    /// The column's comment.
    pub comment: Option<String>,
}

/// The order that a procedure puts rows in.
#[derive(Clone, Debug)]
pub enum Ordering {
    /// By each key in turn.
    Keys(Vec<tarn_format::SortTerm>),
    /// `zorder(columns)`
    Z(Vec<Name>),
}

/// A column of `CREATE TABLE` or `ADD COLUMN`.
#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    /// The column, without its default.
    pub field: NestedField,
    /// The expression after `DEFAULT`.
    pub default: Option<Expr>,
}

/// One change of `ALTER TABLE`.
#[derive(Clone, Debug)]
pub struct TableChange {
    /// The change, without the value of a default.
    pub alteration: Alteration,
    /// The expression for the default that the change sets, if it sets one.
    pub default: Option<Expr>,
}

impl From<Alteration> for TableChange {
    fn from(alteration: Alteration) -> Self {
        Self { alteration, default: None }
    }
}
