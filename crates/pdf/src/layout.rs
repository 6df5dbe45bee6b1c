//! What the report says and how it looks. The most urgent facts come first.

use crate::sheet::{Area, MARGIN, PAGE_WIDTH, Sheet, WIDTH};
use crate::text::{BOLD, Color, MONO, SANS, Style};
use crate::{Picture, Report};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use krilla::image::Image;

const INK: Color = [0x1c, 0x23, 0x2e];
const GREY: Color = [0x5d, 0x67, 0x75];
const RULE: Color = [0xd5, 0xda, 0xe1];

const TITLE: Style = Style { face: &BOLD, size: 18.0, color: INK };
const HEADING: Style = Style { face: &BOLD, size: 10.0, color: INK };
const ERROR: Style = Style { face: &SANS, size: 11.0, color: INK };
const TEXT: Style = Style { face: &SANS, size: 9.5, color: INK };
const LABEL: Style = Style { face: &SANS, size: 9.5, color: GREY };
const NOTE: Style = Style { face: &SANS, size: 8.5, color: GREY };
const FOOTER: Style = Style { face: &SANS, size: 7.5, color: GREY };
const CODE: Style = Style { face: &MONO, size: 8.0, color: INK };

/// The colours of a panel.
#[derive(Clone, Copy)]
struct Tone {
    edge: Color,
    ground: Color,
}

const RED: Tone = Tone { edge: [0xb4, 0x23, 0x18], ground: [0xfd, 0xf0, 0xee] };
const AMBER: Tone = Tone { edge: [0xa8, 0x5a, 0x00], ground: [0xff, 0xf6, 0xe5] };
const BLUE: Tone = Tone { edge: [0x1d, 0x4e, 0xa8], ground: [0xed, 0xf3, 0xfd] };
const PLAIN: Tone = Tone { edge: RULE, ground: [0xf5, 0xf6, 0xf8] };

const PADDING: f32 = 9.0;
const EDGE: f32 = 3.0;
const PANEL_TEXT_WIDTH: f32 = WIDTH - EDGE - 2.0 * PADDING;
const LABEL_WIDTH: f32 = 62.0;
const HEADING_HEIGHT: f32 = 34.0;
const PICTURE_HEIGHTS: std::ops::RangeInclusive<f32> = 240.0..=480.0;

// The most lines that each part may take.
const NAME_LINES: usize = 3;
const ERROR_LINES: usize = 60;
const ITEM_LINES: usize = 40;
const PAGE_LINES: usize = 170;
const BODY_LINES: usize = 120;
const LOG_ENTRY_LINES: usize = 6;
const LOG_ENTRIES: usize = 100;

const IN_DOUBT: &str = "This write is in doubt: it was sent, and may have taken effect. \
                        Look in the other system before you send it again.";

pub fn lay_out(report: &Report) -> Sheet {
    let mut sheet = Sheet::new(&format!("Evidence of run {} · {}", report.run, report.flow), FOOTER);
    let (tone, stage) = if report.at_limit { (RED, "LIMIT REACHED") } else { (AMBER, "FIRST ERROR") };
    sheet.banner(tone, stage, report.step);
    if report.in_doubt {
        sheet.excerpt(IN_DOUBT, HEADING, BLUE, NAME_LINES);
        sheet.top += 8.0;
    }
    sheet.excerpt(report.error, ERROR, tone, ERROR_LINES);
    sheet.facts(report);
    sheet.picture(report.picture);
    let item = report.item.map(|(_, json)| json);
    for (heading, text, max_lines) in
        [("Item", item, ITEM_LINES), ("Error body", report.body, BODY_LINES), ("Page", report.page, PAGE_LINES)]
    {
        if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
            sheet.heading(heading, 50.0);
            sheet.excerpt(text, CODE, PLAIN, max_lines);
        }
    }
    sheet.log(report.log);
    sheet
}

impl Sheet {
    fn banner(&mut self, tone: Tone, stage: &str, step: &str) {
        self.fill(Area { left: 0.0, top: 0.0, width: PAGE_WIDTH, height: 8.0 }, tone.edge);
        self.top += self.write(MARGIN, self.top, Style { color: tone.edge, size: 9.0, ..HEADING }, &[stage.into()]);
        let step = TITLE.shorten(step, WIDTH - TITLE.width("Step “” failed"));
        self.top += self.write(MARGIN, self.top, TITLE, &[format!("Step “{step}” failed")]) + 10.0;
    }

    fn facts(&mut self, report: &Report) {
        let item = report.item.map(|(label, _)| label.to_owned());
        let facts = [
            ("Flow", Some(report.flow.into())),
            ("Run", Some(report.run.into())),
            ("Step", Some(report.step.into())),
            ("Attempt", Some(report.attempt.to_string())),
            ("Item", item),
            ("Time", Some(local_time(report.at))),
            ("Kind", Some(format!("{}, code {}", report.kind, report.code))),
        ];
        self.top += 10.0;
        for (label, value) in facts {
            let Some(value) = value else { continue };
            let lines = clipped(&value, TEXT, WIDTH - LABEL_WIDTH, NAME_LINES);
            let height = lines.len().max(1) as f32 * TEXT.line_height() + 5.0;
            self.reserve(height);
            self.write(MARGIN, self.top + 2.5, LABEL, &[label.into()]);
            self.write(MARGIN + LABEL_WIDTH, self.top + 2.5, TEXT, &lines);
            self.top += height;
            self.fill(Area { left: MARGIN, top: self.top, width: WIDTH, height: 0.4 }, RULE);
        }
    }

    fn picture(&mut self, picture: Picture) {
        let note = match picture {
            Picture::Jpeg(bytes) => match decode(bytes) {
                Some(image) => return self.framed(image),
                None => "The picture is damaged and cannot be shown.".into(),
            },
            Picture::NoPage => "No page was open.".into(),
            Picture::LeftOut(reason) => format!("The picture was left out. {reason}"),
        };
        let lines = clipped(&note, LABEL, WIDTH, NAME_LINES);
        self.heading("Browser page", lines.len() as f32 * LABEL.line_height());
        self.top += self.write(MARGIN, self.top, LABEL, &lines);
    }

    /// Shrinks the picture to keep it on this page, as long as it stays legible.
    fn framed(&mut self, image: Image) {
        let (width, height) = (image.size().0 as f32, image.size().1 as f32);
        let scale = ((WIDTH - 2.0) / width).min(1.0);
        self.heading("Browser page", (height * scale).min(*PICTURE_HEIGHTS.start()) + 2.0);
        let scale = scale.min((self.room() - 2.0).min(*PICTURE_HEIGHTS.end()) / height);
        let (width, height) = (width * scale, height * scale);
        self.fill(Area { left: MARGIN, top: self.top, width: width + 2.0, height: height + 2.0 }, RULE);
        self.image(Area { left: MARGIN + 1.0, top: self.top + 1.0, width, height }, image);
        self.top += height + 2.0;
    }

    fn log(&mut self, log: &[String]) {
        if log.is_empty() {
            return;
        }
        let (earlier, latest) = log.split_at(log.len().saturating_sub(LOG_ENTRIES));
        self.heading("Latest log lines", 50.0);
        let indent = "  ";
        let mut lines = Vec::new();
        for entry in latest {
            let parts = clipped(entry, CODE, PANEL_TEXT_WIDTH - CODE.width(indent), LOG_ENTRY_LINES).into_iter();
            lines.extend(parts.enumerate().map(|(row, part)| if row == 0 { part } else { format!("{indent}{part}") }));
        }
        self.panel(&lines, CODE, PLAIN);
        self.note_cut(earlier.len(), "earlier line");
    }

    /// Keeps the heading on one page with the first `following` points of its section.
    fn heading(&mut self, text: &str, following: f32) {
        self.reserve(HEADING_HEIGHT + following);
        self.write(MARGIN, self.top + 15.0, HEADING, &[text.into()]);
        self.top += HEADING_HEIGHT;
    }

    fn excerpt(&mut self, text: &str, style: Style, tone: Tone, max_lines: usize) {
        let wrapped = style.wrap(text, PANEL_TEXT_WIDTH, max_lines);
        self.panel(&wrapped.lines, style, tone);
        self.note_cut(wrapped.left_out, "more character");
    }

    fn note_cut(&mut self, count: usize, unit: &str) {
        if count > 0 {
            let note = format!("Cut: {count} {unit}{} not shown.", if count == 1 { " is" } else { "s are" });
            self.reserve(NOTE.line_height() + 3.0);
            self.top += self.write(MARGIN, self.top + 3.0, NOTE, &[note]) + 3.0;
        }
    }

    /// Lines on a coloured ground, over as many pages as they need.
    fn panel(&mut self, mut lines: &[String], style: Style, tone: Tone) {
        while !lines.is_empty() {
            self.reserve(2.0 * (PADDING + style.line_height()));
            let fitting = ((self.room() - 2.0 * PADDING) / style.line_height()) as usize;
            let (here, rest) = lines.split_at(fitting.min(lines.len()));
            let height = here.len() as f32 * style.line_height() + 2.0 * PADDING;
            let area = Area { left: MARGIN, top: self.top, width: WIDTH, height };
            self.fill(area, tone.ground);
            self.fill(Area { width: EDGE, ..area }, tone.edge);
            self.write(MARGIN + EDGE + PADDING, self.top + PADDING, style, here);
            self.top += height;
            lines = rest;
        }
    }
}

/// At most `max_lines` lines, ending in `…` if there is more.
fn clipped(text: &str, style: Style, width: f32, max_lines: usize) -> Vec<String> {
    let mut wrapped = style.wrap(text, width - style.width("…"), max_lines);
    if let Some(last) = wrapped.lines.last_mut().filter(|_| wrapped.left_out > 0) {
        last.push('…');
    }
    wrapped.lines
}

fn decode(jpeg: &[u8]) -> Option<Image> {
    // krilla reads only the header, so it would embed a file that was cut short.
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    jpeg.ends_with(&END_OF_IMAGE).then(|| Image::from_jpeg(jpeg.to_vec().into(), true).ok())?
}

fn local_time(unix_ms: u64) -> String {
    match i64::try_from(unix_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok()) {
        Some(time) => time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S (UTC%:z)").to_string(),
        None => format!("{unix_ms} ms after 1970"),
    }
}
