use std::sync::Arc;

use tarn_store::{EmbeddedRefStore, RefStore};

use crate::contract::check_contract;

#[tokio::test]
async fn the_embedded_store_meets_the_contract_and_keeps_its_keys() {
    let folder = tempfile::tempdir().unwrap();
    check_contract(Arc::new(EmbeddedRefStore::open(folder.path()).unwrap())).await;
    let reopened = EmbeddedRefStore::open(folder.path()).unwrap();
    assert_eq!(reopened.get("b").await.unwrap().unwrap().value, "2");
}
