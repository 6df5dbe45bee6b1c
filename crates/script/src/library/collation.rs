//! Alphabetical order. Every supported locale uses Unicode's root collation.

use super::{OrThrow, offer};
use icu_collator::options::{CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::CollationNumericOrdering;
use icu_collator::{Collator, CollatorPreferences};
use rquickjs::Object;

pub fn offer_all(host: &Object) -> rquickjs::Result<()> {
    offer! { host,
        "collate" => |a: String, b: String, sensitivity: String, numeric| OrThrow(collate(&a, &b, &sensitivity, numeric)),
    }
    Ok(())
}

fn collate(a: &str, b: &str, sensitivity: &str, numeric: bool) -> Result<i32, String> {
    let mut options = CollatorOptions::default();
    options.strength = Some(match sensitivity {
        "base" | "case" => Strength::Primary,
        "accent" => Strength::Secondary,
        "variant" => Strength::Tertiary,
        _ => return Err(format!("`{sensitivity}` is not a sensitivity: use base, accent, case or variant")),
    });
    options.case_level = (sensitivity == "case").then_some(CaseLevel::On);
    let mut preferences = CollatorPreferences::default();
    preferences.numeric_ordering = numeric.then_some(CollationNumericOrdering::True);
    let collator = Collator::try_new(preferences, options).map_err(|error| error.to_string())?;
    Ok(collator.compare(a, b) as i32)
}
