//! The `file` step.

mod unzip;
mod zip;

pub use unzip::{ARCHIVE_ENTRIES, ARCHIVE_SIZE};

use crate::Call;
use crate::config::{self, AnyPath, Many, Text, at_most_one_of, output};
use crate::files::Problem;
use crate::storage::{self, Journal, Location, Record, hide_password, refuse_existing};
use retoma_model::{Effect, Failure, SimulatedReply, WorkKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const ACTIONS: [&str; 5] = ["move", "copy", "delete", "zip", "unzip"];
const NO_ACTION: &str = "give one of `move`, `copy`, `delete`, `zip` and `unzip`";

/// Moves, copies, deletes, zips or unzips files, locally or over SFTP. The output is `{success, path, size}`, or
/// `{success, path, rows}` for `unzip`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// The file to move. `to` is the destination.
    r#move: Option<AnyPath>,
    /// The file to copy. `to` is the destination.
    copy: Option<AnyPath>,
    /// The file to delete.
    delete: Option<AnyPath>,
    /// The files and directories to compress. `to` is the ZIP file to create.
    zip: Option<Many<AnyPath>>,
    /// The ZIP file to extract. `to` is the destination directory.
    unzip: Option<AnyPath>,
    /// The destination. For `move` and `copy`, if it ends in `/` or is a directory, the file keeps its name.
    to: Option<AnyPath>,
    /// If true, an existing destination is replaced. If false, it is an error.
    #[serde(default)]
    overwrite: bool,
}

pub fn kind() -> WorkKind {
    WorkKind {
        check,
        effect: |_| Effect::Idempotent,
        is_journaled: |_| true,
        get_key_slot: |_| retoma_model::KeySlot::Derived,
        content: &["move", "copy", "delete", "zip", "unzip", "to"],
        credentials: |config| list_paths(config).flat_map(storage::find_passwords).collect(),
        get_pool: |config| list_paths(config).find_map(storage::get_pool),
        describe,
        simulate,
        get_output_file: |output| output["path"].as_str(),
        section: Some(Box::new(storage::get_section())),
        portuguese_name: "arquivo",
        portuguese: include_str!("portuguese.txt"),
        leading_fields: &["move", "copy", "to"],
        ..config::kind::<File>("file")
    }
}

fn list_paths(config: &Value) -> impl Iterator<Item = &Value> {
    let fields = ACTIONS.iter().chain(&["to"]).filter_map(|field| config.get(field));
    fields.flat_map(|field| field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice))
}

fn find_action(config: &Value) -> Option<&'static str> {
    ACTIONS.into_iter().find(|action| !config[action].is_null())
}

fn check(config: &Value) -> Result<(), String> {
    at_most_one_of(config, &ACTIONS)?;
    list_paths(config).filter_map(Value::as_str).try_for_each(|path| AnyPath::try_from(Text(path.into())).map(drop))?;
    match (find_action(config).ok_or(NO_ACTION)?, config["to"].is_null()) {
        ("delete", false) => Err("`delete` takes no `to`".into()),
        (action, true) if action != "delete" => Err(format!("`{action}` needs `to`")),
        _ => Ok(()),
    }
}

fn describe(config: &Value) -> String {
    let first_path = list_paths(config).next().and_then(Value::as_str).unwrap_or_default();
    format!("{} {}", find_action(config).unwrap_or_default(), hide_password(first_path))
}

fn simulate(config: &Value, reply: SimulatedReply) -> Value {
    let source = list_paths(config).next().and_then(Value::as_str).unwrap_or_default();
    let to = config["to"].as_str().unwrap_or(source);
    match find_action(config) {
        Some("unzip") => output([("path", to.into()), ("rows", reply.rows.into())]),
        _ => {
            let name = source.rsplit('/').next().filter(|_| to.ends_with('/')).unwrap_or_default();
            output([("path", format!("{to}{name}").into()), ("size", 0.into())])
        }
    }
}

pub async fn perform(config: File, call: &Call<'_>) -> Result<Value, Failure> {
    let zipped = config.zip.as_ref().map(|paths| paths.0.as_slice());
    let singles = [&config.r#move, &config.copy, &config.delete, &config.unzip].map(Option::as_slice);
    let sources = [singles[0], singles[1], singles[2], zipped.unwrap_or_default(), singles[3]];
    let (action, paths) = ACTIONS.into_iter().zip(sources).find(|(_, paths)| !paths.is_empty()).ok_or_else(|| {
        Failure::expression(if zipped.is_some() {
            "`file.zip` is an empty list".into()
        } else {
            format!("`file`: {NO_ACTION}")
        })
    })?;
    if paths.iter().chain(&config.to).any(|path| path.trim().is_empty()) {
        return Err(Failure::expression(format!("`file.{action}`: a path is empty")));
    }
    let (to, overwrites) = (config.to.as_deref(), config.overwrite);
    let journal = Journal::new(call);
    let work = async {
        let source = Location::resolve(&paths[0], None, call).await?;
        if action == "delete" {
            return delete_file(&source, &journal).await.map(|size| create_output(&source, size));
        }
        let to = to.ok_or("`to` is missing")?;
        let mut target = Location::resolve(to, Some(&source), call).await?;
        if action == "unzip" {
            let rows = unzip::extract_archive(&source, &target, overwrites, &journal, call).await?;
            return Ok(output([("path", target.to_text().into()), ("rows", rows.into())]));
        }
        if to.ends_with('/') || target.get_entry().await?.is_some_and(|entry| entry.is_directory) {
            target = target.join(source.get_name() + if action == "zip" { ".zip" } else { "" });
        }
        let size = match action {
            "move" => move_file(&source, &target, overwrites, &journal).await?,
            "copy" => journal.copy(&source, &target, overwrites).await?,
            _ => zip::create_archive(paths, &source, &target, overwrites, &journal, call).await?,
        };
        Ok(create_output(&target, size))
    };
    journal.run(&format!("{action} {}", hide_password(&paths[0])), work).await
}

fn create_output(file: &Location, size: u64) -> Value {
    output([("path", file.to_text().into()), ("size", size.into())])
}

async fn delete_file(file: &Location, journal: &Journal<'_>) -> Result<u64, Problem> {
    let stamp = match journal.read().await? {
        Some(Record::Deleting(stamp)) if file.get_stamp().await? != Some(stamp) => return Ok(stamp.size),
        _ => file.require_file().await?.stamp,
    };
    journal.write(Some(Record::Deleting(stamp))).await?;
    file.remove().await.map(|()| stamp.size)
}

async fn move_file(
    source: &Location,
    target: &Location,
    overwrites: bool,
    journal: &Journal<'_>,
) -> Result<u64, Problem> {
    let (size, stamp) = match journal.read().await? {
        Some(Record::Publishing { size, source }) if !journal.is_lost(target, size).await? => {
            (journal.finish_publishing(target, overwrites).await.map(|()| size)?, source)
        }
        Some(Record::Renaming(stamp))
            if let now = source.get_stamp().await?
                && now != Some(stamp) =>
        {
            return match now.is_none() || target.get_stamp().await? == Some(stamp) {
                true => Ok(stamp.size),
                false => Err("it has changed since the move was interrupted, and the target is not the earlier file; \
                              look at both, then skip this step or start a new run"
                    .into()),
            };
        }
        _ => {
            let stamp = source.require_file().await?.stamp;
            refuse_existing(target, overwrites).await?;
            if source.shares_storage_with(target) {
                target.create_parent().await?;
                journal.write(Some(Record::Renaming(stamp))).await?;
                match journal.rename(source, target, overwrites).await {
                    Err(problem) if problem.crosses_devices() => {}
                    result => return result.map(|()| stamp.size),
                }
            }
            (journal.copy(source, target, overwrites).await?, Some(stamp))
        }
    };
    // A later file of the same name stays.
    if source.get_stamp().await? == stamp {
        source.remove().await?;
    }
    Ok(size)
}
