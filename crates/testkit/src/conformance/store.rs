//! What the orchestrator relies on in a store. Each suite needs an empty one.

use std::sync::Arc;

use lightsout_orchestrator::ports::{Blobs, Commit, Expect, Store, Write};
use lightsout_orchestrator::table::{Table, transact};
use tokio::task::JoinSet;

pub async fn store(store: Arc<dyn Store>) {
    a_commit_is_all_or_nothing(&*store).await;
    a_version_never_comes_back(&*store).await;
    lists_are_ordered_and_bounded(&*store).await;
    no_update_is_lost_under_contention(store).await;
}

fn write(table: &'static str, key: &str, expect: Expect, body: Option<&str>) -> Write {
    Write { table, key: key.to_owned(), expect, body: body.map(str::to_owned) }
}

async fn commit(store: &dyn Store, writes: impl Into<Vec<Write>>) -> Commit {
    store.commit(writes.into()).await.unwrap()
}

async fn a_commit_is_all_or_nothing(store: &dyn Store) {
    let first = write("atomic", "a", Expect::Absent, Some(r#""é\u0000""#));
    assert_eq!(commit(store, [first.clone()]).await, Commit::Done);
    assert_eq!(store.get("atomic", "a").await.unwrap().map(|record| record.body), first.body);

    assert_eq!(
        commit(store, [write("other", "b", Expect::Anything, Some("2")), first]).await,
        Commit::Conflict
    );
    assert_eq!(store.get("other", "b").await.unwrap(), None);
    assert_eq!(store.get("other", "a").await.unwrap(), None);
}

async fn a_version_never_comes_back(store: &dyn Store) {
    let put = |expect| [write("versions", "a", expect, Some("1"))];
    assert_eq!(commit(store, put(Expect::Absent)).await, Commit::Done);
    let seen = Expect::Version(store.get("versions", "a").await.unwrap().unwrap().version);

    assert_eq!(commit(store, [write("versions", "a", seen, None)]).await, Commit::Done);
    assert_eq!(commit(store, put(seen)).await, Commit::Conflict);
    assert_eq!(commit(store, put(Expect::Absent)).await, Commit::Done);
    assert_eq!(commit(store, put(seen)).await, Commit::Conflict);
}

const KEYS: [&str; 7] = ["a/2", "a/10", "a/é", "a/Z", "a%", "b/1", "A/1"];

async fn lists_are_ordered_and_bounded(store: &dyn Store) {
    assert_eq!(
        commit(store, KEYS.map(|key| write("lists", key, Expect::Anything, Some("1")))).await,
        Commit::Done
    );
    check_listing(async |prefix, after, limit| {
        store
            .list("lists", prefix, after, limit)
            .await
            .unwrap()
            .into_iter()
            .map(|record| record.key)
            .collect()
    })
    .await;
}

async fn check_listing(list: impl AsyncFn(&str, &str, usize) -> Vec<String>) {
    assert_eq!(list("a/", "", usize::MAX).await, ["a/10", "a/2", "a/Z", "a/é"]);
    assert_eq!(list("a/", "a/10", 2).await, ["a/2", "a/Z"]);
    assert_eq!(list("a%", "", 9).await, ["a%"]);
    assert_eq!(list("", "a/é", 9).await, ["b/1"]);
    assert!(list("a/", "b", 9).await.is_empty());
}

async fn no_update_is_lost_under_contention(store: Arc<dyn Store>) {
    const COUNTER: Table<u32> = Table::new("counter");
    let mut writers = JoinSet::new();
    for _ in 0..20 {
        let store = store.clone();
        writers.spawn(async move {
            let increment = || async {
                let row = COUNTER.get_or_default(&*store, "count").await?;
                tokio::task::yield_now().await;
                Ok((vec![COUNTER.put("count", &(row.value + 1), row.expect)], ()))
            };
            transact(&*store, increment).await.unwrap();
        });
    }
    writers.join_all().await;
    assert_eq!(COUNTER.get_or_default(&*store, "count").await.unwrap().value, 20);
}

pub async fn blobs(blobs: &dyn Blobs) {
    for key in KEYS {
        blobs.put(key, b"first".to_vec()).await.unwrap();
    }
    blobs.put("a/2", vec![0, 255]).await.unwrap();
    assert_eq!(blobs.get("a/2").await.unwrap(), Some(vec![0, 255]));
    assert_eq!(blobs.get("a/3").await.unwrap(), None);
    check_listing(async |prefix, after, limit| blobs.keys(prefix, after, limit).await.unwrap())
        .await;

    blobs.delete("a/").await.unwrap();
    assert_eq!(blobs.keys("", "", 9).await.unwrap(), ["A/1", "a%", "b/1"]);
}
