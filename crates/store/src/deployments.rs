//! The numbered versions of the deployed flows.

use crate::sql::sql;
use crate::{AuditEntry, Result, Store};
use retoma_mask::Sealed;

impl Store {
    /// Returns false if another process has taken the number.
    pub async fn add_deployment(&self, number: u64, body: Sealed, entry: AuditEntry) -> Result<bool> {
        let insert = sql!("INSERT INTO deployments VALUES ($1, $2) ON CONFLICT DO NOTHING", number, body);
        Ok(self.write([insert, entry.create_insert()]).await?.count > 0)
    }

    /// Those with a number above `after` and up to `last`, newest first.
    pub async fn list_deployments(&self, after: u64, last: u64, limit: u64) -> Result<Vec<Sealed>> {
        let text = "SELECT body FROM deployments WHERE number > $1 AND number <= $2 ORDER BY number DESC LIMIT $3";
        Ok(self.read(sql!(text, after, last, limit)).await?.into_iter().filter_map(|mut row| row.sealed()).collect())
    }
}
