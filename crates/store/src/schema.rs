//! The store's format, and the way from each older one.

use crate::sql::sql;
use crate::{Connection, Error, Result};

/// Migration n turns format n − 1 into format n. A released one never changes.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

pub async fn migrate(connection: &mut Connection) -> Result<()> {
    let known = MIGRATIONS.len() as i64;
    // Looking first spares most starts a write.
    if format(connection).await.ok() == Some(known) {
        return Ok(());
    }
    connection.begin_alone().await?;
    connection.define("CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL)").await?;
    let found = format(connection).await?;
    if found > known {
        return Err(Error::TooNew { found, known });
    }
    for (version, migration) in (1u64..).zip(MIGRATIONS).skip(found as usize) {
        connection.define(migration).await?;
        connection.run(&[&sql!("INSERT INTO format VALUES ($1)", version)]).await?;
    }
    connection.define("COMMIT").await
}

async fn format(connection: &mut Connection) -> Result<i64> {
    let replies = connection.run(&[&sql!("SELECT max(version) FROM format")]).await?;
    Ok(replies.into_iter().flat_map(|reply| reply.rows).next().map_or(0, |mut row| row.number() as i64))
}
