//! The triggers that poll a source: a directory for new files, or a mailbox for new messages.

use crate::Call;
use crate::config::{self, AnyPath, Text, create_duration_schema, take_duration};
use crate::files::{Problem, directory};
use crate::imap::{self, Imap};
use crate::storage::{Location, is_open_for_writing};
use retoma_model::{Failure, WorkKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// What programs call a file until they have finished it.
const DRAFT_SUFFIXES: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".crdownload", ".uploading"];

/// Starts a run for each new file in a directory. The run's input is `{name, path, size, modified}`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FileTrigger {
    /// The directory to poll: a local path, or an `sftp://` URL.
    path: AnyPath,
    /// A case-insensitive pattern of the file names to match, such as `*.ret`.
    pattern: Option<Text>,
    /// The suffix of a marker file. With `.ok`, the run for `a.csv` starts only when `a.csv.ok` exists.
    marker: Option<Text>,
}

enum Source {
    Directory { config: FileTrigger, stable_for: Duration },
    Mailbox(Box<Imap>),
}

pub struct Watch {
    source: Source,
    pub interval: Duration,
}

/// Something that a source holds.
pub struct Arrival {
    pub identity: String,
    /// What [`Watch::load_input`] and [`Watch::acknowledge`] take.
    pub handle: Value,
    /// False while it may still be growing.
    pub is_ready: bool,
}

pub fn list_watch_kinds() -> Vec<WorkKind> {
    let check = |config: &Value| AnyPath::try_from(Text(config["path"].as_str().unwrap_or_default().into())).map(drop);
    let mut file = WorkKind { shorthand: Some("path"), check, ..config::kind::<FileTrigger>("file") };
    file.schema["properties"]["every"] = create_duration_schema("The polling interval. Default: `10s`.");
    file.schema["properties"]["stable_for"] = create_duration_schema(
        "How long a file's size and modification time must be unchanged. Default: `30s`, or `0s` with `marker`.",
    );
    let mut mail = WorkKind::new("mail", imap::get_schema());
    mail.schema["description"] = "Starts a run for each new email in a mailbox. The run's input is the email.".into();
    mail.schema["properties"]["every"] = create_duration_schema("The polling interval. Default: `1m`.");
    vec![file, mail]
}

impl Watch {
    pub fn new(kind: &str, mut config: Value) -> Result<Self, Failure> {
        let (interval, stable_for) = (take_duration(&mut config, "every")?, take_duration(&mut config, "stable_for")?);
        let (source, usual_seconds) = match kind {
            "mail" => (Source::Mailbox(config::parse("triggers.mail", config)?), 60),
            _ => {
                let config: FileTrigger = config::parse("triggers.file", config)?;
                let usual = Duration::from_secs(if config.marker.is_some() { 0 } else { 30 });
                (Source::Directory { config, stable_for: stable_for.unwrap_or(usual) }, 10)
            }
        };
        Ok(Self { source, interval: interval.unwrap_or(Duration::from_secs(usual_seconds)).max(MIN_INTERVAL) })
    }

    /// `first_seen` holds, from one call to the next, since when each file has been as it is.
    pub async fn list_arrivals(
        &self,
        first_seen: &mut HashMap<String, Instant>,
        call: &Call<'_>,
    ) -> Result<Vec<Arrival>, Failure> {
        match &self.source {
            Source::Directory { config, stable_for } => {
                let files = config.list_files(call).await.map_err(|problem| problem.reading(&config.path))?;
                let (earlier, now) = (std::mem::take(first_seen), Instant::now());
                let check_age = |mut file: Arrival| {
                    let since = *earlier.get(&file.identity).unwrap_or(&now);
                    first_seen.insert(file.identity.clone(), since);
                    file.is_ready &= now - since >= *stable_for;
                    file
                };
                Ok(files.into_iter().map(check_age).collect())
            }
            Source::Mailbox(config) => {
                let (mailbox, receipts) = config.list_messages(call).await?;
                Ok(receipts
                    .into_iter()
                    .map(|handle| Arrival { identity: format!("{mailbox} {handle}"), handle, is_ready: true })
                    .collect())
            }
        }
    }

    /// The input of the run whose directory `call` has. `None` if there is to be no run yet.
    pub async fn load_input(&self, handle: &Value, call: &Call<'_>) -> Result<Option<Value>, Failure> {
        match &self.source {
            Source::Directory { .. } => {
                Ok((!handle["path"].as_str().is_some_and(is_open_for_writing)).then(|| handle.clone()))
            }
            Source::Mailbox(config) => config.fetch_message(handle, call).await,
        }
    }

    /// Whether the source must be told of each run that succeeds.
    pub fn needs_acknowledgement(&self) -> bool {
        matches!(self.source, Source::Mailbox(_))
    }

    pub async fn acknowledge(&self, handle: &Value, call: &Call<'_>) -> Result<(), Failure> {
        let Source::Mailbox(config) = &self.source else { return Ok(()) };
        config.acknowledge(std::slice::from_ref(handle), call).await
    }
}

impl FileTrigger {
    async fn list_files(&self, call: &Call<'_>) -> Result<Vec<Arrival>, Problem> {
        let location = Location::resolve(&self.path, None, call).await?;
        let mut entries = location.list_entries().await?;
        let marker = self.marker.as_deref().map(str::to_lowercase);
        let times: HashMap<_, _> =
            entries.iter().map(|(name, entry)| (name.to_lowercase(), entry.stamp.get_modified())).collect();
        entries.retain(|(name, _)| {
            !DRAFT_SUFFIXES.into_iter().chain(marker.as_deref()).any(|suffix| name.to_lowercase().ends_with(suffix))
        });
        let create_arrival = |row: Value| {
            let name = row["name"].as_str().unwrap_or_default();
            // A file keeps its identity when the directory or the login is spelled in another way.
            let identity = format!("{} {} {name}", row["size"], row["modified"]);
            // A marker that is older than the file was left by an earlier one.
            let is_marked =
                |marker: &String| times.get(&(name.to_lowercase() + marker)) >= times.get(&name.to_lowercase());
            let is_ready = marker.as_ref().is_none_or(is_marked);
            Arrival { identity, handle: row, is_ready }
        };
        Ok(directory::create_rows(&location, entries, self.pattern.as_deref())
            .into_iter()
            .map(create_arrival)
            .collect())
    }
}
