//! Portuguese names of months, for `%B` and `%b`.

/// The first three letters of each name are its abbreviation.
const NAMES: [(&str, &str); 12] = [
    ("janeiro", "January"),
    ("fevereiro", "February"),
    ("março", "March"),
    ("abril", "April"),
    ("maio", "May"),
    ("junho", "June"),
    ("julho", "July"),
    ("agosto", "August"),
    ("setembro", "September"),
    ("outubro", "October"),
    ("novembro", "November"),
    ("dezembro", "December"),
];

/// Replaces each Portuguese name in `text` with the English one, in the form that `pattern` reads.
pub fn translate_names(text: &str, pattern: &str) -> String {
    let (is_full, is_abbreviated) = (pattern.contains("%B"), pattern.contains("%b"));
    let translate = |word: &str| {
        let word = word.to_lowercase().replace('ç', "c");
        let (_, english) = NAMES.iter().find(|(name, _)| name.replace('ç', "c") == word || name[..3] == word)?;
        (is_full || is_abbreviated).then_some(if is_full { english } else { &english[..3] })
    };
    let pieces = text.split_inclusive(|c: char| !c.is_alphabetic()).flat_map(|piece| {
        let (word, separator) = piece.split_at(piece.find(|c: char| !c.is_alphabetic()).unwrap_or(piece.len()));
        [translate(word).unwrap_or(word), separator]
    });
    pieces.collect()
}

/// The pattern with the name of `month`, from 1, in place of its directives.
pub fn insert_name(pattern: &str, month: i8) -> String {
    let (name, _) = NAMES[usize::from(month.unsigned_abs()) - 1];
    let forms = [
        ("%B", name.into()),
        ("%b", name[..3].into()),
        ("%^B", name.to_uppercase()),
        ("%^b", name[..3].to_uppercase()),
    ];
    let insert =
        |part: &str| forms.iter().fold(part.to_owned(), |part, (directive, name)| part.replace(directive, name));
    pattern.split("%%").map(insert).collect::<Vec<_>>().join("%%")
}
