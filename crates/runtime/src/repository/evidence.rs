//! Evidence records, and their PDFs, which are rendered on request.

use super::{RunRepository, parse_masked};
use crate::result::redact_error;
use crate::{Error, Result};
use retoma_browser::PageReport;
use retoma_flow::text_of;
use retoma_machine::NoScreenshot;
use retoma_mask::{Masked, Masker, Redact};
use retoma_model::{ErrorReport, Millis};
use retoma_pdf::{Picture, Report};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Of an error's body and of an item. They are cut after masking, so that no cut can split a marked value.
const MAX_TEXT_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvidenceRecord {
    pub flow: String,
    pub at: Millis,
    pub at_limit: bool,
    pub error: ErrorReport,
    /// Its index and value.
    pub item: Option<(u64, Value)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item_label: Option<String>,
    /// The latest log lines.
    pub log: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<PageReport>,
    #[serde(rename = "picture")]
    pub screenshot: ScreenshotNote,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScreenshotNote {
    Taken,
    NoPage,
    PageDidNotAnswer,
    Forbidden(NoScreenshot),
}

impl EvidenceRecord {
    pub fn get_item_label(&self) -> Option<String> {
        self.item_label.clone().or_else(|| self.item.as_ref().map(|(index, _)| format!("item {index}")))
    }
}

impl Redact for EvidenceRecord {
    fn redact(&mut self, masker: &Masker) {
        redact_error(&mut self.error, masker);
        self.log.redact(masker);
        self.page.iter_mut().flat_map(PageReport::iter_texts_mut).for_each(|text| text.redact(masker));
        self.item_label.redact(masker);
        if let Some((_, item)) = &mut self.item {
            item.redact(masker);
            shorten(item);
        }
        shorten(&mut self.error.body);
    }
}

fn shorten(value: &mut Value) {
    let text = text_of(value);
    if text.len() > MAX_TEXT_BYTES {
        *value = retoma_model::truncate_text(&text, MAX_TEXT_BYTES).into();
    }
}

impl RunRepository {
    /// Record `number`, from 1, with its JPEG screenshot if it has one.
    pub async fn get_evidence(
        &self,
        run: &str,
        number: u64,
    ) -> Result<Option<(Masked<EvidenceRecord>, Option<Vec<u8>>)>> {
        let stored = self.store.get_evidence(run, number).await?;
        stored.map(|stored| Ok((parse_masked(run, &stored.report)?, stored.screenshot))).transpose()
    }

    /// The numbers of an item's latest records, and of those of items with its index in other batches.
    pub async fn find_item_evidence(&self, run: &str, index: u64, limit: u64) -> Result<Vec<u64>> {
        Ok(self.store.find_item_evidence(run, index, limit).await?)
    }

    pub async fn render_evidence(&self, run: &str, number: u64) -> Result<Option<Vec<u8>>> {
        let Some((record, screenshot)) = self.get_evidence(run, number).await? else { return Ok(None) };
        let id = run.to_owned();
        let rendered = tokio::task::spawn_blocking(move || render_pdf(&id, &record, screenshot.as_deref())).await;
        rendered.unwrap_or_else(|cause| Err(cause.to_string())).map(Some).map_err(|cause| Error::damaged(run, cause))
    }
}

fn render_pdf(
    run: &str,
    record: &Masked<EvidenceRecord>,
    screenshot: Option<&[u8]>,
) -> std::result::Result<Vec<u8>, String> {
    let (error, item) =
        (&record.error, record.get_item_label().zip(record.item.as_ref().map(|(_, item)| text_of(item))));
    let body = text_of(&error.body);
    retoma_pdf::render(&Report {
        flow: &record.flow,
        run,
        step: &error.step,
        attempt: error.attempt,
        at_limit: record.at_limit,
        item: item.as_ref().map(|(label, item)| (&**label, &**item)),
        at: record.at,
        error: &error.error,
        kind: &text_of(&json!(error.kind)),
        code: &text_of(&error.code),
        in_doubt: error.in_doubt,
        body: (!error.body.is_null()).then_some(&*body),
        page: record.page.as_ref().map(PageReport::to_string).as_deref(),
        log: &record.log,
        picture: match (screenshot, record.screenshot) {
            (Some(jpeg), _) => Picture::Jpeg(jpeg),
            (None, ScreenshotNote::Taken | ScreenshotNote::NoPage) => Picture::NoPage,
            (None, ScreenshotNote::PageDidNotAnswer) => Picture::LeftOut("The page did not answer in time."),
            (None, ScreenshotNote::Forbidden(NoScreenshot::SensitiveFlow)) => {
                Picture::LeftOut("This flow declares secrets or sensitive data, which a picture could show.")
            }
            (None, ScreenshotNote::Forbidden(NoScreenshot::SensitiveStep)) => {
                Picture::LeftOut("A sensitive step has run, and a picture could show its data.")
            }
        },
    })
}
