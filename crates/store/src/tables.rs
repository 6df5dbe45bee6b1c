//! Work on every table: copying a store into another, and sealing its contents again.

use crate::sql::{Cell, Statement, sql};
use crate::{Connection, Result, Store};
use retoma_mask::Sealed;

const ROWS_PER_READ: usize = 200;
const LARGE_ROWS_PER_READ: usize = 16;

/// Each table that holds data, with its primary key, which is its first columns. `format` and `nodes` are a store's own.
pub const TABLES: [(&str, &str); 22] = [
    ("shared", "name"),
    ("runs", "id"),
    ("journal", "run, first"),
    ("records", "run, name, part"),
    ("evidence", "run, number"),
    ("outbox", "run, number"),
    ("starts", "name"),
    ("kept", "space, name"),
    ("batches", "run, number"),
    ("items", "run, batch, position"),
    ("writes", "run, number"),
    ("label_terms", "term, run"),
    ("key_claims", "name"),
    ("inbox", "run, kind"),
    ("signals", "run, name"),
    ("questions", "run, number"),
    ("file_changes", "run, number"),
    ("deployments", "number"),
    ("principals", "name"),
    ("sessions", "hash"),
    ("sign_in_attempts", "name"),
    ("audit", "id"),
];

fn list_parameters(count: usize) -> String {
    (1..=count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

/// Reads a table in pages. Its statements are leaked, which a command does once for each table.
struct Cursor {
    table: &'static str,
    key_length: usize,
    first_page: &'static str,
    next_page: &'static str,
    delete: &'static str,
    insert: Option<&'static str>,
    last_key: Vec<Cell>,
}

impl Cursor {
    fn new((table, key): (&'static str, &str)) -> Self {
        let key_length = key.split(',').count();
        let limit = if table == "file_changes" { LARGE_ROWS_PER_READ } else { ROWS_PER_READ };
        let (order, parameters) = (format!("ORDER BY {key} LIMIT {limit}"), list_parameters(key_length));
        Self {
            first_page: format!("SELECT * FROM {table} {order}").leak(),
            next_page: format!("SELECT * FROM {table} WHERE ({key}) > ({parameters}) {order}").leak(),
            delete: format!("DELETE FROM {table} WHERE ({key}) = ({parameters})").leak(),
            insert: None,
            last_key: Vec::new(),
            table,
            key_length,
        }
    }

    /// Empty at the end.
    async fn read_page(&mut self, connection: &mut Connection) -> Result<Vec<Vec<Cell>>> {
        let text = if self.last_key.is_empty() { self.first_page } else { self.next_page };
        let replies = connection.run(&[&Statement { text, params: self.last_key.clone() }]).await?;
        let rows: Vec<Vec<Cell>> =
            replies.into_iter().flat_map(|reply| reply.rows).map(|row| row.0.collect()).collect();
        rows.last().inspect(|last| self.last_key = last[..self.key_length].to_vec());
        Ok(rows)
    }

    fn create_insert(&mut self, row: Vec<Cell>) -> Statement {
        let create = || &*format!("INSERT INTO {} VALUES ({})", self.table, list_parameters(row.len())).leak();
        Statement { text: self.insert.get_or_insert_with(create), params: row }
    }
}

impl Store {
    /// A connection of its own, since the workers reconnect in the middle of a transaction.
    async fn open_for_long_work(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.shared).await?;
        connection.define("{postgres} SET idle_in_transaction_session_timeout = 0").await.map(|()| connection)
    }

    /// Copies one snapshot of this store into `target`, in one transaction. Returns false if `target` is not empty.
    pub async fn copy_to(&self, target: &Self) -> Result<bool> {
        let (mut source, mut destination) = (self.open_for_long_work().await?, target.open_for_long_work().await?);
        source.define("BEGIN;\n{postgres} SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?;
        destination.begin_alone().await?;
        for table in TABLES.into_iter().filter(|(name, _)| *name != "shared") {
            if !Cursor::new(table).read_page(&mut destination).await?.is_empty() {
                return Ok(false);
            }
        }
        destination.define("DELETE FROM shared").await?;
        for table in TABLES {
            let mut cursor = Cursor::new(table);
            while let rows = cursor.read_page(&mut source).await?
                && !rows.is_empty()
            {
                let inserts: Vec<_> = rows.into_iter().map(|row| cursor.create_insert(row)).collect();
                destination.run(&inserts.iter().collect::<Vec<_>>()).await?;
            }
        }
        destination.define("COMMIT;\n{postgres} ANALYZE runs, items, writes, journal, records").await.map(|()| true)
    }

    /// Replaces each sealed value with what `reseal` gives for it, if anything. No other process may use the store.
    pub async fn reseal_all(&self, reseal: impl Fn(&Sealed) -> Option<Sealed>) -> Result<()> {
        let mut connection = self.open_for_long_work().await?;
        for table in TABLES {
            let mut cursor = Cursor::new(table);
            while let rows = cursor.read_page(&mut connection).await?
                && !rows.is_empty()
            {
                let mut all = vec![sql!(connection.begin())];
                for mut row in rows {
                    let mut has_changed = false;
                    for cell in &mut row {
                        if let Cell::Bytes(bytes) = cell
                            && let Some(sealed) = reseal(&Sealed::from_store(bytes.clone()))
                        {
                            (*cell, has_changed) = (sealed.into(), true);
                        }
                    }
                    if has_changed {
                        all.push(Statement { text: cursor.delete, params: row[..cursor.key_length].to_vec() });
                        all.push(cursor.create_insert(row));
                    }
                }
                all.push(sql!("COMMIT"));
                connection.run(&all.iter().collect::<Vec<_>>()).await?;
            }
        }
        // The old ciphertext would otherwise stay in free pages.
        connection.define(if self.has_leases() { "VACUUM" } else { "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)" }).await
    }

    /// Drops what belonged to the processes of the store that this one is a copy of.
    ///
    /// With `holds_runs`, runs may have gone on since the copy: none is served, and no cron time counts as missed.
    pub async fn detach_copy(&self, holds_runs: bool) -> Result<()> {
        let mut all = vec![
            sql!("SELECT CAST(1 AS BIGINT)"),
            sql!("DELETE FROM sessions"),
            sql!(
                "DELETE FROM shared WHERE name = $1 OR name LIKE 'gate/%' OR name LIKE 'lock/%'",
                crate::values::STORE_ID
            ),
            sql!(
                "UPDATE runs SET owner = NULL, wake_at = CASE WHEN served = 1 THEN updated_at END WHERE owner IS NOT NULL"
            ),
        ];
        if holds_runs {
            all.push(sql!(
                "UPDATE runs SET restored_at = $1, served = 0, wake_at = NULL WHERE state IS NOT NULL",
                self.now()
            ));
            all.push(sql!("DELETE FROM shared WHERE name LIKE 'cron %'"));
        }
        self.write(all).await.map(drop)
    }
}
