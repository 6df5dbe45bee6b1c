//! Writes a ZIP file.

use super::ARCHIVE_ENTRIES;
use crate::Call;
use crate::blocking::{self, Stop};
use crate::config::AnyPath;
use crate::files::{self, Problem, Replacement};
use crate::storage::{Entry, Journal, Location, refuse_existing};
use jiff::tz::TimeZone;
use std::collections::BTreeMap;
use std::io::{self, BufWriter};
use std::path::Path;
use zip::write::{SimpleFileOptions, ZipWriter};

/// `first` is the location of the first of `paths`. Returns the size of the archive.
pub async fn create_archive(
    paths: &[AnyPath],
    first: &Location,
    target: &Location,
    overwrites: bool,
    journal: &Journal<'_>,
    call: &Call<'_>,
) -> Result<u64, Problem> {
    if let Some(size) = journal.resume_publishing(target, overwrites).await? {
        return Ok(size);
    }
    refuse_existing(target, overwrites).await?;
    let mut members = BTreeMap::new();
    for path in paths {
        add_members(Location::resolve(path, Some(first), call).await?, &mut members).await?;
    }
    members.retain(|_, (file, _)| file.to_text() != target.to_text());
    let archive = Replacement::start(&call.run_dir.join(".archive"))?;
    let mut writer = ZipWriter::new(BufWriter::new(archive.file().try_clone()?));
    for (name, (file, entry)) in members {
        let copy =
            if file.get_local().is_some() { None } else { Some(file.download(entry.stamp, call.run_dir).await?) };
        let path = copy.as_ref().map(Replacement::get_path).or(file.get_local()).unwrap_or(Path::new("")).to_owned();
        writer =
            blocking::run_file_work(move |stop| write_member(&mut writer, &name, &path, &entry, stop).map(|()| writer))
                .await?;
    }
    blocking::run_file_work(move |_| {
        Ok(writer.finish().map_err(io::Error::from)?.into_inner().map_err(io::Error::from)?)
    })
    .await?;
    journal.copy(&Location::from_local(archive.get_path().into()), target, overwrites).await
}

/// A file goes in by its name, and the files of a directory by their paths inside it.
async fn add_members(root: Location, members: &mut BTreeMap<String, (Location, Entry)>) -> Result<(), Problem> {
    let entry = root.get_entry().await?.ok_or_else(|| format!("{} does not exist", root.describe()))?;
    let mut pending = vec![(if entry.is_directory { String::new() } else { root.get_name() }, root, entry)];
    while let Some((name, location, entry)) = pending.pop() {
        if entry.is_directory {
            let children = location.list_entries().await?.into_iter().filter(|(child, _)| !child.starts_with('.'));
            pending.extend(children.map(|(child, entry)| {
                (Path::new(&name).join(&child).display().to_string(), location.join(child), entry)
            }));
        } else if entry.is_file && members.insert(name.clone(), (location, entry)).is_some() {
            return Err(format!("two files would have the name `{name}` in the archive").into());
        }
        if members.len() + pending.len() > ARCHIVE_ENTRIES.get() {
            return Err(format!("the archive would have more entries than {ARCHIVE_ENTRIES}").into());
        }
    }
    Ok(())
}

fn write_member(
    writer: &mut ZipWriter<BufWriter<std::fs::File>>,
    name: &str,
    path: &Path,
    entry: &Entry,
    stop: &Stop,
) -> Result<(), Problem> {
    let modified = entry.stamp.get_modified().and_then(|time| {
        let time = TimeZone::try_system().unwrap_or(TimeZone::UTC).to_datetime(time);
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::unsigned_abs);
        zip::DateTime::from_date_and_time(time.year().unsigned_abs(), month, day, hour, minute, second).ok()
    });
    let options = SimpleFileOptions::default().large_file(entry.stamp.size > u64::from(u32::MAX / 2));
    writer.start_file(name, options.last_modified_time(modified.unwrap_or_default())).map_err(io::Error::from)?;
    Ok(io::copy(&mut stop.watch(files::open(path)?), writer).map(drop)?)
}
