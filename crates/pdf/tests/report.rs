//! Reads the reports back with Poppler's tools.

use retoma_pdf::{Picture, Report, render};
use std::process::Command;

const REPORT: Report = Report {
    page: None,
    flow: "lançar-faturas",
    run: "01JH3K9Q7M",
    step: "post",
    attempt: 3,
    at_limit: true,
    item: Some(("key A-17", r#"{"cliente":"João Conceição","senha":"•••"}"#)),
    at: 1_798_900_000_000,
    error: "POST /faturas answered 503: serviço indisponível",
    kind: "http",
    code: "503",
    in_doubt: false,
    body: Some(r#"{"retry":"later"}"#),
    log: &[],
    picture: Picture::NoPage,
};

fn poppler(report: &Report, tool: &str, before: &[&str], after: &[&str]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, render(report).unwrap()).unwrap();
    let output = Command::new(tool).args(before).arg(file.path()).args(after).output().expect("install poppler-utils");
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The report's text, with one space between words.
fn text(report: &Report) -> String {
    let text = String::from_utf8(poppler(report, "pdftotext", &["-layout"], &["-"])).unwrap();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(report: &Report, phrases: &[&str]) {
    let text = text(report);
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in {text:?}");
    }
}

#[track_caller]
fn assert_within_margins(report: &Report) {
    let boxes = String::from_utf8(poppler(report, "pdftotext", &["-bbox"], &["-"])).unwrap();
    for (attribute, limit) in [("xMax=\"", 547.5), ("yMax=\"", 815.0)] {
        let values = boxes.split(attribute).skip(1).map(|rest| rest.split('"').next().unwrap().parse().unwrap());
        let furthest = values.reduce(f32::max).unwrap();
        assert!(furthest <= limit, "{attribute}{furthest}");
    }
}

fn jpeg(width: u32, height: u32) -> Vec<u8> {
    let (width, height) = (width.to_string(), height.to_string());
    poppler(&REPORT, "pdftoppm", &["-jpeg", "-singlefile", "-scale-to-x", &width, "-scale-to-y", &height], &[])
}

fn count_images(report: &Report) -> usize {
    String::from_utf8(poppler(report, "pdfimages", &["-list"], &[])).unwrap().matches(" jpeg ").count()
}

#[test]
fn states_every_fact_with_accents_and_masks_intact() {
    let log = ["abrindo sessão".to_string(), "token •••".to_string()];
    assert_says(
        &Report { log: &log, ..REPORT },
        &[
            "LIMIT REACHED Step “post” failed",
            REPORT.error,
            "Flow lançar-faturas Run 01JH3K9Q7M Step post Attempt 3 Item key A-17",
            "Kind http, code 503",
            "No page was open.",
            r#"Item {"cliente":"João Conceição","senha":"•••"}"#,
            r#"Error body {"retry":"later"}"#,
            "Latest log lines abrindo sessão token •••",
            "Page 1 of 1",
        ],
    );
}

#[test]
fn shows_the_time_in_the_system_zone() {
    let zoned = jiff::Timestamp::from_second(1_798_900_000).unwrap().to_zoned_datetime(jiff::tz::TimeZone::system());
    assert_says(&REPORT, &[&format!("Time {} {} (UTC{})", zoned.date(), zoned.time(), zoned.strftime("%:z"))]);
}

#[test]
fn leaves_out_what_does_not_apply() {
    let text = text(&Report { at_limit: false, item: None, body: None, ..REPORT });
    assert!(text.starts_with("FIRST ERROR"), "{text}");
    for absent in ["Item", "Error body", "log lines", "in doubt", "Cut:"] {
        assert!(!text.contains(absent), "{absent:?} in {text:?}");
    }
}

#[test]
fn warns_of_a_write_in_doubt() {
    assert_says(&Report { in_doubt: true, ..REPORT }, &["This write is in doubt"]);
}

#[test]
fn wraps_long_errors_without_losing_a_character() {
    let words = (0..200).map(|n| format!("ação{n}")).collect::<Vec<_>>().join(" ");
    let error = format!("{words} {}", "W".repeat(700));
    let report = Report { error: &error, ..REPORT };
    assert_says(&report, &[&words]);
    assert_eq!(text(&report).matches('W').count(), 700);
    assert_within_margins(&report);
}

#[test]
fn cuts_a_huge_body_and_says_how_much() {
    let body = "Z".repeat(5_000_000);
    let report = Report { body: Some(&body), ..REPORT };
    let shown = text(&report).matches('Z').count();
    assert_says(&report, &[&format!("Cut: {} more characters are not shown.", body.len() - shown), "Page 3 of 3"]);
}

#[test]
fn keeps_the_end_of_a_long_log() {
    let log: Vec<_> = (1..=130).map(|n| format!("line {n}.")).collect();
    assert_says(&Report { log: &log, ..REPORT }, &["log lines line 31.", "line 130. Cut: 30 earlier lines"]);
}

#[test]
fn stays_on_the_page_when_everything_is_long() {
    for long in ["W".repeat(20_000), "a\n".repeat(20_000), format!("a{}", "\u{301}".repeat(20_000))] {
        let (long, log) = (long.as_str(), vec![long.clone(); 3]);
        assert_within_margins(&Report {
            flow: long,
            run: long,
            step: long,
            attempt: u64::MAX,
            item: Some((long, long)),
            at: u64::MAX,
            error: long,
            kind: long,
            code: long,
            body: Some(long),
            log: &log,
            picture: Picture::LeftOut(long),
            ..REPORT
        });
    }
}

#[test]
fn control_characters_and_missing_glyphs_are_harmless() {
    let error = "nul\0 escape\u{1b}[0m tab\tend\r\n\n请求失败 done";
    assert_says(&Report { error, ..REPORT }, &["nul� escape�[0m tab end", "请求失败 done"]);
    assert_says(&Report { flow: "", run: "", step: "", error: "", body: Some(""), ..REPORT }, &["Attempt 3"]);
}

#[test]
fn embeds_pictures_of_any_shape() {
    for (width, height) in [(1280, 720), (200, 4000), (1, 1)] {
        let report = Report { picture: Picture::Jpeg(&jpeg(width, height)), ..REPORT };
        assert_eq!(count_images(&report), 1);
        assert_within_margins(&report);
    }
}

#[test]
fn notes_a_damaged_picture() {
    let whole = jpeg(640, 480);
    for bytes in [&whole[..whole.len() / 2], &whole[40..], b"not a picture", b""] {
        let report = Report { picture: Picture::Jpeg(bytes), ..REPORT };
        assert_says(&report, &["The picture is damaged", REPORT.error]);
        assert_eq!(count_images(&report), 0);
    }
}

#[test]
fn says_why_a_picture_was_left_out() {
    let report = Report { picture: Picture::LeftOut("The flow declares secrets."), ..REPORT };
    assert_says(&report, &["The picture was left out. The flow declares secrets."]);
}
