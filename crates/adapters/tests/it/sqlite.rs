use std::sync::Arc;

use lightsout_adapters::sqlite::Sqlite;
use lightsout_orchestrator::ports::{Commit, Expect, Store, Write};
use lightsout_testkit::conformance;
use lightsout_testkit::world::MemoryStore;

#[tokio::test]
async fn sqlite_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = Arc::new(Sqlite::open(&folder.path().join("store.db")).unwrap());
    conformance::blobs(&*sqlite).await;
    conformance::store(sqlite).await;
}

#[tokio::test]
async fn the_store_that_stories_use_conforms_too() {
    let memory = Arc::new(MemoryStore::default());
    conformance::blobs(&*memory).await;
    conformance::store(memory).await;
}

#[tokio::test]
async fn two_openers_see_and_respect_each_others_writes() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| Sqlite::open(&folder.path().join("store.db")).unwrap());
    let create =
        vec![Write { table: "t", key: "k".into(), expect: Expect::Absent, body: Some("1".into()) }];

    assert_eq!(first.commit(create.clone()).await, Ok(Commit::Done));
    assert_eq!(second.commit(create).await, Ok(Commit::Conflict));
    assert_eq!(second.get("t", "k").await.unwrap().unwrap().body, "1");
}

#[test]
fn a_newer_store_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&path).unwrap();

    assert!(Sqlite::open(&path).err().unwrap().to_string().ends_with("upgrade lightsout"));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}
