//! A run's input, and the first request and reply of each work step.
//!
//! A token in a reply is marked only when a later step uses it. So the input and the replies are stored encrypted, with
//! the marks that the run makes, and are masked when they are read.

use crate::{Engine, Result};
use retoma_flow::Name;
use retoma_machine::{Event, EventKind};
use retoma_mask::{Masked, Masker, Redact};
use retoma_model::to_json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The name of their records.
pub(crate) const SAMPLES: &str = "samples";
/// The value under a key with one of these in its name is masked, although no step has used it as a credential.
const CREDENTIAL_WORDS: [&str; 9] =
    ["token", "password", "senha", "secret", "authorization", "cookie", "apikey", "api_key", "api-key"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sample {
    /// `None` for the run itself, whose `output` is its input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Masked<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// `None` in format 1, whose outputs therefore cannot be shown.
    pub marks: Option<Vec<String>>,
}

impl Sample {
    pub fn from_output(step: Option<Name>, item: Option<u64>, output: Value, masker: &Masker) -> Self {
        let marks = match masker.marks().len() {
            0 => Vec::new(),
            _ => masker.find_all_marks(&to_json(&output)).map(|(mark, _)| mark.into()).collect(),
        };
        Self { step, item, request: None, output: Some(output), marks: Some(marks) }
    }
}

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct RunSamples {
    /// Null if it is empty, or larger than a sample may be.
    pub input: Value,
    pub steps: Vec<Exchange>,
}

/// In a batch, the first request and the first reply may belong to different items.
#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Exchange {
    pub step: Name,
    pub request: Value,
    pub request_item: Option<u64>,
    pub reply: Value,
    pub reply_item: Option<u64>,
}

impl Redact for RunSamples {
    fn redact(&mut self, masker: &Masker) {
        let exchanged = self.steps.iter_mut().flat_map(|exchange| [&mut exchange.request, &mut exchange.reply]);
        exchanged.chain([&mut self.input]).for_each(|value| value.redact(masker));
    }
}

impl Engine {
    async fn read_samples(&self, id: &str) -> Result<Vec<Sample>> {
        let mut samples = Vec::new();
        for part in self.access.store.get_record_parts(id, SAMPLES).await? {
            samples.extend(self.access.decrypt_json::<Vec<Sample>>(id, &part)?);
        }
        Ok(samples)
    }

    /// The first pass of each work step, and the input. These are not masked: they are for rehearsal alone.
    pub async fn get_unmasked_samples(&self, id: &str) -> Result<(Vec<Event>, Value)> {
        let (mut events, mut input) = (Vec::new(), json!({}));
        for Sample { step, output, .. } in self.read_samples(id).await? {
            match (step, output) {
                (None, Some(output)) => input = output,
                (step, output) => {
                    events.push(Event { step, ..Event::new(0, EventKind::Passed { label: None, output }) })
                }
            }
        }
        Ok((events, input))
    }

    pub async fn get_samples(&self, id: &str) -> Result<Masked<RunSamples>> {
        let (program, mut shown) = (self.get_version(id).await?.program.clone(), RunSamples::default());
        let is_credential = |key: &str| CREDENTIAL_WORDS.iter().any(|word| key.to_ascii_lowercase().contains(word));
        let mut masker = Masker::new(move |key| program.settings.is_sensitive(key) || is_credential(key));
        for Sample { step, item, request, output, marks } in self.read_samples(id).await? {
            let Some(marks) = marks else { continue };
            marks.iter().for_each(|mark| masker.mark_text(mark, true));
            let Some(step) = step else {
                shown.input = output.unwrap_or(shown.input);
                continue;
            };
            let index = shown.steps.iter().position(|exchange| exchange.step == step).unwrap_or(shown.steps.len());
            if index == shown.steps.len() {
                shown.steps.push(Exchange { step, ..Exchange::default() });
            }
            let exchange = &mut shown.steps[index];
            if let Some(request) = request.filter(|_| exchange.request.is_null()) {
                (exchange.request, exchange.request_item) = (request.into_inner(), item);
            }
            if let Some(output) = output.filter(|_| exchange.reply.is_null()) {
                (exchange.reply, exchange.reply_item) = (output, item);
            }
        }
        Ok(masker.mask(shown))
    }
}
