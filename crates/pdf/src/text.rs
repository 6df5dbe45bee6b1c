//! Fonts, and the breaking of text into lines.

use krilla::text::{Font, GlyphId, KrillaGlyph};
use skrifa::charmap::Charmap;
use skrifa::instance::{LocationRef, Size};
use skrifa::metrics::GlyphMetrics;
use skrifa::{FontRef, MetadataProvider};
use std::sync::LazyLock;

pub static SANS: LazyLock<Face> = LazyLock::new(|| Face::new(dejavu::sans::regular()));
pub static BOLD: LazyLock<Face> = LazyLock::new(|| Face::new(dejavu::sans::bold()));
pub static MONO: LazyLock<Face> = LazyLock::new(|| Face::new(dejavu::sans_mono::regular()));

/// Red, green and blue.
pub type Color = [u8; 3];

pub struct Face {
    pub font: Font,
    charmap: Charmap<'static>,
    metrics: GlyphMetrics<'static>,
}

impl Face {
    fn new(data: &'static [u8]) -> Self {
        let tables = FontRef::new(data).expect("the bundled font is valid");
        Self {
            font: Font::new(data.into(), 0).expect("the bundled font is valid"),
            charmap: tables.charmap(),
            metrics: tables.glyph_metrics(Size::unscaled(), LocationRef::default()),
        }
    }

    /// The glyph and its advance in ems. A character that the font lacks looks like `�`, but is copied as itself.
    fn glyph(&self, character: char) -> (GlyphId, f32) {
        let id = self.charmap.map(character).or_else(|| self.charmap.map(char::REPLACEMENT_CHARACTER));
        let id = id.unwrap_or_default();
        (GlyphId::new(id.to_u32()), self.metrics.advance_width(id).unwrap_or(0.0) / self.font.units_per_em())
    }

    pub fn glyphs(&self, line: &str) -> Vec<KrillaGlyph> {
        let place = |(start, character): (usize, char)| {
            let (id, advance) = self.glyph(character);
            KrillaGlyph::new(id, advance, 0.0, 0.0, 0.0, start..start + character.len_utf8(), None)
        };
        line.char_indices().map(place).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Style {
    pub face: &'static LazyLock<Face>,
    pub size: f32,
    pub color: Color,
}

/// Text broken into lines.
pub struct Wrapped {
    pub lines: Vec<String>,
    /// How many characters did not fit in them.
    pub left_out: usize,
}

/// Bounds a line of characters that have no width.
const MAX_LINE_CHARACTERS: usize = 400;

impl Style {
    pub fn line_height(&self) -> f32 {
        self.size * 1.45
    }

    pub fn width(&self, line: &str) -> f32 {
        line.chars().map(|character| self.advance(character)).sum()
    }

    fn advance(&self, character: char) -> f32 {
        self.face.glyph(character).1 * self.size
    }

    pub fn wrap(&self, text: &str, width: f32, max_lines: usize) -> Wrapped {
        let mut rest = text.trim_end();
        let mut lines = Vec::new();
        while !rest.is_empty() && lines.len() < max_lines {
            let (line, after) = rest.split_at(self.line_end(rest, width));
            lines.push(line.trim_end().chars().map(printable).collect());
            rest = after;
        }
        Wrapped { lines, left_out: rest.chars().count() }
    }

    /// The start of `text` that fits on one line, ending in `…` if there is more.
    pub fn shorten(&self, text: &str, width: f32) -> String {
        let Wrapped { lines, left_out } = self.wrap(text, width - self.advance('…'), 1);
        lines.concat() + if left_out > 0 { "…" } else { "" }
    }

    /// Where the first line ends: after a space if there is one, else after a separator, else where it is full.
    fn line_end(&self, text: &str, width: f32) -> usize {
        let (mut used, mut after_space, mut after_separator) = (0.0, None, None);
        for (count, (start, character)) in text.char_indices().enumerate() {
            if character == '\n' {
                return start + 1;
            }
            used += self.advance(printable(character));
            let is_full = used > width && !character.is_whitespace();
            if count > 0 && (is_full || count == MAX_LINE_CHARACTERS) {
                return after_space.or(after_separator).unwrap_or(start);
            }
            // An early break would leave a nearly empty line before a long string.
            match character {
                ' ' | '\t' if used > width / 3.0 => after_space = Some(start + 1),
                ',' | ';' | '/' | '&' | '>' if used > width / 2.0 => after_separator = Some(start + 1),
                _ => {}
            }
        }
        text.len()
    }
}

fn printable(character: char) -> char {
    match character {
        _ if character.is_whitespace() => ' ',
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}
