//! Recognizes a line of totals by its label and by its sums.

use super::header::is_blank;

const TOTAL_WORDS: [&str; 6] = ["total", "totais", "totals", "subtotal", "soma", "sum"];
/// These may stand beside a total's word. With any other, the cell may be a name such as `Total Express`.
const FILLER_WORDS: &str = "sub grand geral general final valor amount de do da dos das of a pagar receber bruto \
                            líquido mês dia período registros itens linhas notas rows items records r";
const MAX_LABEL_BYTES: usize = 60;
const MAX_AMOUNT_BYTES: usize = 30;
/// Sums may be rounded to cents.
const TOLERANCE: f64 = 0.011;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Row,
    Totals,
    /// It has a label or a matching sum, but not both.
    MaybeTotals,
}

#[derive(Clone, Copy, Default)]
struct ColumnSums {
    section: f64,
    overall: f64,
    filled_count: u64,
}

/// A section is the rows since the last line of totals.
#[derive(Default)]
pub struct Sums {
    columns: Vec<ColumnSums>,
    row_count: u64,
    section_row_count: u64,
}

impl Sums {
    pub fn add_row<'a>(&mut self, cells: impl Iterator<Item = &'a str>) {
        for (index, cell) in cells.enumerate().filter(|(_, cell)| !is_empty(cell)) {
            self.columns.resize(self.columns.len().max(index + 1), ColumnSums::default());
            let (column, amount) = (&mut self.columns[index], parse_amount(cell).unwrap_or(0.0));
            *column = ColumnSums {
                section: column.section + amount,
                overall: column.overall + amount,
                filled_count: column.filled_count + 1,
            };
        }
        self.row_count += 1;
        self.section_row_count += 1;
    }

    pub fn end_section(&mut self) {
        self.columns.iter_mut().for_each(|column| column.section = 0.0);
        self.section_row_count = 0;
    }

    pub fn judge<'a>(&self, cells: impl Iterator<Item = &'a str> + Clone) -> Verdict {
        // A gap is a blank cell in a column that all rows so far have filled.
        let padded = cells.clone().chain(std::iter::repeat(""));
        let has_gap = self
            .columns
            .iter()
            .zip(padded)
            .any(|(column, cell)| column.filled_count == self.row_count && is_empty(cell));
        let filled = cells.enumerate().filter(|(_, cell)| !is_empty(cell));
        let has_plain_label = filled.clone().next().is_some_and(|(_, first)| is_plain_label(first));
        if self.row_count == 0 || !has_plain_label && !has_gap {
            return Verdict::Row;
        }
        let is_sum = |(index, cell): (usize, &str)| {
            parse_amount(cell).zip(self.columns.get(index)).is_some_and(|(amount, column)| {
                amount != 0.0 && [column.section, column.overall].iter().any(|sum| (sum - amount).abs() < TOLERANCE)
            })
        };
        let has_sum = filled.clone().any(is_sum);
        let mut texts = filled.clone().map(|(_, cell)| cell).filter(|cell| parse_amount(cell).is_none());
        let (label, has_more_text) = (texts.next(), texts.next().is_some());
        match label.map(has_total_word) {
            Some(true) if has_sum && (has_gap || !has_more_text && self.row_count > 1) => Verdict::Totals,
            Some(true) if has_plain_label && (has_gap || !has_more_text) => Verdict::MaybeTotals,
            Some(false)
                if has_sum && has_gap && !has_more_text && label.is_some_and(|label| self.is_row_count(label)) =>
            {
                Verdict::MaybeTotals
            }
            None if self.section_row_count > 1 && filled.clone().all(is_sum) => Verdict::MaybeTotals,
            _ => Verdict::Row,
        }
    }

    /// As `3 notas` under three rows.
    fn is_row_count(&self, label: &str) -> bool {
        let first_word = label.split_whitespace().next().unwrap_or_default();
        self.row_count > 1 && first_word.parse() == Ok(self.row_count)
    }
}

fn is_empty(cell: &str) -> bool {
    is_blank(cell) || matches!(cell.trim(), "-" | "–" | "—")
}

fn split_words(label: &str) -> impl Iterator<Item = &str> {
    let label = if label.len() > MAX_LABEL_BYTES { "" } else { label };
    label.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

fn is_total_word(word: &str) -> bool {
    TOTAL_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn has_total_word(label: &str) -> bool {
    split_words(label).any(is_total_word)
}

fn is_plain_label(label: &str) -> bool {
    let is_filler = |word: &str| FILLER_WORDS.split(' ').any(|known| known == word.to_lowercase());
    has_total_word(label) && split_words(label).all(|word| is_total_word(word) || is_filler(word))
}

/// Reads `1.234,56` and `1,234.56` alike. A last mark before exactly three digits separates thousands.
pub fn parse_amount(cell: &str) -> Option<f64> {
    let is_prefix = |c: char| matches!(c, ' ' | '\u{a0}' | '-' | '+' | '$' | '€');
    let text = Some(cell.trim_end()).filter(|text| text.len() <= MAX_AMOUNT_BYTES)?;
    let number = text.trim_start_matches(is_prefix).trim_start_matches("R$").trim_start_matches(is_prefix);
    let (mut value, mut decimal_count) = (0.0, None);
    for byte in number.bytes() {
        match byte {
            b'0'..=b'9' => {
                (value, decimal_count) = (value * 10.0 + f64::from(byte - b'0'), decimal_count.map(|count| count + 1))
            }
            b'.' | b',' => decimal_count = Some(0),
            _ => return None,
        }
    }
    let (sign, scale) =
        (if text.contains('-') { -1.0 } else { 1.0 }, decimal_count.filter(|count| *count != 3).unwrap_or(0));
    number.starts_with(|c: char| c.is_ascii_digit()).then(|| sign * value / 10f64.powi(scale))
}
