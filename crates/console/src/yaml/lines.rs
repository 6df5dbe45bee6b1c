//! Finds the lines that a node is written on.

use retoma_flow::yaml::{Entry, Node, Shape};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Lines<'a>(pub &'a str);

impl<'a> Lines<'a> {
    pub fn start(self, at: usize) -> usize {
        self.0[..at].rfind('\n').map_or(0, |found| found + 1)
    }

    /// The end of a line, before its break.
    pub fn end(self, at: usize) -> usize {
        self.0[at..].find(['\r', '\n']).map_or(self.0.len(), |found| at + found)
    }

    pub fn next(self, at: usize) -> usize {
        self.0[at..].find('\n').map_or(self.0.len(), |found| at + found + 1)
    }

    pub fn column(self, at: usize) -> usize {
        at - self.start(at)
    }

    /// The column of something that is the first on its line.
    pub fn margin(self, at: usize) -> Option<usize> {
        self.0[self.start(at)..at].trim().is_empty().then(|| self.column(at))
    }

    /// The line right below a block of comments, unless it is blank or less indented than the comment at `at`.
    pub fn find_line_below(self, at: usize, margin: usize) -> Option<Range<usize>> {
        let starts =
            std::iter::successors(Some(self.next(at)), |start| (*start < self.0.len()).then(|| self.next(*start)));
        let line = starts
            .map(|start| start..self.end(start))
            .find(|line| !self.0[line.clone()].trim_start().starts_with('#'))?;
        let content = self.0[line.clone()].trim_start();
        (!content.is_empty() && line.len() - content.len() >= margin).then_some(line)
    }

    /// The margin of the first indented line from `at` on, apart from comments.
    fn first_margin(self, at: usize) -> Option<usize> {
        let margins = self.0[at..].lines().map(|line| (line.len() - line.trim_start().len(), line.trim_start()));
        margins.filter(|(_, text)| !text.is_empty() && !text.starts_with('#')).map(|(by, _)| by).find(|by| *by > 0)
    }

    /// How far the file indents each level.
    pub fn step(self) -> usize {
        self.first_margin(0).unwrap_or_default().clamp(2, 4)
    }

    /// If an entry's value starts below its key: the comment beside the key, and how far the value is indented.
    pub fn heading(self, entry: &Entry) -> Option<(&'a str, usize)> {
        let key = entry.key_span;
        let line = self.0[key.end..self.end(key.end)].split_once(':')?.1;
        let header = line.split('#').next()?.trim_end();
        let step = self.first_margin(self.next(key.end))?.saturating_sub(self.column(key.start));
        let is_below = header.is_empty() || header.trim_start().starts_with(['|', '>']);
        (is_below && step > 0).then(|| (&line[header.len()..], step))
    }

    /// If a part inside brackets has lines to itself: its margin, whether a comma follows it, and its comment.
    pub fn alone(self, part: &Range<usize>) -> Option<(usize, bool, &'a str)> {
        let rest = &self.0[part.end..self.end(part.end)];
        let after_comma = rest.trim_start().strip_prefix(',');
        let comment = after_comma.unwrap_or(rest);
        let margin = self.margin(part.start).filter(|_| comment.trim_start().chars().next().is_none_or(|c| c == '#'));
        Some((margin?, after_comma.is_some(), comment))
    }

    /// Just after a node's last character. The span of a block of text takes in the blank lines below it.
    pub fn node_end(self, node: &Node) -> usize {
        let inner = match &node.shape {
            Shape::List(items) if !node.inline => items.iter().map(|item| self.node_end(item)).max(),
            Shape::Map(entries) if !node.inline => entries.iter().map(|entry| self.entry_end(entry)).max(),
            _ if node.inline => Some(node.span.end),
            _ => None,
        };
        inner.unwrap_or_else(|| self.end(self.0[..node.span.end].trim_end().len()))
    }

    pub fn entry_end(self, entry: &Entry) -> usize {
        let (key, value) = (entry.key_span, entry.value.span);
        let colon = self.0[key.end..].find(':').map_or(key.end, |found| key.end + found + 1);
        match entry.value.shape {
            _ if is_alias(entry) => self.end(colon),
            Shape::Null if value.start == value.end => colon,
            _ => self.node_end(&entry.value),
        }
    }

    /// What to cut to remove the entry of an indented map. The first may share its line with a dash, which stays.
    pub fn entry(self, entry: &Range<usize>) -> Range<usize> {
        let (start, next) = (self.start(entry.start), self.next(entry.end));
        match self.0[start..entry.start].trim() {
            "" => start..next,
            _ => entry.start..self.0.len() - self.0[next..].trim_start().len(),
        }
    }

    /// The whole lines of an indented list's item with the comments just above it, and the column of its dash.
    pub fn item(self, item: &Node) -> Option<(Range<usize>, usize)> {
        let upwards = |from: usize| std::iter::successors(Some(from), move |at| Some(self.start(at.checked_sub(1)?)));
        let column_of = |line: usize, mark: char| {
            let text = &self.0[line..];
            let rest = text.trim_start_matches(' ');
            rest.starts_with(mark).then_some(text.len() - rest.len())
        };
        let (dash, indent) =
            upwards(self.start(item.span.start)).find_map(|line| Some((line, column_of(line, '-')?)))?;
        let comments = upwards(dash).skip(1).take_while(|line| column_of(*line, '#') == Some(indent));
        Some((comments.last().unwrap_or(dash)..self.next(self.node_end(item)), indent))
    }
}

/// An alias has the span of its anchor, which is further up.
pub fn is_alias(entry: &Entry) -> bool {
    entry.value.span.start < entry.key_span.start
}

/// Shifts lines from one column to another.
pub fn reindent(text: &str, old: usize, new: usize) -> String {
    let shifted = |line: &str| match line.get(..old) {
        Some(margin) if margin.trim().is_empty() && !line.is_empty() => format!("{:new$}{}\n", "", &line[old..]),
        _ => format!("{line}\n"),
    };
    text.lines().map(shifted).collect()
}
