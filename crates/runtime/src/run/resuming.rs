//! Applies an operator's request to a loaded run, and says in the audit log what it was.

use super::Run;
use super::performer::{Performer, PlanningPerformer};
use crate::{Actor, Error, Result};
use retoma_flow::Kind;
use retoma_machine::{Refusal, ResumeRequest, Verdict};
use serde_json::{Value, json};
use std::sync::Arc;

const MAX_AUDITED_SELECTORS: usize = 100;

impl Run {
    pub(crate) async fn reopen(&mut self, actor: &Actor, mut request: ResumeRequest, is_live: bool) -> Result<()> {
        request.operator = actor.name.clone();
        self.check_approvers(actor, &request)?;
        self.files.prepare().await?;
        let (action, detail) =
            (if request.discards { "items.discard" } else { "run.resume" }, self.describe_request(&request));
        let names = [&**self.version.program.name(), &self.id];
        self.journal.audit_entry = Some(actor.create_run_entry(&self.engine.access.store, action, names, detail));
        // Its process died between the last two commits, so all that is left is to store its outcome.
        if is_live && self.machine.outcome().is_some() && request.is_plain() {
            return Ok(());
        }
        request.variables.splice(..0, std::mem::take(&mut self.corrected_variables));
        let mut performer = PlanningPerformer(Arc::new(Performer::new(self)));
        self.machine.resume(request, &mut performer).await.map_err(|refusal| match refusal {
            Refusal::Unavailable(cause) => retoma_store::Error::Unavailable(cause).into(),
            other => Error::ResumeRefused(other.into()),
        })
    }

    /// Data that is changed in a resume could get round an approval, or differ from what was approved.
    fn check_approvers(&self, actor: &Actor, request: &ResumeRequest) -> Result<()> {
        let changes_data = !request.variables.is_empty() || request.corrections.is_some() || request.output.is_some();
        let starter = self.journal.metadata.started_by.as_deref();
        self.version.program.steps.iter().filter(|_| changes_data).try_for_each(|step| match &step.kind {
            Kind::Ask(ask) => actor.check_approver(ask.approvers, starter, "change the data of this run"),
            _ => Ok(()),
        })
    }

    /// Values are left out, and so are keys that could be sensitive.
    fn describe_request(&self, request: &ResumeRequest) -> Value {
        let program = &self.version.program;
        let has_sensitive_data =
            !program.settings.sensitive.is_empty() || program.steps.iter().any(|step| step.sensitive);
        let show_item =
            |selector: &String| match has_sensitive_data && !selector.starts_with('#') && !selector.starts_with("row ")
            {
                true => retoma_mask::MASK.into(),
                false => self.machine.masker().mask(selector.clone()).into_inner(),
            };
        json!({
            "verdict": request.verdict.map(|verdict| if verdict == Verdict::Applied { "skip" } else { "repeat" }),
            "all": request.answers_all,
            "items": request.items.iter().take(MAX_AUDITED_SELECTORS).map(show_item).collect::<Vec<_>>(),
            "item_count": (request.items.len() > MAX_AUDITED_SELECTORS).then_some(request.items.len()),
            "writes": request.writes[..request.writes.len().min(MAX_AUDITED_SELECTORS)],
            "output": request.output.is_some(),
            "corrections": request.corrections.is_some(),
            "vars": request.variables.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            "send_rest": request.sends_rest,
            "undo": request.undoes,
            "release": request.releases_keys,
        })
    }
}
