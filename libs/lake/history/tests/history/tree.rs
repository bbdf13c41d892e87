use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use tarn_history::{ChangeKind, Commit, Content, History, Key};

use crate::{at, block_on, fixture};

type Model = BTreeMap<Key, Content>;

fn key(number: usize) -> Key {
    Key::new([format!("n{}", number % 3), format!("T{}", number / 3)]).unwrap()
}

fn content(value: usize) -> Content {
    Content::Namespace([("value".to_owned(), value.to_string())].into())
}

async fn commit(
    history: &History,
    parent: &Arc<Commit>,
    edits: impl Iterator<Item = (Key, Option<Content>)>,
) -> Arc<Commit> {
    let mut draft = history.draft(parent.clone());
    edits.for_each(|(key, content)| draft.set(key, content, ChangeKind::Metadata));
    draft.commit("edit", &at(0)).await.unwrap()
}

async fn list_in_pages(history: &History, commit: &Commit, parent: &Key) -> Model {
    let mut found = Model::new();
    loop {
        let page = history.children(commit, Some(parent), found.keys().last(), 45).await.unwrap();
        if page.is_empty() {
            return found;
        }
        found.extend(page.into_iter().map(|entry| (entry.key, entry.content)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    /// Runs of up to 2,500 keys make the tree grow to three levels and empty out again.
    #[test]
    fn lookups_listings_and_diffs_agree_with_a_map(
        runs in prop::collection::vec((0..2000usize, prop_oneof![1..4usize, 1..2500usize], any::<bool>()), 1..7),
    ) {
        block_on(async {
            let lake = fixture().await;
            let mut versions = vec![(lake.first.clone(), Model::new())];
            for (step, (start, length, is_put)) in runs.into_iter().enumerate() {
                let (parent, mut model) = versions[step].clone();
                let edits = (start..start + length).map(|number| (key(number), is_put.then(|| content(step))));
                for (key, content) in edits.clone() {
                    drop(match content { Some(content) => model.insert(key, content), None => model.remove(&key) });
                }
                versions.push((commit(&lake.history, &parent, edits).await, model));
            }
            let (history, (last, model)) = (lake.cold(), &versions[versions.len() - 1]);
            for key in (0..4500).step_by(37).map(key) {
                assert_eq!(history.get(last, &key).await.unwrap().map(|entry| entry.content).as_ref(), model.get(&key));
            }
            let middle = Key::new(["N1"]).unwrap();
            let inside = model.clone().into_iter().filter(|(key, _)| key.parent().as_ref() == Some(&middle));
            assert_eq!(list_in_pages(&history, last, &middle).await, inside.collect());
            for (earlier, before) in &versions {
                let keys: BTreeSet<_> = before.keys().chain(model.keys()).filter(|key| before.get(key) != model.get(key)).collect();
                let expected: Vec<_> = keys.into_iter().map(|key| (key.clone(), before.get(key).cloned(), model.get(key).cloned())).collect();
                let found = history.diff(earlier, last).await.unwrap().into_iter();
                assert_eq!(Vec::from_iter(found.map(|d| (d.key, d.from.map(|e| e.content), d.to.map(|e| e.content)))), expected);
            }
        });
    }
}

#[tokio::test]
async fn one_edit_among_many_names_writes_and_compares_one_path() {
    let lake = fixture().await;
    let big = commit(&lake.history, &lake.first, (0..5000).map(|number| (key(number), Some(content(0))))).await;
    let before = lake.files("nodes");
    let edited = commit(&lake.history, &big, [(key(2500), Some(content(1)))].into_iter()).await;
    assert_eq!(lake.files("nodes").len() - before.len(), 2);

    // Only the leaves on that path are left to read.
    let holds =
        |file: &std::path::Path, text: &[u8]| std::fs::read(file).unwrap().windows(text.len()).any(|w| w == text);
    let other_leaves: Vec<_> =
        before.iter().filter(|file| holds(file, b"value") && !holds(file, b"n1\0t833\0")).collect();
    assert!(other_leaves.len() > 150);
    other_leaves.into_iter().for_each(|file| std::fs::remove_file(file).unwrap());
    assert_eq!(Vec::from_iter(lake.cold().diff(&big, &edited).await.unwrap().into_iter().map(|d| d.key)), [key(2500)]);
}

#[tokio::test]
async fn a_commit_whose_bytes_changed_is_reported_by_name() {
    let lake = fixture().await;
    let [file] = &lake.files("commits")[..] else { panic!("a new lake has one commit") };
    let mut bytes = std::fs::read(file).unwrap();
    bytes[5] ^= 1;
    std::fs::write(file, bytes).unwrap();
    let error = lake.cold().commit(lake.first.hash).await.unwrap_err().to_string();
    assert!(error.contains(&format!("{} is damaged", lake.first.hash)), "{error}");
}
