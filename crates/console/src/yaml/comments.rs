//! The comments of a document, each with the entry or item that it is about.

use super::lines::Lines;
use super::{Document, child, split};
use retoma_flow::yaml::{Node, Shape};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    /// From its `#` to the end of its line.
    pub text: String,
    /// `None` for a comment that stands apart.
    pub owner: Option<String>,
    is_beside: bool,
    start: usize,
}

/// An entry or an item, by where it starts.
struct Part {
    pointer: String,
    start: usize,
    /// Inside brackets, after something else on its line.
    is_embedded: bool,
}

#[derive(Default)]
struct Outline {
    /// In the order of the text, outer parts first.
    parts: Vec<Part>,
    scalars: Vec<Range<usize>>,
}

impl Outline {
    fn of(document: &Document) -> Self {
        let mut outline = Self::default();
        outline.visit(&document.root, "", 0, Lines(&document.text));
        outline.parts.sort_by_key(|part| part.start);
        outline.scalars.sort_by_key(|range| range.start);
        outline
    }

    /// What starts before `floor` is an alias, and is written elsewhere.
    fn visit(&mut self, node: &Node, pointer: &str, floor: usize, lines: Lines) {
        if !matches!(node.shape, Shape::List(_) | Shape::Map(_)) {
            return self.scalars.push(node.span.start..node.span.end);
        }
        let items = node.items().iter().enumerate().map(|(index, item)| (child(pointer, index), item.span.start, item));
        let entries =
            node.entries().iter().map(|entry| (child(pointer, &entry.key), entry.key_span.start, &entry.value));
        self.scalars.extend(node.entries().iter().map(|entry| entry.key_span.start..entry.key_span.end));
        for (pointer, start, value) in items.chain(entries).filter(|(_, start, _)| *start >= floor) {
            self.parts.push(Part {
                pointer: pointer.clone(),
                start,
                is_embedded: node.inline && lines.margin(start).is_none(),
            });
            self.visit(value, &pointer, start, lines);
        }
    }

    fn is_in_scalar(&self, index: usize) -> bool {
        let before = &self.scalars[..self.scalars.partition_point(|range| range.start <= index)];
        before.last().is_some_and(|range| range.contains(&index))
    }

    fn get_parts_in(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &Part> {
        let [first, end] = [range.start, range.end].map(|index| self.parts.partition_point(|part| part.start < index));
        self.parts[first..end].iter().filter(|part| !part.is_embedded)
    }
}

impl Document {
    pub(super) fn find_comments(&self) -> Vec<Comment> {
        if !self.text.contains('#') {
            return Vec::new();
        }
        let (outline, lines, mut comments) = (Outline::of(self), Lines(&self.text), Vec::<Comment>::new());
        for (start, _) in self.text.match_indices('#') {
            let is_in_last = comments.last().is_some_and(|last| start < last.start + last.text.len());
            if is_in_last || self.text[..start].ends_with(|c: char| !c.is_whitespace()) || outline.is_in_scalar(start) {
                continue;
            }
            let owner = match lines.margin(start) {
                None => outline.get_parts_in(0..start).next_back(),
                Some(margin) => lines.find_line_below(start, margin).and_then(|line| outline.get_parts_in(line).next()),
            };
            let (text, owner) = (self.text[start..lines.end(start)].into(), owner.map(|part| part.pointer.clone()));
            comments.push(Comment { text, owner, is_beside: lines.margin(start).is_none(), start });
        }
        comments
    }

    /// Puts each of `expected` with its owner, and removes any of `dropped` that an edit has left behind.
    /// A comment that has no owner and is gone goes above `fallback`.
    pub(super) fn restore_comments(&mut self, expected: Vec<Comment>, dropped: &[Comment], fallback: &str) {
        let (mut strays, mut missing) = (self.find_comments(), Vec::new());
        let mut take =
            |is_match: &dyn Fn(&Comment) -> bool| strays.iter().position(is_match).map(|index| strays.remove(index));
        let (owned, apart): (Vec<_>, Vec<_>) = expected.into_iter().partition(|comment| comment.owner.is_some());
        for comment in owned.into_iter().chain(apart) {
            let is_in_place = |found: &Comment| {
                found.text == comment.text && (comment.owner.is_none() || found.owner == comment.owner)
            };
            if take(&is_in_place).is_none() {
                missing.push(comment);
            }
        }
        let is_unwanted = |stray: &&Comment| missing.iter().chain(dropped).any(|comment| comment.text == stray.text);
        for stray in strays.iter().rev().filter(is_unwanted) {
            let lines = Lines(&self.text);
            let range = match stray.is_beside {
                true => self.text[..stray.start].trim_end().len()..lines.end(stray.start),
                false => lines.start(stray.start)..lines.next(stray.start),
            };
            self.replace_text(range, "", "", |_| {}).ok();
        }
        for comment in missing {
            self.add_comment(&comment, comment.owner.as_deref().unwrap_or(fallback));
        }
    }

    /// An owner that has no line to itself leaves the comment to the part around it.
    fn add_comment(&mut self, comment: &Comment, owner: &str) {
        let (outline, lines) = (Outline::of(self), Lines(&self.text));
        let find = |pointer: &str| outline.parts.iter().find(|part| part.pointer == pointer && !part.is_embedded);
        let part = std::iter::successors(Some(owner), |pointer| Some(split(pointer)?.0)).find_map(find);
        let line = part.map_or(0, |part| lines.start(part.start));
        let (end, margin) =
            (lines.end(line), self.text[line..].len() - self.text[line..].trim_start_matches(' ').len());
        let is_free = comment.is_beside && !self.find_comments().iter().any(|other| (line..end).contains(&other.start));
        if !is_free || self.replace_text(end..end, &format!("  {}", comment.text), "", |_| {}).is_err() {
            self.replace_text(line..line, &format!("{:margin$}{}\n", "", comment.text), "", |_| {}).ok();
        }
    }
}
