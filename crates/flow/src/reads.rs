//! Which values a piece of JavaScript can read, so that the others stay out of its way.

use crate::{Name, Root};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reads {
    /// One bit for each root.
    roots: u16,
    /// It computes a variable's name, or uses `vars` as a whole.
    pub any_var: bool,
    pub vars: Vec<Name>,
    /// Its result may depend on when it runs.
    pub clock: bool,
}

impl Reads {
    pub fn of(source: &str) -> Self {
        let mut reads = Self::default();
        for word in source.split(|c| !is_word(c)) {
            let after = &source[word.as_ptr().addr() - source.as_ptr().addr() + word.len()..];
            let name = match word {
                // Methods of the map itself, such as `hasOwnProperty`, look at other names.
                "vars" => member(after).filter(|name| !after[1 + name.len()..].starts_with('(')),
                "bm" if member(after) == Some("get") => literal_argument(&after[".get".len()..]),
                "bm" if member(after).is_some() => continue,
                "bm" => None,
                "callback" => {
                    reads.roots |= 1 << Root::Callback as u8;
                    continue;
                }
                "Date" | "performance" | "totp" => {
                    reads.clock = true;
                    continue;
                }
                "eval" | "Function" | "globalThis" | "this" | "arguments" => {
                    (reads.roots, reads.clock) = (u16::MAX, true);
                    None
                }
                _ => {
                    reads.roots |=
                        Root::ALL.iter().find(|(name, _)| *name == word).map_or(0, |(_, root)| 1 << *root as u8);
                    continue;
                }
            };
            reads.any_var |= name.is_none();
            reads.vars.extend(name.map(Name::from));
        }
        reads.vars.sort();
        reads.vars.dedup();
        reads
    }

    pub fn add(&mut self, other: &Self) {
        self.roots |= other.roots;
        self.any_var |= other.any_var;
        self.clock |= other.clock;
        self.vars.extend_from_slice(&other.vars);
        self.vars.sort();
        self.vars.dedup();
    }

    pub fn has_root(&self, root: Root) -> bool {
        self.roots & 1 << root as u8 != 0
    }
}

pub(crate) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn member(text: &str) -> Option<&str> {
    text.strip_prefix('.')?.split(|c| !is_word(c)).next().filter(|name| !name.is_empty())
}

/// The name in `('{name}')` or `("name", …`.
fn literal_argument(text: &str) -> Option<&str> {
    let text = text.strip_prefix('(')?.trim_start();
    let quote = text.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
    let (name, rest) = text[1..].split_once(quote)?;
    let whole = rest.trim_start().starts_with([',', ')']) && !name.contains(['\\', '.']);
    whole.then(|| name.trim_start_matches('{').trim_end_matches('}'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literal_names_are_found_and_computed_ones_mean_any() {
        let reads = Reads::of("bm.done('x', {a: bm.get('{b}', []) + vars.c.d + index})");
        assert_eq!((&reads.vars[..], reads.any_var), (&["b".into(), "c".into()][..], false));
        assert!(reads.has_root(Root::Index) && !reads.has_root(Root::Input));
        for source in [
            "bm.get(name)",
            "bm.get('a' + b)",
            "vars[k]",
            "({...vars})",
            "const {get} = bm",
            "vars.hasOwnProperty('a')",
        ] {
            assert!(Reads::of(source).any_var, "{source}");
        }
    }
}
