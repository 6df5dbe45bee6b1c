//! Finds the key that encrypts a store, makes sure that it is that store's, and changes it.

use crate::repository::format_id_prefix;
use crate::{Actor, Error, Result, RunRepository};
use retoma_mask::{Key, Sealed, random_text};
use retoma_model::to_json;
use retoma_store::Store;
use serde_json::Value;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// It holds the key's fingerprint. After a rotation, all the store's keys follow it, sealed with that one.
pub(crate) const RECORD: &str = "key";
/// Ends the record until everything has been sealed again.
const UNFINISHED: &str = " unfinished";
const MIN_NEW_KEY_LENGTH: usize = 32;

fn get_setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|key| !key.trim().is_empty())
}

fn get_key_path() -> Result<PathBuf> {
    let missing = || Error::Setup("there is no config directory for a key; set RETOMA_KEY".into());
    Ok(dirs::config_dir().ok_or_else(missing)?.join("retoma").join("key"))
}

fn get_fingerprint(key: &Key) -> String {
    key.name(b"fingerprint")
}

/// The store's keys, if `text` is the current one.
fn open_record(record: &str, text: &str) -> Option<Key> {
    let (key, mut parts) = (Key::new(text), record.split(' '));
    match (parts.next()? == get_fingerprint(&key), parts.next()) {
        (false, _) => None,
        (true, None) => Some(key),
        (true, Some(keys)) => serde_json::from_slice(&key.open(&Sealed::from_store(hex::decode(keys).ok()?))?).ok(),
    }
}

pub async fn find(store: &Store) -> Result<Key> {
    let known = store.get_shared(RECORD).await?;
    // The file serves all of a user's stores, so a rotation adds a line to it.
    let (texts, origin) = match get_setting("RETOMA_KEY") {
        Some(text) => (vec![text], "RETOMA_KEY".into()),
        None => {
            let path = get_key_path()?;
            let text = read_file(&path, known.is_none())?;
            let lines = text.lines().rev().filter(|line| !line.trim().is_empty());
            (lines.chain([&*text]).map(String::from).collect(), format!("the key in {}", path.display()))
        }
    };
    let own = get_fingerprint(&Key::new(&texts[0]));
    let record = match known {
        Some(known) => known,
        None if store.swap_shared(RECORD, None, &own).await? => own,
        None => store.get_shared(RECORD).await?.unwrap_or_default(),
    };
    texts.iter().find_map(|text| open_record(&record, text)).ok_or_else(|| {
        let which = if record.contains(' ') { "it was last rotated to" } else { "it was first used with" };
        Error::Setup(format!("{origin} is not the key of this store; set RETOMA_KEY to the one that {which}"))
    })
}

/// Changes the store's key, or finishes a change that was cut short. Returns the file that holds the new key, if one does.
///
/// One write changes the key. From then on the store is whole under the new one, whatever is still sealed with the old.
pub async fn rotate_key(repository: &RunRepository, actor: &Actor) -> Result<Option<PathBuf>> {
    let (store, given) = (&*repository.store, get_setting("RETOMA_NEW_KEY"));
    let path = (given.is_none() && get_setting("RETOMA_KEY").is_none()).then(get_key_path).transpose()?;
    repository.require_exclusive_access().await?;
    let mut record =
        store.get_shared(RECORD).await?.ok_or_else(|| Error::Refused("this store has no key yet".into()))?;
    let key = match given.as_ref().and_then(|text| open_record(&record, text)) {
        Some(_) if !record.contains(' ') => {
            return Err(Error::Refused("RETOMA_NEW_KEY is already the store's key".into()));
        }
        Some(key) => key,
        None if record.ends_with(UNFINISHED) && given.is_none() => find(store).await?,
        None => {
            let old = find(store).await?;
            let new = Key::new(&choose_new_key(given, path.as_deref())?);
            let key = old.rotate(&new, &format_id_prefix(store.now()));
            let next =
                format!("{} {}{UNFINISHED}", get_fingerprint(&new), hex::encode(new.seal(&to_json(&key)).into_bytes()));
            if !store
                .swap_audited(RECORD, Some(&record), &next, actor.create_entry(store, "key.rotate", Value::Null))
                .await?
            {
                return Err(Error::Refused("another process has changed the key meanwhile".into()));
            }
            record = next;
            key
        }
    };
    // A process that started since the first check may have read the old key.
    repository.require_exclusive_access().await?;
    store.reseal_all(|sealed| Some(key.seal(&key.open(sealed)?))).await?;
    store.swap_shared(RECORD, Some(&record), record.trim_end_matches(UNFINISHED)).await?;
    Ok(path)
}

/// A generated key is on disk before the store uses it.
fn choose_new_key(given: Option<String>, path: Option<&Path>) -> Result<String> {
    match (given, path) {
        (Some(text), _) if text.trim().len() < MIN_NEW_KEY_LENGTH => {
            Err(Error::Setup(format!("RETOMA_NEW_KEY must have {MIN_NEW_KEY_LENGTH} or more random characters")))
        }
        (Some(text), _) => Ok(text),
        (None, None) => Err(Error::Setup("set RETOMA_NEW_KEY to the new key, and keep RETOMA_KEY as it is".into())),
        (None, Some(path)) => {
            let text = random_text::<52>();
            let append = |mut file: std::fs::File| {
                file.write_all(format!("\n{text}\n").as_bytes()).and_then(|()| file.sync_all())
            };
            std::fs::File::options()
                .append(true)
                .open(path)
                .and_then(append)
                .map_err(Error::for_file("write", path))?;
            Ok(text)
        }
    }
}

fn read_file(path: &Path, may_create: bool) -> Result<String> {
    let text = match std::fs::read_to_string(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && may_create => create_file(path),
        other => other,
    };
    text.map_err(|cause| {
        Error::Setup(format!(
            "cannot get this store's key from {}: {cause}; restore that file or set RETOMA_KEY",
            path.display()
        ))
    })
}

/// The file appears whole, with mode 0600, and of two processes that make it at once both get the same key.
fn create_file(path: &Path) -> io::Result<String> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(file, "{}", random_text::<52>())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path).ok();
    std::fs::File::open(directory)?.sync_all()?;
    std::fs::read_to_string(path)
}
