//! The one thread that writes. Changes that arrive while it waits for the disk share the next
//! flush, so throughput grows with load and every caller still waits for durability.

use std::iter;
use std::sync::mpsc;
use std::thread;

use lightsout_orchestrator::ports::{Commit, Expect, Write};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tokio::sync::oneshot;

const MAX_CHANGES_PER_FLUSH: usize = 512;

pub(super) enum Change {
    Records(Vec<Write>),
    Blob { key: String, bytes: Vec<u8> },
    DeleteBlobs { from: String, to: String },
}

type Reply = oneshot::Sender<Result<Commit, String>>;

pub(super) struct Writer {
    /// Unbounded, but each sender waits for its reply before it sends again.
    changes: mpsc::Sender<(Change, Reply)>,
}

impl Writer {
    pub(super) fn start(mut db: Connection) -> Self {
        let (changes, incoming) = mpsc::channel::<(Change, Reply)>();
        thread::spawn(move || {
            while let Ok(first) = incoming.recv() {
                let waiting =
                    iter::once(first).chain(incoming.try_iter()).take(MAX_CHANGES_PER_FLUSH);
                let (batch, replies): (Vec<_>, Vec<_>) = waiting.unzip();
                let flushed = flush(&mut db, &batch);
                for (index, reply) in replies.into_iter().enumerate() {
                    // A caller that has given up needs no answer.
                    let _ = reply
                        .send(flushed.as_ref().map(|all| all[index]).map_err(ToString::to_string));
                }
            }
        });
        Self { changes }
    }

    pub(super) async fn submit(&self, change: Change) -> Result<Commit, String> {
        const GONE: &str = "its writer has stopped";
        let (reply, answer) = oneshot::channel();
        self.changes.send((change, reply)).map_err(|_| GONE)?;
        answer.await.map_err(|_| GONE)?
    }
}

fn flush(db: &mut Connection, batch: &[Change]) -> rusqlite::Result<Vec<Commit>> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let outcomes =
        batch.iter().map(|change| make(&transaction, change)).collect::<Result<_, _>>()?;
    transaction.commit()?;
    Ok(outcomes)
}

fn make(db: &Connection, change: &Change) -> rusqlite::Result<Commit> {
    match change {
        Change::Records(writes) => return write_records(db, writes),
        Change::Blob { key, bytes } => db
            .prepare_cached("REPLACE INTO blobs (key, bytes) VALUES (?, ?)")?
            .execute(params![key, bytes])?,
        Change::DeleteBlobs { from, to } => db
            .prepare_cached("DELETE FROM blobs WHERE key >= ? AND key < ?")?
            .execute([from, to])?,
    };
    Ok(Commit::Done)
}

fn write_records(db: &Connection, writes: &[Write]) -> rusqlite::Result<Commit> {
    for write in writes.iter().filter(|write| write.expect != Expect::Anything) {
        let version: Option<i64> = db
            .prepare_cached("SELECT version FROM records WHERE tbl = ? AND key = ?")?
            .query_row([write.table, &write.key], |row| row.get(0))
            .optional()?;
        if !write.expect.holds_for(version.map(i64::cast_unsigned)) {
            return Ok(Commit::Conflict);
        }
    }
    for Write { table, key, body, .. } in writes {
        match body {
            Some(body) => db
                .prepare_cached("REPLACE INTO records (tbl, key, body) VALUES (?, ?, ?)")?
                .execute([*table, key, body])?,
            None => db
                .prepare_cached("DELETE FROM records WHERE tbl = ? AND key = ?")?
                .execute([*table, key])?,
        };
    }
    Ok(Commit::Done)
}
