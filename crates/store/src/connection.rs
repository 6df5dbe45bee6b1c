//! The little that the two databases do differently.

use crate::postgres::Postgres;
use crate::sql::{Reply, Statement};
use crate::sqlite::Sqlite;
use crate::{Location, Result, Shared};

pub enum Connection {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

impl Connection {
    pub async fn open(shared: &Shared) -> Result<Self> {
        match &shared.location {
            Location::Directory(directory) => Sqlite::open(directory).map(Self::Sqlite),
            Location::Postgres(config, tls) => {
                Postgres::open(config, tls, shared.notifier.clone()).await.map(Self::Postgres)
            }
        }
    }

    /// Runs statements in order, in one round trip where there is a server.
    pub async fn run(&mut self, statements: &[&Statement]) -> Result<Vec<Reply>> {
        match self {
            Self::Sqlite(sqlite) => statements.iter().map(|statement| sqlite.run(statement)).collect(),
            Self::Postgres(postgres) => postgres.run(statements).await,
        }
    }

    /// Runs several statements that have no parameters, with column types as SQLite names them. SQLite skips a line that
    /// starts with `{postgres}`.
    pub async fn define(&mut self, text: &str) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => {
                sqlite.batch(&text.replace("{without_rowid}", "WITHOUT ROWID").replace("{postgres}", "--"))
            }
            Self::Postgres(postgres) => {
                postgres
                    .batch(
                        &text
                            .replace("{without_rowid}", "")
                            .replace("{postgres}", "")
                            .replace(" BLOB", " BYTEA")
                            .replace(" TEXT", " TEXT COLLATE \"C\""),
                    )
                    .await
            }
        }
    }

    pub fn begin(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "BEGIN IMMEDIATE",
            Self::Postgres(_) => "BEGIN",
        }
    }

    /// Begins a transaction that no other process's migration can overlap.
    pub async fn begin_alone(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.batch("BEGIN IMMEDIATE"),
            Self::Postgres(postgres) => postgres.begin_alone().await,
        }
    }
}
