//! What a commit holds, and how two differ.

use axum::http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tarn_auth::Level;
use tarn_history::{Commit, Difference, Entry, Key};

use super::error::{Failure, Result};
use super::filter::{Filter, Variables, key_variable};
use super::model::{Address, ContentKey, content_id, encode_key, key_json, parse_key, type_name};
use super::references::Point;
use super::{Nessie, page};

/// Nessie has tables outside any namespace. Tarn keeps those in this one.
const DEFAULT_NAMESPACE: &str = "default";

pub(super) fn in_namespace(key: &Key) -> Result<Key> {
    Ok(if key.parent().is_some() { key.clone() } else { Key::new([DEFAULT_NAMESPACE, key.name()])? })
}

/// Nessie sorts keys part by part.
fn rank(key: &Key) -> Vec<String> {
    key.parts().iter().map(|part| part.to_lowercase()).collect()
}

impl Nessie<'_> {
    pub(super) async fn find(self, commit: &Commit, key: &Key) -> Result<Option<Entry>> {
        match self.front.history.get(commit, key).await? {
            None if key.parent().is_none() => {
                let entry = self.front.history.get(commit, &in_namespace(key)?).await?;
                Ok(entry.filter(|entry| entry.content.object().is_some()))
            }
            entry => Ok(entry),
        }
    }

    /// As much of what a key stands for as the caller may read.
    pub(super) async fn read(self, point: &Point, key: &Key) -> Result<Option<Entry>> {
        if !point.rights.shows(key) && !point.rights.shows(&in_namespace(key)?) {
            let place = point.found.as_ref().map_or_else(|| point.commit.hash.to_string(), |found| found.name.clone());
            return Err(self.front.caller.lacks(Level::Read, key, place).into());
        }
        Ok(self.find(&point.commit, key).await?.and_then(|entry| point.rights.shown(entry)))
    }

    /// All that the caller may read in a commit.
    pub(super) async fn read_all(self, point: &Point) -> Result<Vec<Entry>> {
        let entries = self.front.history.entries(&point.commit).await?;
        Ok(entries.into_iter().filter_map(|entry| point.rights.shown(entry)).collect())
    }

    pub(super) async fn content(self, at: &Address, key: &str) -> Result<Json> {
        let (point, key) = (self.resolve(at).await?, parse_key(key)?);
        let missing =
            || Failure::new(StatusCode::NOT_FOUND, "CONTENT_NOT_FOUND", format!("there is nothing called {key}"));
        let entry = self.read(&point, &key).await?.ok_or_else(missing)?;
        Ok(json!({ "content": self.content_json(&entry).await?, "effectiveReference": point.json() }))
    }

    pub(super) async fn contents(self, at: &Address) -> Result<Json> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Request {
            requested_keys: Vec<ContentKey>,
        }
        let keys: Result<Vec<_>> = match self.call.method {
            Method::GET => self.call.params("key").map(parse_key).collect(),
            _ => {
                self.call.json::<Request>()?.requested_keys.into_iter().map(|key| Ok(Key::new(key.elements)?)).collect()
            }
        };
        let (point, mut contents) = (self.resolve(at).await?, Vec::new());
        for key in keys? {
            if let Some(entry) = self.read(&point, &key).await? {
                contents.push(json!({ "key": key_json(&key), "content": self.content_json(&entry).await? }));
            }
        }
        Ok(self.with_reference(json!({ "contents": contents }), "effectiveReference", &point))
    }

    pub(super) async fn entries(self, at: &Address) -> Result<Json> {
        let point = self.resolve(at).await?;
        let entries = Filter::of(self.call)?.select(self.read_all(&point).await?, |entry| Variables {
            values: vec![("entry", key_variable(&entry.key, ("contentType", type_name(&entry.content))))],
            commit: None,
        })?;
        let (entries, next) = self.page_of(entries, |entry| &entry.key)?;
        let (with_content, mut items) = (self.call.parsed("content", "true or false")? == Some(true), Vec::new());
        for entry in &entries {
            let mut item = json!({ "name": key_json(&entry.key), "type": type_name(&entry.content) });
            if !self.is_v1 {
                item["contentId"] = content_id(entry).to_string().into();
            }
            if with_content {
                item["content"] = self.past_content_json(entry).await?;
            }
            items.push(item);
        }
        Ok(self.with_reference(page("entries", items, next.as_deref()), "effectiveReference", &point))
    }

    pub(super) async fn diff(self, from: &Address, to: &Address) -> Result<Json> {
        let (from, to) = (self.resolve(from).await?, self.resolve(to).await?);
        let mut differences = self.front.history.diff(&from.commit, &to.commit).await?;
        differences.retain(|own| [&from, &to].iter().all(|point| point.rights.allows(Level::Read, &own.key)));
        differences.retain(|Difference { from, to, .. }| !Entry::same(from.as_ref(), to.as_ref()));
        let differences = Filter::of(self.call)?.select(differences, |Difference { key, from, to }| {
            let kind = to.as_ref().or(from.as_ref()).map_or("", |entry| type_name(&entry.content));
            Variables { values: vec![("key", key_variable(key, ("contentType", kind)))], commit: None }
        })?;
        let ((differences, next), mut items) = (self.page_of(differences, |difference| &difference.key)?, Vec::new());
        for Difference { key, from, to } in &differences {
            let mut item = json!({ "key": key_json(key), "from": null, "to": null });
            for (side, entry) in [("from", from), ("to", to)] {
                if let Some(entry) = entry {
                    item[side] = self.past_content_json(entry).await?;
                }
            }
            items.push(item);
        }
        if self.is_v1 {
            return Ok(json!({ "diffs": items }));
        }
        let answer = self.with_reference(page("diffs", items, next.as_deref()), "effectiveFromReference", &from);
        Ok(self.with_reference(answer, "effectiveToReference", &to))
    }

    fn with_reference(self, mut answer: Json, field: &str, point: &Point) -> Json {
        if !self.is_v1 {
            answer[field] = point.json();
        }
        answer
    }

    /// The items whose keys the call asks for, as far as they fit its page, and where that ends if there are more.
    fn page_of<T>(self, mut items: Vec<T>, key: fn(&T) -> &Key) -> Result<(Vec<T>, Option<String>)> {
        let (size, after) = self.paging(usize::MAX)?;
        let bound = |text: Option<&str>| text.map(|text| parse_key(text).map(|key| rank(&key))).transpose();
        let [min, max, prefix] = ["min-key", "max-key", "prefix-key"].map(|name| bound(self.call.param(name)));
        let (min, max, prefix, after) = (min?, max?, prefix?, bound(after.as_deref())?);
        let only = self.call.params("key").map(parse_key).collect::<Result<Vec<_>>>()?;
        items.retain(|item| {
            let own = rank(key(item));
            (only.is_empty() || only.contains(key(item)))
                && prefix.as_ref().is_none_or(|prefix| own.starts_with(prefix))
                && min.as_ref().is_none_or(|min| own >= *min)
                && max.as_ref().is_none_or(|max| own <= *max)
                && after.as_ref().is_none_or(|after| own > *after)
        });
        items.sort_by_cached_key(|item| rank(key(item)));
        let next = (items.len() > size).then(|| encode_key(key(&items[size - 1]).parts()));
        items.truncate(size);
        Ok((items, next))
    }
}
