//! Where a template escapes nothing, for `check` to follow data from `set` to a step.

use super::{Encoding, Piece, Placeholder, Template, Tree};
use retoma_model::Format;

impl Template {
    /// For each URL or body that is taken as it is: its format, and the variable or the JavaScript that gives it.
    pub(crate) fn find_trusted_placeholders(&self) -> impl Iterator<Item = (Format, Option<&str>, Option<&str>)> {
        let content_format = (self.get_content_format)(&self.written);
        let all = self.trusted.iter().map(move |(format, placeholder)| {
            let format = if *format == Format::Content { content_format } else { *format };
            match placeholder {
                Placeholder::Path(path) | Placeholder::Short(path) => (format, path.variable(), None),
                Placeholder::Js(index) => (format, None, Some(&*self.js[*index])),
            }
        });
        all.filter(|(format, ..)| *format != Format::Text)
    }

    /// If this is a text, the author's part of it before each placeholder that nothing encodes.
    pub(crate) fn find_unescaped_prefixes(&self) -> impl Iterator<Item = String> {
        let pieces = if let Tree::Text(pieces, _) = &self.tree { pieces.as_slice() } else { &[] };
        let prefixes = pieces.iter().scan(String::new(), |prefix, piece| {
            if let Piece::Text(text) = piece {
                prefix.push_str(text);
            }
            Some(matches!(piece, Piece::Placeholder(_, Encoding::None)).then(|| prefix.clone()))
        });
        prefixes.flatten()
    }

    pub(crate) fn get_lone_js(&self) -> Option<&str> {
        if let Tree::Lone(Placeholder::Js(index)) = self.tree { Some(&self.js[index]) } else { None }
    }
}
