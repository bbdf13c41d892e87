//! Namespaces and their properties.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::{Method, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use tarn_history::{Content, Key};
use tarn_writer::{Action, Change};

use super::error::{Failure, Result};
use super::scope::{Scope, committed, namespace};
use crate::front::LOCATION;
use crate::web::{no_content, reply};

type Properties = BTreeMap<String, String>;

impl Scope<'_> {
    pub(super) async fn list_namespaces(&self) -> Result<Response> {
        let parent = self.call.param("parent").map(namespace).transpose()?;
        let (keys, next) = self.page(parent.as_ref(), |content| matches!(content, Content::Namespace(_))).await?;
        Ok(reply(&json!({ "namespaces": Vec::from_iter(keys.iter().map(Key::parts)), "next-page-token": next })))
    }

    pub(super) async fn load_namespace(&self, key: &Key) -> Result<Response> {
        let (key, mut properties) = self.namespace(key).await?;
        if self.call.method == Method::HEAD {
            return Ok(no_content());
        }
        // Trino makes no table in a namespace that has no location.
        let folder = tarn_table::namespace_folder(&self.front.places.warehouse, key.parts())?;
        properties.entry(LOCATION.to_owned()).or_insert_with(|| folder.to_string());
        Ok(reply(&json!({ "namespace": key.parts(), "properties": properties })))
    }

    pub(super) async fn create_namespace(&self) -> Result<Response> {
        #[derive(Deserialize)]
        struct Request {
            namespace: Vec<String>,
            properties: Option<Properties>,
        }
        let Request { namespace, properties } = self.call.json()?;
        let (key, properties) = (Key::new(namespace)?, properties.unwrap_or_default());
        let changes = async {
            self.front.check_namespace(&properties)?;
            // The spec has no 404 for this call.
            let key = self.vacant(&key).await.map_err(|failure| match failure.status {
                StatusCode::NOT_FOUND => Failure { status: StatusCode::BAD_REQUEST, ..failure },
                _ => failure,
            })?;
            Ok(vec![Change { key, action: Action::CreateNamespace(properties) }])
        };
        committed(self.commit(format!("Create namespace {key}"), changes).await?.load_namespace(&key).await)
    }

    pub(super) async fn drop_namespace(&self, key: Key) -> Result<Response> {
        let changes = async {
            self.require_commit(&key)?;
            self.namespace(&key).await?;
            if let Some(child) = self.front.history.children(&self.head, Some(&key), None, 1).await?.pop() {
                let message =
                    format!("the namespace {key} is not empty: it holds the {} {}", child.content.noun(), child.key);
                return Err(Failure { status: StatusCode::CONFLICT, kind: "NamespaceNotEmptyException", message });
            }
            Ok(vec![Change { key: key.clone(), action: Action::DropNamespace }])
        };
        self.commit(format!("Drop namespace {key}"), changes).await.map(|_| no_content())
    }

    pub(super) async fn update_namespace(&self, key: Key) -> Result<Response> {
        #[derive(Deserialize)]
        struct Request {
            removals: Option<BTreeSet<String>>,
            updates: Option<Properties>,
        }
        let Request { removals, updates } = self.call.json()?;
        let (removals, updates) = (removals.unwrap_or_default(), updates.unwrap_or_default());
        if let Some(name) = removals.iter().find(|name| updates.contains_key(*name)) {
            return Err(Failure::unprocessable(format!("the property {name} is both set and removed")));
        }
        let changes = async {
            self.namespace(&key).await?;
            self.front.check_namespace(&updates)?;
            let set = updates.iter().map(|(name, value)| (name.clone(), Some(value.clone())));
            let edits = removals.iter().map(|name| (name.clone(), None)).chain(set).collect();
            Ok(vec![Change { key: key.clone(), action: Action::UpdateNamespace(edits) }])
        };
        let mut landed = self.commit(format!("Alter namespace {key}"), changes).await?;
        committed(
            async {
                landed.head = self.front.history.commit(landed.head.parents[0]).await?;
                let (_, before) = landed.namespace(&key).await?;
                let (removed, missing): (Vec<_>, Vec<_>) = removals.iter().partition(|name| before.contains_key(*name));
                Ok(reply(&json!({ "updated": Vec::from_iter(updates.keys()), "removed": removed, "missing": missing })))
            }
            .await,
        )
    }
}
