use tarn_error::Detail;
use tarn_store::{Location, Storage};

#[tokio::test]
async fn a_file_appears_only_when_it_is_finished() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, inner) =
        (Storage::default(), Location::from_path(folder.path()).unwrap().join("new/k=a%2Fb").unwrap());
    let file = inner.join("f").unwrap();
    let mut abandoned = storage.upload(inner.join("abandoned").unwrap()).await.unwrap();
    abandoned.write("lost".into()).await.unwrap();
    drop(abandoned);
    let mut upload = storage.upload(file.clone()).await.unwrap();
    upload.write("hello ".into()).await.unwrap();
    upload.write("world".into()).await.unwrap();
    assert_eq!(storage.get(&file).await.unwrap_err().detail(), Some(&Detail::MissingFile));

    upload.finish().await.unwrap();
    assert_eq!(std::fs::read(folder.path().join("new/k=a%2Fb/f")).unwrap(), b"hello world");
    assert_eq!(storage.list(&inner).await.unwrap(), std::slice::from_ref(&file));
    assert_eq!(storage.get_tail(&file, 100).await.unwrap(), ("hello world".into(), 11));
    assert_eq!(storage.get_ranges(&file, &[0..2, 6..8]).await.unwrap(), ["he", "wo"]);
}
