//! The evidence of an error as a PDF. It prints what it is given, so the caller masks sensitive values first.

mod layout;
mod sheet;
mod text;

/// One error of one step, with what surrounded it.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    pub flow: &'a str,
    pub run: &'a str,
    pub step: &'a str,
    pub attempt: u64,
    /// Whether this error reached the limit. If not, it is the first of its burst.
    pub at_limit: bool,
    /// The item's label, such as `key A-17`, and its JSON.
    pub item: Option<(&'a str, &'a str)>,
    /// Unix milliseconds, shown in the system's time zone.
    pub at: u64,
    pub error: &'a str,
    pub kind: &'a str,
    pub code: &'a str,
    pub in_doubt: bool,
    pub body: Option<&'a str>,
    /// The open page as text.
    pub page: Option<&'a str>,
    /// The latest lines, oldest first.
    pub log: &'a [String],
    pub picture: Picture<'a>,
}

/// The browser's page at the time of the error.
#[derive(Clone, Copy, Debug)]
pub enum Picture<'a> {
    Jpeg(&'a [u8]),
    NoPage,
    /// Holds the reason, as a sentence.
    LeftOut(&'a str),
}

/// Renders A4 pages. No content makes it fail: what is too long is cut, and what cannot be shown is noted.
pub fn render(report: &Report) -> Result<Vec<u8>, String> {
    layout::lay_out(report).into_pdf().map_err(|error| format!("cannot render the evidence: {error:?}"))
}
