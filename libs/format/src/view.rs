//! A view's `metadata.json`.

use std::collections::BTreeMap;

use serde_json::json;
use uuid::Uuid;

use crate::{Error, Result, Schema, ViewMetadata};

/// The name of Tarn's SQL among a view's representations.
const DIALECT: &str = "tarn";
/// The key in a version's summary that lists the query's own names for the view's columns.
const QUERY_COLUMNS: &str = "query-columns";

/// A view's query, with all that its meaning depends on.
#[derive(Clone, Debug)]
pub struct ViewQuery {
    /// The text.
    pub sql: String,
    /// The namespace of its bare table names.
    pub namespace: Vec<String>,
    /// What the query calls each of the view's columns. A `*` may give more columns later.
    pub columns: Vec<String>,
    /// The view's columns.
    pub schema: Schema,
}

impl ViewQuery {
    /// The current version of a view. One that has no SQL in Tarn's dialect is refused.
    pub fn of(view: &ViewMetadata) -> Result<Self> {
        let version = view.current_version();
        let texts = || version.representations().iter().map(|iceberg::spec::ViewRepresentation::Sql(text)| text);
        let Some(own) = texts().find(|text| text.dialect.eq_ignore_ascii_case(DIALECT)) else {
            let dialects = texts().map(|text| text.dialect.as_str()).collect::<Vec<_>>().join(" and ");
            return Err(Error::Unsupported(format!(
                "it is written for {dialects}, whose SQL can mean something else in Tarn"
            )));
        };
        let schema = view.current_schema().as_ref().clone();
        let columns = match version.summary().get(QUERY_COLUMNS) {
            Some(names) => serde_json::from_str(names)?,
            None => schema.as_struct().fields().iter().map(|field| field.name.clone()).collect(),
        };
        Ok(Self { sql: own.sql.clone(), namespace: version.default_namespace().to_vec(), columns, schema })
    }

    /// The metadata of a view with this one version. Earlier versions are in the lake's history.
    pub fn into_metadata(
        self,
        (uuid, location): (Uuid, String),
        properties: &BTreeMap<String, String>,
        now_ms: i64,
    ) -> Result<ViewMetadata> {
        Ok(serde_json::from_value(json!({
            "format-version": 1,
            "view-uuid": uuid.to_string(),
            "location": location,
            "properties": properties,
            "current-version-id": 1,
            "version-log": [{ "version-id": 1, "timestamp-ms": now_ms }],
            "versions": [{
                "version-id": 1,
                "timestamp-ms": now_ms,
                "schema-id": self.schema.schema_id(),
                "default-namespace": self.namespace,
                "summary": { "engine-name": DIALECT, QUERY_COLUMNS: json!(self.columns).to_string() },
                "representations": [{ "type": "sql", "dialect": DIALECT, "sql": self.sql }],
            }],
            "schemas": [self.schema],
        }))?)
    }
}

/// Whether two views have the same query and columns.
pub fn same_query(a: &ViewMetadata, b: &ViewMetadata) -> bool {
    let (first, second) = (a.current_version(), b.current_version());
    first.representations() == second.representations()
        && first.default_namespace() == second.default_namespace()
        && a.current_schema().as_struct() == b.current_schema().as_struct()
}

/// The view with exactly these properties.
pub fn view_with_properties(view: &ViewMetadata, properties: BTreeMap<String, String>) -> Result<ViewMetadata> {
    let bare = view.clone().into_builder().remove_properties(&Vec::from_iter(view.properties().keys().cloned()));
    Ok(bare.set_properties(properties.into_iter().collect())?.build()?.metadata)
}
