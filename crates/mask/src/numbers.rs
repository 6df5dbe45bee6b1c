//! Masks long numbers in a page's text. A page also shows the identifiers of rows that the run has not read, and parts of them.

use crate::identifiers::{MAX_SEPARATOR_LENGTH, is_separator};

const MIN_DIGIT_COUNT: usize = 5;

pub fn mask_long_numbers(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(|character: char| character.is_ascii_digit()) {
        let (mut end, mut digit_count) = (start, 0);
        for (index, byte) in rest.bytes().enumerate().skip(start) {
            if byte.is_ascii_digit() {
                (end, digit_count) = (index + 1, digit_count + 1);
            } else if !is_separator(&byte) || index - end >= MAX_SEPARATOR_LENGTH {
                break;
            }
        }
        masked.extend([&rest[..start], if digit_count < MIN_DIGIT_COUNT { &rest[start..end] } else { crate::MASK }]);
        rest = &rest[end..];
    }
    masked + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_numbers_of_five_digits_or_more_are_masked() {
        let masked = super::mask_long_numbers("pedido 1001, CPF 529.982.247-2, (11) 98765-4321 é 12");
        assert_eq!(masked, "pedido 1001, CPF •••, (••• é 12");
    }
}
