//! The one place where bytes become text, and text bytes. Files and replies share it.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::borrow::Cow;
use std::io::{self, BufRead, Read, Seek, SeekFrom};

/// The detector is slow on what is not ASCII, so it gets this much from the first such byte on.
pub const SAMPLE_BYTES: u64 = 32 << 10;
/// The detector weighs a letter by those before it.
const CONTEXT_BYTES: usize = 8;

/// An encoding that a flow names. `iso-8859-1` and `us-ascii` are subsets of the one that their labels stand for.
#[derive(Clone, Copy)]
pub struct Charset<'a> {
    pub encoding: &'static Encoding,
    label: &'a str,
}

impl<'a> Charset<'a> {
    pub fn parse(label: &'a str) -> Result<Self, String> {
        let encoding = Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| format!("`{label}` is not an encoding such as `utf-8`, `windows-1252` or `utf-16le`"))?;
        Ok(Self { encoding, label })
    }

    pub fn is_utf_16(self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    pub fn encode<'t>(self, text: &'t str) -> Result<Cow<'t, [u8]>, String> {
        // encoding_rs follows the web, which reads UTF-16 but never writes it.
        if self.is_utf_16() {
            let to_bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(to_bytes).collect());
        }
        let max_char = match self.label.to_ascii_lowercase().as_str() {
            "us-ascii" | "ascii" => '\x7f',
            "iso-8859-1" | "latin1" => '\u{ff}',
            _ => char::MAX,
        };
        let (bytes, _, has_errors) = self.encoding.encode(text);
        let is_missing = |c: &char| *c > max_char || has_errors && self.encoding.encode(c.encode_utf8(&mut [0; 4])).2;
        match (has_errors || max_char < char::MAX).then(|| text.chars().find(is_missing)).flatten() {
            Some(missing) => Err(format!("its encoding, {}, has no `{missing}`", self.label)),
            None => Ok(bytes),
        }
    }
}

impl From<&'static Encoding> for Charset<'static> {
    fn from(encoding: &'static Encoding) -> Self {
        Self { encoding, label: encoding.name() }
    }
}

/// Labels are often wrong, so `declared` counts only if no byte order mark or UTF-8 sequence contradicts it.
pub fn detect(mut source: impl BufRead + Seek, declared: Option<&'static Encoding>) -> io::Result<&'static Encoding> {
    let (declared, mut sample) = (declared.filter(|declared| *declared != UTF_8), Vec::new());
    let mut offset = 0;
    while let length @ 1.. = Encoding::ascii_valid_up_to(source.fill_buf()?) {
        source.consume(length);
        offset += length;
    }
    if source.fill_buf()?.is_empty() {
        return Ok(declared.unwrap_or(UTF_8));
    }
    source.seek(SeekFrom::Start(offset.saturating_sub(CONTEXT_BYTES) as u64))?;
    source.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    let starts_as_utf_8 = sample.utf8_chunks().next().is_some_and(|chunk| !chunk.valid().is_ascii());
    let guess = || {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, false);
        detector.guess(Some(b"br"), Utf8Detection::Deny)
    };
    Ok(match (Encoding::for_bom(&sample), declared) {
        (Some((marked, _)), _) => marked,
        (_, Some(declared)) if !starts_as_utf_8 || !declared.is_single_byte() => declared,
        _ if starts_as_utf_8 => UTF_8,
        _ => guess(),
    })
}

/// Reads as UTF-8, without a byte order mark. Bad UTF-8 comes through as it is, for the parser to locate.
pub fn create_decoder<R: Read>(source: R, encoding: &'static Encoding) -> impl Read + use<R> {
    let transcoded = (encoding != UTF_8).then_some(encoding);
    DecodeReaderBytesBuilder::new().encoding(transcoded).utf8_passthru(true).strip_bom(true).build(source)
}

/// Decodes in the encoding that [`detect`] finds.
pub fn decode(bytes: &[u8], declared: Option<&'static Encoding>) -> Result<String, String> {
    decode_as(bytes, detect(io::Cursor::new(bytes), declared).map_err(|error| error.to_string())?)
}

pub fn decode_as(bytes: &[u8], encoding: &'static Encoding) -> Result<String, String> {
    match encoding.decode(bytes) {
        (text, _, false) => Ok(text.into()),
        (text, encoding, true) => {
            let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            Err(format!("line {} is not {}", line_at(text.bytes(), offset as u64), encoding.name()))
        }
    }
}

/// Names the binary format that starts with these bytes. A legacy encoding would decode it without an error.
pub fn identify_binary(head: &[u8]) -> Option<&'static str> {
    let signatures: [(&[u8], _); 7] = [
        (b"%PDF-", "a PDF"),
        (b"PK\x03\x04", "a workbook or another ZIP file"),
        (b"\x1f\x8b", "a gzip file"),
        (b"\xd0\xcf\x11\xe0", "an old Office file"),
        (b"\x89PNG", "a PNG image"),
        (b"\xff\xd8\xff", "a JPEG image"),
        (b"GIF89a", "a GIF image"),
    ];
    let head = &head[..head.len().min(1024)];
    let is_unnamed_binary = || {
        Encoding::for_bom(head).is_none()
            && head.iter().any(|byte| (1..=8).contains(byte))
            && str::from_utf8(head).is_err_and(|error| error.error_len().is_some())
    };
    let known = signatures.into_iter().find(|(signature, _)| head.starts_with(signature));
    known.map(|(_, name)| name).or_else(|| is_unnamed_binary().then_some("binary data"))
}

/// Counts lines that end in LF, CRLF or CR.
pub struct LineCounter {
    pub line: u64,
    after_cr: bool,
}

impl LineCounter {
    pub fn new() -> Self {
        Self { line: 1, after_cr: false }
    }

    pub fn pass(&mut self, byte: u8) {
        self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_cr));
        self.after_cr = byte == b'\r';
    }
}

/// The line of the first byte at or after `offset` that is no line break.
pub fn line_at(text: impl IntoIterator<Item = u8>, offset: u64) -> u64 {
    let mut counter = LineCounter::new();
    let before = (0..).zip(text).take_while(|(at, byte)| *at < offset || matches!(byte, b'\r' | b'\n'));
    before.for_each(|(_, byte)| counter.pass(byte));
    counter.line
}
