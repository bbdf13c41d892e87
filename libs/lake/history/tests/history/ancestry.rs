use std::collections::BTreeSet;

use proptest::prelude::*;
use tarn_history::Hash;

use crate::{at, block_on, fixture};

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    /// Each step commits to one of four branches, or merges another into it.
    #[test]
    fn merge_bases_are_the_maximal_common_ancestors(
        steps in prop::collection::vec((0..4usize, prop::option::weighted(0.25, 0..4usize)), 1..70),
    ) {
        block_on(async {
            let lake = fixture().await;
            let history = &lake.history;
            // Each commit with its ancestors and itself, by position.
            let mut commits = vec![(lake.first.clone(), BTreeSet::from([0]))];
            let mut heads = [0; 4];
            for (branch, source) in steps {
                let (target, mut ancestors) = commits[heads[branch]].clone();
                let draft = match source.map(|source| &commits[heads[source]]) {
                    None => history.draft(target),
                    Some((_, brought)) if brought.is_subset(&ancestors) => continue,
                    Some((source, brought)) => {
                        ancestors.extend(brought);
                        history.merge_draft(target, source.clone())
                    }
                };
                heads[branch] = commits.len();
                ancestors.insert(commits.len());
                commits.push((draft.commit("step", &at(0)).await.unwrap(), ancestors));
            }
            for (left, of_left) in &commits {
                for (right, of_right) in heads.map(|head| &commits[head]) {
                    let common: Vec<_> = of_left.intersection(of_right).copied().collect();
                    let best = common.iter().filter(|&a| !common.iter().any(|b| a != b && commits[*b].1.contains(a)));
                    let found = history.merge_bases(std::slice::from_ref(left), std::slice::from_ref(right)).await.unwrap();
                    let found: BTreeSet<Hash> = found.iter().map(|base| base.hash).collect();
                    assert_eq!(found, best.map(|position| commits[*position].0.hash).collect());
                    let since = history.since(std::slice::from_ref(left), right).await.unwrap();
                    let only_right = of_right.difference(of_left).map(|position| commits[*position].0.hash);
                    assert_eq!(BTreeSet::from_iter(since.iter().map(|commit| commit.hash)), only_right.collect());
                }
            }
        });
    }
}

#[tokio::test]
async fn a_merge_base_is_found_without_reading_a_long_stretch() {
    let lake = fixture().await;
    let mut line = vec![lake.first.clone()];
    for step in 0..255 {
        line.push(lake.history.draft(line[step].clone()).commit("step", &at(0)).await.unwrap());
    }
    let side = lake.history.draft(line[3].clone()).commit("side", &at(0)).await.unwrap();
    let skipped: Vec<_> = line[130..250].iter().map(|commit| commit.hash.to_string()).collect();
    for file in lake.files("commits").iter().filter(|file| skipped.iter().any(|hash| file.ends_with(hash))) {
        std::fs::remove_file(file).unwrap();
    }
    let bases = lake.cold().merge_bases(&line[255..], &[side]).await.unwrap();
    assert_eq!(Vec::from_iter(bases.iter().map(|base| base.hash)), [line[3].hash]);
}
