//! Puts values into form fields, and makes sure that they stay there. No error here quotes a value.

use crate::agent::{Obstacle, World};
use crate::connection::Channel;
use crate::find::{Field, Found, Miss, Purpose, Search};
use crate::input::{Conclusion, Outcome, dispatch};
use crate::masks::is_same_value;
use crate::step::{Step, file_failure};
use crate::tabs::FileInput;
use crate::widgets::set_calendar;
use crate::{Choices, Paths, Text, keys};
use futures_util::future::join_all;
use indexmap::IndexMap;
use retoma_model::Failure;
use serde_json::{Value, json};

const NOT_KEPT: &str = "the field did not keep the value given; if it has a mask, give the value as the field shows it";

struct Filled<'a> {
    search: Search<'a>,
    world: World,
    field: Option<Field>,
    text: String,
}

impl Step<'_> {
    pub async fn fill(&mut self, fields: &IndexMap<String, Text>, by_key: bool) -> Result<(), Failure> {
        let searches =
            fields.keys().zip(0..).map(|(selector, slot)| Search::new(selector, Purpose::Fill).with_slot(slot));
        let (mut searches, mut filled) = (searches.collect::<Vec<_>>().into_iter().peekable(), Vec::new());
        while let Some(search) = searches.next() {
            let Text(text) = &fields[search.slot];
            filled.push(self.fill_one(search, text, by_key, searches.peek_mut()).await?);
        }
        // Leaving a field, or filling the next, can make the page rewrite it.
        filled.pop();
        for of_frame in filled.chunk_by(|a, b| a.world.unique_id == b.world.unique_id).collect::<Vec<_>>() {
            let values: Vec<Value> = of_frame[0].world.ask("listValues", []).await.unwrap_or_default();
            let is_changed = |one: &&Filled| {
                values.get(one.search.slot).is_some_and(|value| !value.is_null() && !holds(one.field, &one.text, value))
            };
            if let Some(changed) = of_frame.iter().find(is_changed) {
                return Err(changed.search.failure("the page changed its value after it was filled"));
            }
        }
        Ok(())
    }

    /// With one frame, the same call readies the next field, which spares a round trip. `None` if the document is gone.
    async fn conclude_fill(
        &self,
        found: &mut Found,
        slot: usize,
        text: &str,
        next: Option<&mut Search<'_>>,
    ) -> Option<Conclusion> {
        let next = next.filter(|_| self.window.front(|tab| tab.frames.len() == 1).unwrap_or(false));
        let request = next.as_ref().and_then(|search| search.create_request(self.until()).ok()).unwrap_or_default();
        found.is_guarded = false;
        let mut conclusion: Conclusion =
            found.world.ask("concludeFill", [slot.into(), text.into(), request.clone()]).await.ok()?;
        if let Some((search, ready)) = next.zip(conclusion.next.take()) {
            search.prefetched = Some(Found { world: found.world.clone(), ready, request, is_guarded: true });
        }
        Some(conclusion)
    }

    /// Enters the text in one piece, which is fast, and then key by key if the field's mask would not have that.
    async fn fill_one<'s>(
        &mut self,
        mut search: Search<'s>,
        given: &str,
        mut by_key: bool,
        mut next: Option<&mut Search<'_>>,
    ) -> Result<Filled<'s>, Failure> {
        let text = given.replace("\r\n", "\n");
        loop {
            let mut found = self.find(&mut search).await?;
            let field = found.ready.field;
            if field == Some(Field::Password) {
                (self.context.mark)(given.into());
            }
            if text.contains(['\n', '\r']) && !matches!(field, Some(Field::Lines | Field::Rich)) {
                return Err(search.failure("the value has a line break, and the field takes one line").permanent());
            }
            self.has_acted = true;
            if field == Some(Field::Calendar) {
                set_calendar(&found.world, search.slot, &text).await?.map_err(|cause| search.failure(&cause))?;
                return Ok(Filled { search, world: found.world.clone(), field, text });
            }
            self.enter(&found, search.slot, &text, by_key).await?;
            let is_kept = match self.conclude_fill(&mut found, search.slot, &text, next.as_deref_mut()).await {
                Some(Conclusion { outcome: Outcome::Swallowed, .. }) => {
                    self.bear(&mut search, Miss::seeing("another element took the focus")).await?;
                    continue;
                }
                Some(Conclusion { value, .. }) if !value.is_null() => holds(field, &text, &value),
                _ => self.is_kept_by_successor(search.selector, field, &text).await?,
            };
            match (is_kept, field) {
                (true, _) => return Ok(Filled { search, world: found.world.clone(), field, text }),
                (false, Some(Field::Picker)) => {
                    return Err(search.failure("it takes only its standard form, such as 2025-12-31 or 23:59"));
                }
                (false, _) if by_key => return Err(search.failure(NOT_KEPT)),
                (false, _) => {
                    let _ = found.world.ask::<(), 0>("waitForMask", []).await;
                    by_key = true;
                }
            }
        }
    }

    async fn enter(&self, found: &Found, slot: usize, text: &str, by_key: bool) -> Result<(), Failure> {
        let channel = self.window.channel()?;
        if found.ready.field == Some(Field::Picker) {
            let _ = found.world.ask::<bool, 3>("pick", [slot.into(), json!([text]), self.until()]).await;
        } else if by_key || text.is_empty() {
            type_by_key(&channel, &found.world, text).await;
        } else {
            type_at_once(&channel, text).await;
        }
        Ok(())
    }

    /// The page replaced the field as it was filled. If it shows no such field now, it took the value and moved on.
    async fn is_kept_by_successor(
        &mut self,
        selector: &str,
        field: Option<Field>,
        text: &str,
    ) -> Result<bool, Failure> {
        self.settle().await?;
        let successor = self.look(&mut Search::new(selector, Purpose::Read)).await?;
        Ok(successor.ok().is_none_or(|found| holds(field, text, &found.ready.value)))
    }

    pub async fn select(&mut self, fields: &IndexMap<String, Choices>) -> Result<(), Failure> {
        for (selector, Choices(choices)) in fields {
            let mut search = Search::new(selector, Purpose::Select);
            loop {
                let found = self.find(&mut search).await?;
                if found.ready.value == true {
                    break self.select_in_widget(selector, &found.world, choices).await?;
                }
                let had_acted = std::mem::replace(&mut self.has_acted, true);
                match found.world.ask("pick", [0.into(), json!(choices), self.until()]).await {
                    Ok(true) | Err(Obstacle::Gone) => break,
                    Ok(false) => return Err(search.failure("the page put another option in its place")),
                    Err(obstacle) => {
                        self.has_acted = had_acted;
                        self.bear(&mut search, obstacle.into()).await?;
                    }
                }
            }
        }
        Ok(())
    }

    pub async fn upload(&mut self, fields: &IndexMap<String, Paths>) -> Result<(), Failure> {
        for (selector, Paths(paths)) in fields {
            let files = paths.iter().map(|path| self.readable_file(path)).collect::<Result<Vec<_>, _>>()?;
            let mut search = Search::new(selector, Purpose::Upload);
            let found = self.find(&mut search).await?;
            let input = match found.ready.value.as_bool() {
                Some(takes_several) => FileInput {
                    channel: found.world.channel.clone(),
                    node: found.world.find_held_node(0).await?,
                    takes_several,
                },
                None => self.open_file_chooser(selector, &found.world.channel).await?,
            };
            if files.len() > 1 && !input.takes_several {
                return Err(search.failure("it takes one file").permanent());
            }
            self.has_acted = true;
            input.channel.send("DOM.setFileInputFiles", json!({"backendNodeId": input.node, "files": files})).await?;
            let _ = found.world.ask::<(), 0>("nextTask", []).await;
        }
        Ok(())
    }

    async fn open_file_chooser(&mut self, selector: &str, channel: &Channel) -> Result<FileInput, Failure> {
        self.window.tabs.send_modify(|tabs| tabs.file_chooser = None);
        channel.send("Page.setInterceptFileChooserDialog", json!({"enabled": true})).await?;
        self.click(selector).await?;
        self.waiting_for(&format!("a file chooser to open after the click on `{selector}`"));
        let input = self.window.until(|tabs| tabs.file_chooser.clone()).await;
        channel.post("Page.setInterceptFileChooserDialog", json!({"enabled": false}));
        Ok(input)
    }

    /// Chromium accepts any path, and would only fail when the form is sent.
    fn readable_file(&self, path: &str) -> Result<String, Failure> {
        let path = self.resolve_path(path)?;
        let check = || match path.metadata()?.is_file() {
            true => std::fs::File::open(&path).and_then(|_| std::path::absolute(&path)),
            false => Err(std::io::Error::other("it is not a file")),
        };
        check()
            .map(|path| path.to_string_lossy().into())
            .map_err(|error| file_failure("upload", &path, &error).permanent())
    }
}

/// Key events surround the text, since pages act on `keyup`, as in a lookup by postal code.
pub async fn type_at_once(channel: &Channel, text: &str) {
    let [down, up] = keys::frame_insertion(text);
    let (key, insert) = ("Input.dispatchKeyEvent", "Input.insertText");
    join_all([channel.send(key, down), channel.send(insert, json!({"text": text})), channel.send(key, up)]).await;
}

async fn type_by_key(channel: &Channel, world: &World, text: &str) {
    dispatch(channel, "Input.dispatchKeyEvent", keys::chord("Backspace").unwrap_or_default()).await;
    for character in text.chars() {
        // Masks move the caret a moment after each key. If the document is gone, the rest must not go to the next.
        if world.ask::<(), 0>("waitForMask", []).await.is_err() {
            return;
        }
        if character.is_control() {
            dispatch(channel, "Input.insertText", [json!({"text": character})]).await;
        } else {
            dispatch(channel, "Input.dispatchKeyEvent", keys::stroke(character)).await;
        }
    }
}

fn holds(field: Option<Field>, given: &str, shown: &Value) -> bool {
    let shown = crate::text(shown);
    match field {
        Some(Field::Line) => is_same_value(given, shown) || given.trim() == shown,
        Some(Field::Rich) => given.split_whitespace().eq(shown.split_whitespace()),
        Some(Field::Calendar) => given.is_empty() == shown.is_empty(),
        Some(Field::Picker) => given.eq_ignore_ascii_case(shown),
        _ => given == shown,
    }
}
