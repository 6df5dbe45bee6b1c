//! Values that outlive runs.

use crate::sql::{Statement, sql};
use crate::{AuditEntry, Result, Store};
use retoma_mask::Sealed;
use retoma_model::Millis;
use std::collections::HashSet;

pub(crate) const STORE_ID: &str = "id";

pub struct StoredValue {
    pub space: &'static str,
    pub name: String,
    pub body: Sealed,
    /// From then on, it may be removed.
    pub expires_at: Option<Millis>,
}

pub(crate) fn create_upsert(StoredValue { space, name, body, expires_at }: StoredValue) -> Statement {
    let text =
        "INSERT INTO kept VALUES ($1, $2, $3, $4) ON CONFLICT (space, name) DO UPDATE SET body = $3, expires_at = $4";
    sql!(text, space, name, body, expires_at)
}

pub(crate) fn create_swap(name: &str, old: Option<&str>, new: &str) -> Statement {
    match old {
        Some(old) => sql!("UPDATE shared SET value = $2 WHERE name = $1 AND value = $3", name, new, old),
        None => sql!("INSERT INTO shared VALUES ($1, $2) ON CONFLICT DO NOTHING", name, new),
    }
}

impl Store {
    pub async fn get_value(&self, space: &'static str, name: &str) -> Result<Option<StoredValue>> {
        let row = self
            .read_one(sql!("SELECT body, expires_at FROM kept WHERE space = $1 AND name = $2", space, name))
            .await?;
        Ok(row.and_then(|mut row| {
            Some(StoredValue { space, name: name.into(), body: row.sealed()?, expires_at: row.maybe_number() })
        }))
    }

    /// Removes up to `limit` expired values, and returns their number.
    pub async fn remove_expired_values(&self, space: &str, limit: u64) -> Result<u64> {
        let text = "DELETE FROM kept WHERE space = $1 AND expires_at <= $2
                    AND name IN (SELECT name FROM kept WHERE space = $1 AND expires_at <= $2 LIMIT $3)";
        Ok(self.write([sql!(text, space, self.now(), limit)]).await?.count)
    }

    /// Removes the expired versions of flows that no run has, and returns their number. The others last until `next_check`.
    pub async fn remove_unused_versions(&self, space: &str, next_check: Millis) -> Result<u64> {
        let now = self.now();
        let expired =
            self.read(sql!("SELECT name FROM kept WHERE space = $1 AND expires_at <= $2", space, now)).await?;
        if expired.is_empty() {
            return Ok(0);
        }
        // This reads every run, so it stays off the writer. A process that starts to use a version moves its expiry first.
        let used = self.read(sql!("SELECT DISTINCT version FROM runs")).await?;
        let (used, mut removed_count) = (used.into_iter().map(|mut row| row.text()).collect::<HashSet<_>>(), 0);
        for name in expired.into_iter().map(|mut row| row.text()) {
            if used.contains(&name) {
                self.write([sql!(
                    "UPDATE kept SET expires_at = $3 WHERE space = $1 AND name = $2",
                    space,
                    name,
                    next_check
                )])
                .await?;
            } else {
                let text = "DELETE FROM kept WHERE space = $1 AND name = $2 AND expires_at <= $3";
                removed_count += self.write([sql!(text, space, name, now)]).await?.count;
            }
        }
        Ok(removed_count)
    }

    pub async fn get_value_names(&self, space: &str) -> Result<Vec<String>> {
        Ok(self
            .read(sql!("SELECT name FROM kept WHERE space = $1 ORDER BY name", space))
            .await?
            .into_iter()
            .map(|mut row| row.text())
            .collect())
    }

    pub async fn put_value(&self, value: StoredValue, entry: Option<AuditEntry>) -> Result<()> {
        self.write([create_upsert(value)].into_iter().chain(entry.map(AuditEntry::create_insert)).collect::<Vec<_>>())
            .await
            .map(drop)
    }

    /// False if there was no such value.
    pub async fn delete_value(&self, space: &str, name: &str, entry: AuditEntry) -> Result<bool> {
        let delete = sql!("DELETE FROM kept WHERE space = $1 AND name = $2", space, name);
        Ok(self.write([delete, entry.create_insert()]).await?.count > 0)
    }

    pub async fn get_shared(&self, name: &str) -> Result<Option<String>> {
        Ok(self.read_one(sql!("SELECT value FROM shared WHERE name = $1", name)).await?.map(|mut row| row.text()))
    }

    /// Sets a shared value if it still is `old`. It must hold none of a run's data.
    pub async fn swap_shared(&self, name: &str, old: Option<&str>, new: &str) -> Result<bool> {
        Ok(self.write([create_swap(name, old, new)]).await?.count > 0)
    }

    pub async fn swap_audited(&self, name: &str, old: Option<&str>, new: &str, entry: AuditEntry) -> Result<bool> {
        Ok(self.write([create_swap(name, old, new), entry.create_insert()]).await?.count > 0)
    }

    /// A random text that tells this store from any other, a restored copy included.
    pub async fn get_id(&self) -> Result<&str> {
        let find = async || loop {
            match self.get_shared(STORE_ID).await? {
                Some(id) => return Ok(id),
                None => self.swap_shared(STORE_ID, None, &retoma_mask::random_text::<12>()).await?,
            };
        };
        self.id.get_or_try_init(find).await.map(String::as_str)
    }
}
