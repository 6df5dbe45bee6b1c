//! Alerts that wait to be sent. They enter with the commit of the run that raised them.

use crate::sql::{Row, Statement, sql};
use crate::{Result, Store};
use retoma_mask::Masked;
use retoma_model::Millis;

#[derive(Debug)]
pub struct OutboxMessage {
    pub run: String,
    pub number: u64,
    /// How often it has been taken.
    pub attempt: u64,
    pub body: Masked<String>,
}

fn to_message(mut row: Row) -> OutboxMessage {
    OutboxMessage { run: row.text(), number: row.number(), attempt: row.number(), body: row.masked() }
}

pub(crate) fn create_message_insert(run: &str, (number, body): (u64, Masked<String>), now: Millis) -> Statement {
    sql!("INSERT INTO outbox VALUES ($1, $2, $3, 0, 0, $4) ON CONFLICT DO NOTHING", run, number, now, body)
}

impl Store {
    /// As [`swap_shared`](Self::swap_shared), and adds messages that no run has raised if the swap succeeds.
    pub async fn swap_with_messages(
        &self,
        name: &str,
        old: Option<&str>,
        new: &str,
        messages: Vec<(u64, Masked<String>)>,
    ) -> Result<bool> {
        let mut all = vec![crate::values::create_swap(name, old, new)];
        all.extend(messages.into_iter().map(|message| create_message_insert(name, message, self.now())));
        Ok(self.write(all).await?.count > 0)
    }

    /// The messages that are due by `due` and that no process has taken, after this run and number.
    pub async fn list_due_messages(&self, due: Millis, after: (&str, u64), limit: u64) -> Result<Vec<OutboxMessage>> {
        let text = "SELECT run, number, tries, body FROM outbox WHERE (run, number) > ($3, $4) AND due_at <= $1 AND taken_until <= $2
                    ORDER BY run, number LIMIT $5";
        Ok(self.read(sql!(text, due, self.now(), after.0, after.1, limit)).await?.into_iter().map(to_message).collect())
    }

    /// Takes a listed message, unless another process has since. No one else gets it before `until`.
    pub async fn take_message(&self, listed: &OutboxMessage, until: Millis) -> Result<Option<OutboxMessage>> {
        let text = "UPDATE outbox SET taken_until = $4, tries = tries + 1 WHERE run = $1 AND number = $2 AND tries = $3
                    RETURNING run, number, tries, body";
        Ok(self
            .write([sql!(text, &*listed.run, listed.number, listed.attempt, until)])
            .await?
            .rows
            .pop()
            .map(to_message))
    }

    pub async fn delete_message(&self, message: &OutboxMessage) -> Result<()> {
        self.write([sql!("DELETE FROM outbox WHERE run = $1 AND number = $2", &*message.run, message.number)])
            .await
            .map(drop)
    }

    /// Also stores the message's body, from which the recipients that have it may have been removed.
    pub async fn postpone_message(&self, message: &OutboxMessage, due: Millis) -> Result<()> {
        let text = "UPDATE outbox SET due_at = $3, taken_until = 0, body = $4 WHERE run = $1 AND number = $2";
        self.write([sql!(text, &*message.run, message.number, due, message.body.clone())]).await.map(drop)
    }

    pub async fn count_messages(&self) -> Result<u64> {
        Ok(self.read_one(sql!("SELECT count(*) FROM outbox")).await?.map_or(0, |mut row| row.number()))
    }
}
