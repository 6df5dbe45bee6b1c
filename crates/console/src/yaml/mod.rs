//! Edits a YAML file in place, so that its comments and untouched lines stay as they are.
//!
//! Places are JSON pointers. Each edit is parsed back and compared with the tree that it was meant to give.

mod comments;
mod lines;
#[cfg(test)]
mod tests;
pub mod write;

use comments::Comment;
use lines::Lines;
use retoma_flow::yaml::{Entry, Node, Shape, parse};
use serde_json::{Map, Value, json};
use std::ops::Range;

/// The place is not there, or is written in a way that cannot be changed alone, as an alias is.
#[derive(Debug, PartialEq)]
pub struct Uneditable;

pub type Edited<T = ()> = Result<T, Uneditable>;

#[derive(Clone)]
pub struct Document {
    text: String,
    root: Node,
}

/// The pointer to a key or index inside `parent`.
pub fn child(parent: &str, key: impl ToString) -> String {
    format!("{parent}/{}", key.to_string().replace('~', "~0").replace('/', "~1"))
}

/// A pointer's parent and its last key.
pub fn split(pointer: &str) -> Option<(&str, String)> {
    pointer.rsplit_once('/').map(|(parent, key)| (parent, key.replace("~1", "/").replace("~0", "~")))
}

fn split_index(pointer: &str) -> Edited<(&str, usize)> {
    split(pointer).and_then(|(list, index)| Some((list, index.parse().ok()?))).ok_or(Uneditable)
}

impl Document {
    pub fn parse(text: &str) -> Edited<Self> {
        Ok(Self { root: parse(text, 0).map_err(|_| Uneditable)?, text: text.into() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn value(&self, pointer: &str) -> Option<Value> {
        self.node(pointer).ok().map(Node::to_json)
    }

    pub fn node(&self, pointer: &str) -> Edited<&Node> {
        let Some((parent, key)) = split(pointer) else {
            return pointer.is_empty().then_some(&self.root).ok_or(Uneditable);
        };
        let parent = self.node(parent)?;
        parent.get(&key).or_else(|| parent.items().get(key.parse::<usize>().ok()?)).ok_or(Uneditable)
    }

    /// Gives a map or one of its keys this value, changing only what differs. Maps on the way are made.
    pub fn set(&mut self, pointer: &str, new: &Value) -> Edited {
        match (self.value(pointer), new) {
            (Some(old), _) if same(&old, new) => Ok(()),
            _ if self.is_alias(pointer) => self.put(pointer, new),
            (Some(Value::Object(old)), Value::Object(new)) if !old.is_empty() && !new.is_empty() => {
                self.set_entries(pointer, &old, new)
            }
            (Some(Value::Array(old)), Value::Array(items)) if old.iter().any(|item| items.contains(item)) => {
                self.set_items(pointer, &old, items).or_else(|_| self.put(pointer, new))
            }
            _ => self.put(pointer, new),
        }
    }

    /// A new key at the index of one that is gone is that key renamed.
    fn set_entries(&mut self, map: &str, old: &Map<String, Value>, new: &Map<String, Value>) -> Edited {
        let mut keys: Vec<_> = old.keys().collect();
        for (key, new_key) in keys.iter_mut().zip(new.keys()) {
            if !new.contains_key(*key)
                && !old.contains_key(new_key)
                && (old.len() == new.len() || old[*key] == new[new_key])
            {
                self.rename(&child(map, &key), new_key)?;
                *key = new_key;
            }
        }
        let (kept, gone): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| new.contains_key(*key));
        new.iter().try_for_each(|(key, value)| self.set(&child(map, key), value))?;
        gone.into_iter().try_for_each(|key| self.remove(&child(map, key)))?;
        // New keys are at the end now. Any other order needs the map written anew.
        if kept.into_iter().zip(new.keys()).all(|(old, new)| old == new) {
            Ok(())
        } else {
            self.put(map, &new.clone().into())
        }
    }

    fn is_alias(&self, pointer: &str) -> bool {
        split(pointer).and_then(|(map, key)| self.node(map).ok()?.entry(&key)).is_some_and(lines::is_alias)
    }

    /// Replaces the items between those that both lists start and end with.
    fn set_items(&mut self, list: &str, old: &[Value], new: &[Value]) -> Edited {
        let start = old.iter().zip(new).take_while(|(a, b)| same(a, b)).count();
        let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| same(a, b)).count();
        (start..new.len() - end).try_for_each(|at| self.insert(&child(list, at), &new[at]))?;
        (start..old.len() - end).try_for_each(|_| self.remove(&child(list, new.len() - end)))
    }

    /// Gives a map's key another name, in its place.
    pub fn rename(&mut self, pointer: &str, new: &str) -> Edited {
        let (parent, old) = split(pointer).ok_or(Uneditable)?;
        let span = self.node(parent)?.entry(&old).ok_or(Uneditable)?.key_span;
        let relocate =
            |owner: &str| Some(strip_pointer(owner, pointer).map_or(owner.into(), |rest| child(parent, new) + rest));
        self.splice(span.start..span.end, &self.bracketed(&json!(new), None), parent, relocate, |map| {
            let entries = map.as_object_mut().map(std::mem::take).into_iter().flatten();
            *map = entries.map(|(key, value)| (if key == old { new.into() } else { key }, value)).collect();
        })
    }

    fn put(&mut self, pointer: &str, new: &Value) -> Edited {
        let (parent, key) = split(pointer).ok_or(Uneditable)?;
        let Some((map, last)) = self.node(parent).ok().and_then(|map| Some((map, last_entry(map)?))) else {
            return self.put(parent, &json!({key: new}));
        };
        let lines = Lines(&self.text);
        let (range, text) = match (map.entry(&key), map.inline) {
            (Some(entry), true) => {
                (entry.value.span.start..entry.value.span.end, self.bracketed(new, lines.margin(entry.key_span.start)))
            }
            (Some(entry), false) => {
                let end = lines.entry_end(entry);
                let (comment, step) = lines.heading(entry).unwrap_or((&self.text[end..lines.end(end)], lines.step()));
                let written = write::after_key(new, lines.column(entry.key_span.start), step);
                let (first, rest) = written.split_at(written.find('\n').unwrap_or(written.len()));
                (entry.key_span.end..lines.end(end), format!(":{first}{comment}{rest}"))
            }
            (None, true) => {
                let name = format!("{}: ", self.bracketed(&json!(key), None));
                self.after_bracketed(last.key_span.start..lines.entry_end(last), &name, new)
            }
            (None, false) => {
                let (end, indent) = (lines.end(lines.entry_end(last)), lines.column(last.key_span.start));
                let written = write::after_key(new, indent, lines.step());
                (end..end, format!("\n{:indent$}{}:{written}", "", write::text(&key, false)))
            }
        };
        let relocate = |owner: &str| {
            strip_pointer(owner, pointer).is_none_or(|rest| new.pointer(rest).is_some()).then(|| owner.into())
        };
        self.splice(range, &text, parent, relocate, |map| map[&key] = new.clone())
    }

    /// Removes a map's key or a list's item. The comments just above an item go with it.
    pub fn remove(&mut self, pointer: &str) -> Edited {
        self.node(pointer)?;
        let (parent, key) = split(pointer).ok_or(Uneditable)?;
        let (holder, lines) = (self.node(parent)?, Lines(&self.text));
        let is_list = matches!(holder.shape, Shape::List(_));
        let of_items = holder.items().iter().map(|item| item.span.start..lines.node_end(item));
        let parts: Vec<_> =
            of_items.chain(holder.entries().iter().map(|e| e.key_span.start..lines.entry_end(e))).collect();
        let at = if is_list { key.parse().ok() } else { holder.entries().iter().position(|entry| entry.key == key) };
        let at = at.ok_or(Uneditable)?;
        let range = match &parts[at] {
            _ if parts.len() == 1 => return self.put(parent, &if is_list { json!([]) } else { json!({}) }),
            // JSON allows no comma after the last part.
            part if holder.inline && lines.alone(part).is_some_and(|(_, comma, _)| comma || !self.root.inline) => {
                lines.entry(part)
            }
            part if holder.inline && at == 0 => part.start..parts[1].start,
            part if holder.inline => parts[at - 1].end..part.end,
            _ if is_list => lines.item(&holder.items()[at]).ok_or(Uneditable)?.0,
            part => lines.entry(part),
        };
        let relocate = |owner: &str| match strip_pointer(owner, pointer) {
            Some(_) => None,
            None if is_list => after_removal(owner, pointer).ok(),
            None => Some(owner.into()),
        };
        self.splice(range, "", parent, relocate, |holder| match holder {
            Value::Array(items) => drop(items.remove(at)),
            other => drop(other.as_object_mut().and_then(|map| map.shift_remove(&key))),
        })
    }

    /// Adds an item at a list's index. A list that is not there is made.
    pub fn insert(&mut self, pointer: &str, new: &Value) -> Edited {
        let step = Lines(&self.text).step();
        self.insert_written(pointer, new, |indent| format!("{:indent$}{}\n", "", write::item(new, indent, step)))
    }

    /// `written` gives the item's lines for a dash at some column.
    fn insert_written(&mut self, pointer: &str, new: &Value, written: impl Fn(usize) -> String) -> Edited {
        let (parent, at) = split_index(pointer)?;
        let Some(list) = self.node(parent).ok().filter(|list| !list.items().is_empty()) else {
            // A second item gives the list its lines, and its dashes their column.
            self.put(parent, &json!([{"a": 0}]))?;
            self.insert_written(&child(parent, 0), new, written)?;
            return self.remove(&child(parent, 1));
        };
        let (lines, at) = (Lines(&self.text), at.min(list.items().len()));
        let neighbour = &list.items()[at.saturating_sub(1)];
        let (range, text) = match (list.inline, at) {
            // Comments need lines, so a list in brackets that gets an item with some is spread out first.
            (true, _)
                if new.is_object()
                    && written(0).contains("# ")
                    && !self.root.inline
                    && lines.margin(neighbour.span.start).is_none() =>
            {
                self.spread(parent)?;
                return self.insert_written(pointer, new, written);
            }
            (true, 0) => {
                let (start, margin) = (neighbour.span.start, lines.margin(neighbour.span.start));
                let gap = margin.map_or(" ".into(), |margin| format!("\n{:margin$}", ""));
                (start..start, format!("{},{gap}", self.bracketed(new, margin)))
            }
            (true, _) => self.after_bracketed(neighbour.span.start..neighbour.span.end, "", new),
            (false, _) => {
                let (range, indent) = lines.item(neighbour).ok_or(Uneditable)?;
                let lacks_break = at > 0 && !self.text[..range.end].ends_with('\n');
                let place = if at == 0 { range.start } else { range.end };
                (place..place, "\n".repeat(lacks_break.into()) + &written(indent))
            }
        };
        self.splice(
            range,
            &text,
            parent,
            |owner| Some(after_insertion(owner, &child(parent, at))),
            |list| {
                list.as_array_mut().into_iter().for_each(|items| items.insert(at, new.clone()));
            },
        )
    }

    /// Writes the value at `pointer` on lines of its own, with all that holds it in brackets.
    fn spread(&mut self, pointer: &str) -> Edited {
        let outermost = std::iter::successors(Some(pointer), |pointer| Some(split(pointer)?.0))
            .take_while(|pointer| self.node(pointer).is_ok_and(|node| node.inline))
            .last();
        let mut outermost = outermost.ok_or(Uneditable)?;
        while let Ok((list, _)) = split_index(outermost) {
            outermost = list;
        }
        self.put(outermost, &self.value(outermost).ok_or(Uneditable)?)?;
        self.node(pointer).and_then(|list| if list.inline { Err(Uneditable) } else { Ok(()) })
    }

    /// Moves an item with its comments. `to` is a place as the lists are before the move. Gives the item's new pointer.
    pub fn move_item(&mut self, from: &str, to: &str) -> Edited<String> {
        if to.starts_with(&format!("{from}/")) {
            return Err(Uneditable);
        }
        let (node, lines, comments) = (self.node(from)?, Lines(&self.text), self.find_comments());
        let as_written =
            lines.item(node).filter(|_| split(from).is_some_and(|(list, _)| self.node(list).is_ok_and(|l| !l.inline)));
        let (value, as_written) =
            (node.to_json(), as_written.map(|(range, indent)| (self.text[range].to_owned(), indent)));
        self.remove(from)?;
        let to = after_removal(to, from)?;
        match as_written {
            Some((text, old)) => self.insert_written(&to, &value, |new| lines::reindent(&text, old, new))?,
            None => self.insert(&to, &value)?,
        }
        let relocate = |owner: &str| match strip_pointer(owner, from) {
            Some(rest) => Some(format!("{to}{rest}")),
            None => Some(after_insertion(&after_removal(owner, from).ok()?, &to)),
        };
        self.restore_comments(relocate_comments(comments, relocate).0, &[], &to);
        Ok(to)
    }

    /// A file that is JSON stays JSON, and is spread over lines where the value has a `margin` of its own.
    fn bracketed(&self, value: &Value, margin: Option<usize>) -> String {
        match margin {
            _ if !self.root.inline => write::one_line(value, true),
            Some(margin) => write::json(value, margin, Lines(&self.text).step()),
            None => value.to_string(),
        }
    }

    /// What to replace, and with what, to add a part after one that is inside brackets.
    fn after_bracketed(&self, part: Range<usize>, key: &str, new: &Value) -> (Range<usize>, String) {
        let lines = Lines(&self.text);
        let Some((margin, has_comma, comment)) = lines.alone(&part) else {
            return (part.end..part.end, format!(", {key}{}", self.bracketed(new, None)));
        };
        let (new, comma) = (self.bracketed(new, Some(margin)), if has_comma { "," } else { "" });
        (part.end..lines.end(part.end), format!(",{comment}\n{:margin$}{key}{new}{comma}", ""))
    }

    /// Like `replace_text`, and keeps each comment with its owner, whose new pointer `relocate` gives.
    fn splice(
        &mut self,
        range: Range<usize>,
        new: &str,
        pointer: &str,
        relocate: impl Fn(&str) -> Option<String>,
        meant: impl FnOnce(&mut Value),
    ) -> Edited {
        let (expected, dropped) = relocate_comments(self.find_comments(), relocate);
        self.replace_text(range, new, pointer, meant)?;
        self.restore_comments(expected, &dropped, pointer);
        Ok(())
    }

    /// Replaces some text, provided that this does to the tree what `meant` does to the value at `pointer`.
    fn replace_text(
        &mut self,
        range: Range<usize>,
        new: &str,
        pointer: &str,
        meant: impl FnOnce(&mut Value),
    ) -> Edited {
        let mut tree = self.root.to_json();
        meant(tree.pointer_mut(pointer).ok_or(Uneditable)?);
        let (before, after) = self.text.get(..range.start).zip(self.text.get(range.end..)).ok_or(Uneditable)?;
        let edited = Self::parse(&format!("{before}{}{after}", with_line_breaks_of(&self.text, new)))?;
        (edited.root.to_json() == tree).then(|| *self = edited).ok_or(Uneditable)
    }
}

/// Returns the comments that stay, with their new owners, and those whose owners are gone.
fn relocate_comments(
    comments: Vec<Comment>,
    relocate: impl Fn(&str) -> Option<String>,
) -> (Vec<Comment>, Vec<Comment>) {
    let (mut kept, mut dropped) = (Vec::new(), Vec::new());
    for mut comment in comments {
        let was_owned = comment.owner.is_some();
        comment.owner = comment.owner.as_deref().and_then(&relocate);
        if was_owned && comment.owner.is_none() { &mut dropped } else { &mut kept }.push(comment);
    }
    (kept, dropped)
}

/// The rest of `pointer`, if it leads to `ancestor` or into it.
fn strip_pointer<'a>(pointer: &'a str, ancestor: &str) -> Option<&'a str> {
    pointer.strip_prefix(ancestor).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn with_line_breaks_of(model: &str, text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    if model.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
}

/// Keys that `<<` merged in are written elsewhere.
fn last_entry(map: &Node) -> Option<&Entry> {
    map.entries().iter().max_by_key(|entry| entry.key_span.start)
}

/// The order of keys counts, since `set` and `fill` work in order.
fn same(a: &Value, b: &Value) -> bool {
    a == b && write::one_line(a, false) == write::one_line(b, false)
}

/// Where `pointer` leads once the item at `removed` is gone.
fn after_removal(pointer: &str, removed: &str) -> Edited<String> {
    let (list, gone) = split_index(removed)?;
    Ok(shift_index(pointer, list, |index| index - usize::from(index > gone)))
}

fn after_insertion(pointer: &str, inserted: &str) -> String {
    let Ok((list, new)) = split_index(inserted) else { return pointer.into() };
    shift_index(pointer, list, |index| index + usize::from(index >= new))
}

fn shift_index(pointer: &str, list: &str, shift: impl Fn(usize) -> usize) -> String {
    let rest = pointer.strip_prefix(&format!("{list}/")).unwrap_or_default();
    let (index, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    index.parse().map_or_else(|_| pointer.into(), |index| child(list, shift(index)) + tail)
}
