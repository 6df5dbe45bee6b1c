//! Users, API tokens and the console's sessions.

use crate::sql::{Row, Statement, sql};
use crate::{AuditEntry, Result, Store};
use retoma_model::Millis;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredPrincipal {
    pub name: String,
    pub kind: String,
    pub role: String,
    /// A JSON list.
    pub flows: String,
    pub created_at: Millis,
    pub credential: String,
}

fn to_principal(mut row: Row) -> Option<StoredPrincipal> {
    Some(StoredPrincipal {
        name: row.maybe_text()?,
        kind: row.text(),
        role: row.text(),
        flows: row.text(),
        created_at: row.number(),
        credential: row.text(),
    })
}

fn end_sessions(name: &str) -> Statement {
    sql!("DELETE FROM sessions WHERE principal = $1", name)
}

/// Each change returns false if it found nothing to change, and then leaves no audit entry.
impl Store {
    pub async fn list_principals(&self) -> Result<Vec<StoredPrincipal>> {
        Ok(self
            .read(sql!("SELECT * FROM principals ORDER BY name"))
            .await?
            .into_iter()
            .filter_map(to_principal)
            .collect())
    }

    pub async fn get_principal(&self, name: &str) -> Result<Option<StoredPrincipal>> {
        Ok(self.read_one(sql!("SELECT * FROM principals WHERE name = $1", name)).await?.and_then(to_principal))
    }

    pub async fn find_principal(&self, kind: &str, credential: &str) -> Result<Option<StoredPrincipal>> {
        let text = "SELECT * FROM principals WHERE credential = $1 AND kind = $2";
        Ok(self.read_one(sql!(text, credential, kind)).await?.and_then(to_principal))
    }

    pub async fn add_principal(&self, principal: StoredPrincipal, entry: AuditEntry) -> Result<bool> {
        let StoredPrincipal { name, kind, role, flows, created_at, credential } = principal;
        let text = "INSERT INTO principals VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
        let insert = sql!(text, &*name, kind, role, flows, created_at, credential);
        Ok(self.write([insert, end_sessions(&name), entry.create_insert()]).await?.count > 0)
    }

    /// What is `None` stays. A new credential ends the principal's sessions.
    pub async fn update_principal(
        &self,
        name: &str,
        [role, flows, credential]: [Option<&str>; 3],
        entry: AuditEntry,
    ) -> Result<bool> {
        let text = "UPDATE principals SET role = coalesce($2, role), flows = coalesce($3, flows),
                      credential = coalesce($4, credential) WHERE name = $1";
        let mut all = vec![sql!(text, name, role, flows, credential), entry.create_insert()];
        all.extend(credential.map(|_| end_sessions(name)));
        Ok(self.write(all).await?.count > 0)
    }

    pub async fn remove_principal(&self, name: &str, entry: AuditEntry) -> Result<bool> {
        let delete = sql!("DELETE FROM principals WHERE name = $1", name);
        Ok(self.write([delete, end_sessions(name), entry.create_insert()]).await?.count > 0)
    }

    /// A principal gets no session once its credential has changed.
    pub async fn add_session(
        &self,
        hash: &str,
        principal: Option<&StoredPrincipal>,
        expires_at: Millis,
        entry: AuditEntry,
    ) -> Result<bool> {
        let (name, credential) = principal.map(|principal| (&*principal.name, &*principal.credential)).unzip();
        let text = "INSERT INTO sessions SELECT CAST($1 AS TEXT), CAST($2 AS TEXT), CAST($3 AS BIGINT)
                    WHERE CAST($2 AS TEXT) IS NULL OR EXISTS (SELECT 1 FROM principals WHERE name = $2 AND credential = $4)";
        let all = [
            sql!(text, hash, name, expires_at, credential),
            sql!(
                "DELETE FROM sessions WHERE hash IN (SELECT hash FROM sessions WHERE expires_at <= $1 {skip_locked})",
                self.now()
            ),
            sql!("DELETE FROM sign_in_attempts WHERE name = $1", name),
            entry.create_insert(),
        ];
        Ok(self.write(all).await?.count > 0)
    }

    /// The outer `None` means that there is no such session, and the inner one that it has no principal.
    pub async fn get_session(&self, hash: &str) -> Result<Option<Option<StoredPrincipal>>> {
        let text = "SELECT principals.* FROM sessions LEFT JOIN principals ON name = principal
                    WHERE hash = $1 AND expires_at > $2 AND (principal IS NULL OR name IS NOT NULL)";
        Ok(self.read_one(sql!(text, hash, self.now())).await?.map(to_principal))
    }

    pub async fn remove_session(&self, hash: &str, entry: AuditEntry) -> Result<bool> {
        Ok(self.write([sql!("DELETE FROM sessions WHERE hash = $1", hash), entry.create_insert()]).await?.count > 0)
    }

    /// Counts an attempt to sign in under a name, and returns how many the current `window` has had.
    pub async fn count_sign_in_attempt(&self, name: &str, window: Millis) -> Result<u64> {
        let count = "INSERT INTO sign_in_attempts VALUES ($1, 1, $3) ON CONFLICT (name) DO UPDATE SET
                       count = CASE WHEN sign_in_attempts.expires_at > $2 THEN sign_in_attempts.count + 1 ELSE 1 END,
                       expires_at = CASE WHEN sign_in_attempts.expires_at > $2 THEN sign_in_attempts.expires_at ELSE $3 END
                     RETURNING count";
        let sweep = "DELETE FROM sign_in_attempts WHERE name IN (SELECT name FROM sign_in_attempts WHERE expires_at <= $1 {skip_locked})";
        let now = self.now();
        let mut reply = self.write([sql!(count, name, now, now + window), sql!(sweep, now)]).await?;
        Ok(reply.rows.pop().map_or(0, |mut row| row.number()))
    }
}
