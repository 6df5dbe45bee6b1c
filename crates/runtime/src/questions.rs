//! The questions that runs have put to people, and their answers.

use crate::repository::parse_masked;
use crate::{Actor, Engine, Error, Grant, Result, RunRepository, SignalRequest};
use retoma_flow::read_answer;
use retoma_machine::{Answer, Question, Signal, Topic};
use retoma_mask::{Masked, Masker, Redact};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const MAX_COMMENT_BYTES: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct OpenQuestion {
    pub run: String,
    /// Who started the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    #[serde(flatten)]
    pub question: Question,
}

impl std::ops::Deref for OpenQuestion {
    type Target = Question;

    fn deref(&self) -> &Question {
        &self.question
    }
}

impl Redact for OpenQuestion {
    fn redact(&mut self, masker: &Masker) {
        self.question.question.redact(masker);
        self.question.item.redact(masker);
    }
}

#[derive(Default)]
pub struct AnswerRequest {
    pub approved: bool,
    /// As they were entered. A rejection needs none.
    pub fields: Map<String, Value>,
    pub comment: Option<String>,
    /// Who answers with a token. The token does not prove the name, so the history has both.
    pub by: Option<String>,
}

pub(crate) fn create_closed_error(run: &str, number: u64) -> Error {
    Error::Refused(format!("question {number} of run {run} is not open: it was answered, withdrawn or never asked"))
}

impl RunRepository {
    /// Of one run or of all, oldest run first. `after` is the run and the number of the last one on the previous page.
    pub async fn list_questions(
        &self,
        run: Option<&str>,
        after: (&str, u64),
        limit: u64,
    ) -> Result<Vec<Masked<OpenQuestion>>> {
        self.store.list_questions(run, after, limit).await?.iter().map(|(run, body)| parse_masked(run, body)).collect()
    }

    /// As [`list_questions`](Self::list_questions) for all runs of the flows that `grant` covers.
    pub async fn list_covered_questions(
        &self,
        grant: &Grant,
        after: (&str, u64),
        limit: u64,
    ) -> Result<Vec<Masked<OpenQuestion>>> {
        let (mut found, mut after) = (Vec::new(), (after.0.to_owned(), after.1));
        while found.len() < limit as usize {
            let page = self.list_questions(None, (&after.0, after.1), limit).await?;
            let Some(last) = page.last() else { break };
            after = (last.run.clone(), last.number);
            found.extend(page.into_iter().filter(|question| grant.covers(&question.flow)));
        }
        found.truncate(limit as usize);
        Ok(found)
    }

    pub async fn get_question(&self, run: &str, number: u64) -> Result<Option<Masked<OpenQuestion>>> {
        Ok(self
            .list_questions(Some(run), (run, number.saturating_sub(1)), 1)
            .await?
            .pop_if(|question| question.number == number))
    }
}

impl Engine {
    /// A PNG.
    pub async fn get_question_screenshot(&self, run: &str, number: u64) -> Result<Option<Vec<u8>>> {
        self.access
            .store
            .get_question_screenshot(run, number)
            .await?
            .map(|sealed| self.access.decrypt(run, &sealed))
            .transpose()
    }

    /// Checks an answer, and returns the signal that delivers it.
    pub async fn prepare_answer(
        &self,
        actor: &Actor,
        run: &str,
        number: u64,
        request: AnswerRequest,
    ) -> Result<SignalRequest> {
        self.repository.get_status(run).await?;
        let question =
            self.repository.get_question(run, number).await?.ok_or_else(|| create_closed_error(run, number))?;
        let AnswerRequest { approved, fields, comment, by } = request;
        actor.check_approver(question.approvers, question.started_by.as_deref(), "answer")?;
        let claimed = by.as_deref().map(str::trim).filter(|name| actor.is_token && !name.is_empty());
        let by = claimed.map_or_else(|| actor.name.clone(), |name| format!("{name} ({})", actor.name));
        let fields =
            if approved { read_answer(&question.fields, &fields).map_err(Error::Invalid)? } else { Map::new() };
        let comment = comment.map(|comment| comment.trim().to_owned()).filter(|comment| !comment.is_empty());
        if comment.iter().chain([&by]).any(|text| text.len() > MAX_COMMENT_BYTES) {
            return Err(Error::Invalid(format!("`comment` and `by` may each have at most {MAX_COMMENT_BYTES} bytes")));
        }
        let signal = Signal::new(Topic::Question(number), json!(Answer { approved, by, fields, comment }));
        Ok(SignalRequest { run: run.into(), signal, key: None, actor: Some(actor.clone()), uploads: Vec::new() })
    }
}
