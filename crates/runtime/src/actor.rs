//! Who acts, and the audit log of what they have done.

use crate::repository::format_id_prefix;
use crate::{AuditFilter, Error, Grant, Result, RunRepository};
use retoma_flow::Approvers;
use retoma_mask::{Masked, base32_digit};
use retoma_model::{Millis, Role};
use retoma_store::{AuditEntry, Store};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Debug)]
pub struct Actor {
    pub name: String,
    pub grant: Grant,
    pub via: Via,
    /// True for a token, which several people may share.
    pub is_token: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Api,
    Console,
    Command,
    /// The mailed link to a question.
    Link,
}

impl Via {
    pub fn as_str(self) -> &'static str {
        ["api", "console", "command", "link"][self as usize]
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AuditLine {
    pub id: String,
    pub at: Millis,
    pub actor: String,
    /// `api`, `console`, `command` or `link`.
    pub via: String,
    /// Such as `run.resume` or `token.revoke`.
    pub action: String,
    pub flow: Option<String>,
    pub run: Option<String>,
    /// A map of the action's arguments, or null.
    pub detail: Value,
}

impl Actor {
    /// A person whom no account limits: one who can use the store itself, or has a signed link.
    pub fn new_person(name: &str, role: Role, via: Via) -> Self {
        Self { name: name.into(), grant: Grant { role, flows: Vec::new() }, via, is_token: false }
    }

    /// `detail` must hold none of a run's data, unless that is masked. Its empty fields are left out.
    pub(crate) fn create_entry(&self, store: &Store, action: &str, mut detail: Value) -> AuditEntry {
        static SEQUENCE: AtomicU64 = AtomicU64::new(0);
        let (at, sequence) = (store.now(), SEQUENCE.fetch_add(1, Relaxed));
        let mut id = format_id_prefix(at);
        id.extend((0..4).rev().map(|digit| base32_digit(sequence >> (5 * digit))));
        let is_empty = |value: &Value| value.is_null() || value == false || value.as_array().is_some_and(Vec::is_empty);
        detail.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_empty(value)));
        let has_detail = detail.as_object().is_some_and(|fields| !fields.is_empty());
        AuditEntry {
            id: id + store.node(),
            at,
            actor: self.name.clone(),
            via: self.via.as_str().into(),
            action: action.into(),
            detail: has_detail.then(|| Masked::from_store(detail.to_string())),
            flow: None,
            run: None,
        }
    }

    pub(crate) fn create_run_entry(
        &self,
        store: &Store,
        action: &str,
        [flow, run]: [&str; 2],
        detail: Value,
    ) -> AuditEntry {
        AuditEntry { flow: Some(flow.into()), run: Some(run.into()), ..self.create_entry(store, action, detail) }
    }

    /// Refuses an actor who is not among the approvers of a question. `action` ends the sentence "… may not".
    pub fn check_approver(&self, approvers: Approvers, starter: Option<&str>, action: &str) -> Result<()> {
        let cause = match approvers.role {
            _ if approvers.is_restricted() && self.via == Via::Link => "a link proves no account; sign in".into(),
            Some(role) if self.grant.role < role => format!("the approval needs the role {role}"),
            _ if approvers.exclude_starter && starter == Some(&self.name) => {
                "the approval excludes whoever started the run".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Forbidden(format!("{} may not {action}: {cause}", self.name)))
    }
}

impl RunRepository {
    /// For an action that changes nothing else in the store.
    pub async fn record_action(&self, actor: &Actor, action: &str, flow: Option<&str>, detail: Value) -> Result<()> {
        let entry = AuditEntry { flow: flow.map(String::from), ..actor.create_entry(&self.store, action, detail) };
        Ok(self.store.add_audit_entry(entry).await?)
    }

    /// Newest first.
    pub async fn list_audit(&self, filter: AuditFilter<'_>, limit: u64) -> Result<Vec<AuditLine>> {
        let to_line = |AuditEntry { id, at, actor, via, action, flow, run, detail }| {
            let detail = detail.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
            AuditLine { id, at, actor, via, action, flow, run, detail }
        };
        Ok(self.store.list_audit_entries(filter, limit).await?.into_iter().map(to_line).collect())
    }
}
