//! Extracts a ZIP file. Nothing is written unless all of it is sound and within the limits.

use crate::Call;
use crate::blocking::{self, Stop};
use crate::files::{self, Problem, Replacement};
use crate::storage::{Journal, Location, Record, refuse_existing};
use retoma_model::limits::Limit;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Component, Path};
use zip::ZipArchive;

pub static ARCHIVE_SIZE: Limit = Limit::new("RETOMA_MAX_ARCHIVE_MIB", 1024, 1 << 20);
pub static ARCHIVE_ENTRIES: Limit = Limit::new("RETOMA_MAX_ARCHIVE_ENTRIES", 10_000, 1);

type Archive = ZipArchive<BufReader<File>>;

#[derive(Clone)]
struct Member {
    index: usize,
    /// Its path in the archive, which stays inside any directory.
    name: String,
    size: u64,
}

/// Returns a row for each file.
pub async fn extract_archive(
    source: &Location,
    directory: &Location,
    overwrites: bool,
    journal: &Journal<'_>,
    call: &Call<'_>,
) -> Result<Vec<Value>, Problem> {
    let stamp = source.require_file().await?.stamp;
    let copy = if source.get_local().is_some() { None } else { Some(source.download(stamp, call.run_dir).await?) };
    let path = copy.as_ref().map(Replacement::get_path).or(source.get_local()).unwrap_or(Path::new("")).to_owned();
    let (mut archive, members) = blocking::run_file_work(move |stop| inspect_archive(&path, stop)).await?;
    let is_resumed = matches!(journal.read().await?, Some(Record::Extracting));
    if !is_resumed {
        for member in &members {
            refuse_existing(&directory.join(&member.name), overwrites).await?;
        }
        journal.write(Some(Record::Extracting)).await?;
    }
    let mut rows = Vec::new();
    for member in members {
        let target = directory.join(&member.name);
        rows.push(json!({"name": member.name, "path": target.to_text(), "size": member.size}));
        let (is_local, index) = (target.get_local().is_some(), member.index);
        let path = target.get_local().map_or_else(|| call.run_dir.join(".member"), Path::to_owned);
        let extract = move |stop: &Stop| {
            let draft = Replacement::start(&path)?;
            copy_member(&mut archive, &member, &mut draft.file(), stop)?;
            Ok((archive, if is_local { draft.finish(stop).map(|()| None)? } else { Some(draft) }))
        };
        let draft;
        (archive, draft) = blocking::run_file_work(extract).await?;
        if let Some(draft) = draft {
            journal
                .create_child(index)
                .copy(&Location::from_local(draft.get_path().into()), &target, overwrites)
                .await?;
        }
    }
    Ok(rows)
}

fn inspect_archive(path: &Path, stop: &Stop) -> Result<(Archive, Vec<Member>), Problem> {
    let mut archive = ZipArchive::new(BufReader::new(files::open(path)?))
        .map_err(|error| format!("it is not a whole ZIP file ({error})"))?;
    if archive.len() > ARCHIVE_ENTRIES.get() {
        return Err(format!("it has more entries than {ARCHIVE_ENTRIES}").into());
    }
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|error| format!("entry {} is damaged ({error})", index + 1))?;
        // Windows tools write backslashes, and many write UTF-8 without saying so.
        let name = decode_name(entry.name_raw()).replace('\\', "/");
        let is_inside =
            Path::new(&name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !is_inside || name.contains('\0') || entry.is_symlink() {
            return Err(format!("its entry `{}` is a link, or would leave the directory", name.escape_debug()).into());
        } else if entry.encrypted() {
            return Err(format!("its entry `{name}` is protected by a password, which is not supported").into());
        } else if !name.ends_with('/') && !name.starts_with("__MACOSX/") {
            let parts: Vec<_> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            members.push(Member { index, name: parts.join("/"), size: entry.size() });
        }
    }
    if members.iter().fold(0u64, |sum, member| sum.saturating_add(member.size)) > ARCHIVE_SIZE.get() as u64 {
        return Err(format!("its files are larger than {ARCHIVE_SIZE}").into());
    }
    let mut names = HashSet::new();
    for member in &members {
        if member.name.is_empty() || !names.insert(&member.name) {
            return Err(format!("the name `{}` is empty, or that of two entries", member.name).into());
        }
        copy_member(&mut archive, member, &mut io::sink(), stop)?;
    }
    members.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((archive, members))
}

/// Windows writes names in its OEM code page, which is 850 in Brazil and western Europe.
fn decode_name(bytes: &[u8]) -> String {
    const UPPER_HALF: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒáíóúñÑªº¿®¬½¼¡«»░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐└┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈıÍÎÏ┘┌█▄¦Ì▀ÓßÔÒõÕµþÞÚÛÙýÝ¯´\u{ad}±‗¾¶§÷¸°¨·¹³²■\u{a0}";
    let decode = |byte: &u8| {
        byte.checked_sub(128).and_then(|index| UPPER_HALF.chars().nth(index.into())).unwrap_or((*byte).into())
    };
    str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(decode).collect(), String::from)
}

/// The declared size may be false, so no more than that is decompressed.
fn copy_member(archive: &mut Archive, member: &Member, file: &mut impl Write, stop: &Stop) -> Result<(), Problem> {
    let describe =
        |cause: &dyn std::fmt::Display| Problem::from(format!("its entry `{}` cannot be read: {cause}", member.name));
    let entry = archive.by_index(member.index).map_err(|error| describe(&error))?;
    match io::copy(&mut stop.watch(entry).take(member.size + 1), file) {
        Ok(size) if size == member.size => Ok(()),
        Ok(_) => Err(describe(&"its size is not the declared one")),
        Err(error) if error.raw_os_error().is_some() => Err(error.into()),
        Err(error) => Err(describe(&error)),
    }
}
