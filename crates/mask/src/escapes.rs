//! Reads text as if its escapes were undone. Encoders differ in what they escape, so this beats listing their outputs.

pub const LONGEST_ENTITY: usize = 12;

/// Undoes the escape that starts some bytes: gives what it stands for, and its length.
type Decoder = fn(&[u8]) -> Option<(Vec<u8>, usize)>;

const ENCODINGS: [(u8, Decoder); 4] = [(b'%', percent), (b'%', percent_latin1), (b'\\', backslash), (b'&', entity)];

/// Text without one kind of escape.
pub struct Decoded {
    pub bytes: Vec<u8>,
    /// For each byte, and for the end, where it came from.
    pub origins: Vec<usize>,
}

/// One reading for each kind of escape that the text has.
pub fn readings(text: &[u8]) -> impl Iterator<Item = Decoded> {
    ENCODINGS.into_iter().filter(move |(sign, _)| text.contains(sign)).filter_map(move |(sign, decode)| {
        let (mut bytes, mut origins, mut at) = (Vec::new(), Vec::new(), 0);
        while let Some(&byte) = text.get(at) {
            let escape = (byte == sign).then(|| decode(&text[at..])).flatten();
            bytes.extend_from_slice(escape.as_ref().map_or(&text[at..=at], |(meaning, _)| meaning));
            origins.resize(bytes.len(), at);
            at += escape.map_or(1, |(_, length)| length);
        }
        origins.push(at);
        (bytes != text).then_some(Decoded { bytes, origins })
    })
}

fn hex(digits: Option<&[u8]>) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(digits?).ok()?, 16).ok()
}

fn percent(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    Some((vec![hex(text.get(1..3))? as u8], 3))
}

fn percent_latin1(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    Some((char::from(hex(text.get(1..3))? as u8).to_string().into(), 3))
}

fn backslash(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let byte = match *text.get(1)? {
        b'u' => {
            let first = hex(text.get(2..6))?;
            let units =
                if (0xd800..0xdc00).contains(&first) { vec![first, hex(text.get(8..12))?] } else { vec![first] };
            return Some((String::from_utf16(&units).ok()?.into(), 6 * units.len()));
        }
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 8,
        b'f' => 12,
        other => other,
    };
    Some((vec![byte], 2))
}

fn entity(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let length = text.iter().take(LONGEST_ENTITY).position(|byte| *byte == b';')? + 1;
    let written = str::from_utf8(&text[..length]).ok().filter(|written| !written[1..].contains('&'))?;
    let meaning = html_escape::decode_html_entities(written);
    (meaning != written).then(|| (meaning.as_bytes().to_vec(), length))
}
