//! The audit log. An entry is written in the transaction of the action that it records.

use crate::sql::{Row, Statement, sql};
use crate::{Result, Store};
use retoma_mask::Masked;
use retoma_model::Millis;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AuditEntry {
    /// Ids sort by time.
    pub id: String,
    pub at: Millis,
    pub actor: String,
    pub via: String,
    pub action: String,
    pub flow: Option<String>,
    pub run: Option<String>,
    /// A JSON map.
    pub detail: Option<Masked<String>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AuditFilter<'a> {
    pub actor: Option<&'a str>,
    pub action: Option<&'a str>,
    pub flow: Option<&'a str>,
    pub run: Option<&'a str>,
    /// Only entries older than the one with this id.
    pub before: Option<&'a str>,
}

impl AuditEntry {
    pub(crate) fn create_insert(self) -> Statement {
        let Self { id, at, actor, via, action, flow, run, detail } = self;
        let text = "INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING";
        sql!(text, id, at, actor, via, action, flow, run, detail)
    }
}

macro_rules! select_entries {
    ($index:literal, $condition:literal) => {
        concat!(
            "SELECT * FROM audit ",
            $index,
            " WHERE id < $1 AND (CAST($2 AS TEXT) IS NULL OR actor = $2)
               AND (CAST($3 AS TEXT) IS NULL OR action = $3) AND (CAST($4 AS TEXT) IS NULL OR flow = $4) AND ",
            $condition,
            " ORDER BY id DESC LIMIT $6"
        )
    };
}

impl Store {
    /// For an action that changes nothing else in the store.
    pub async fn add_audit_entry(&self, entry: AuditEntry) -> Result<()> {
        self.write([entry.create_insert()]).await.map(drop)
    }

    /// Newest first.
    pub async fn list_audit_entries(&self, filter: AuditFilter<'_>, limit: u64) -> Result<Vec<AuditEntry>> {
        let AuditFilter { actor, action, flow, run, before } = filter;
        let text = match run {
            Some(_) => select_entries!("/*+ INDEXED BY audit_by_run +*/", "run = $5"),
            None => select_entries!("", "CAST($5 AS TEXT) IS NULL"),
        };
        let to_entry = |mut row: Row| AuditEntry {
            id: row.text(),
            at: row.number(),
            actor: row.text(),
            via: row.text(),
            action: row.text(),
            flow: row.maybe_text(),
            run: row.maybe_text(),
            detail: row.maybe_text().map(Masked::from_store),
        };
        let rows = self.read(sql!(text, before.unwrap_or("~"), actor, action, flow, run, limit)).await?;
        Ok(rows.into_iter().map(to_entry).collect())
    }
}
