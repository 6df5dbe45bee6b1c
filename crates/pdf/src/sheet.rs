//! Pages that fill from the top down, and their conversion to PDF.

use crate::text::{Color, Style};
use krilla::Document;
use krilla::color::rgb;
use krilla::error::KrillaResult;
use krilla::geom::{PathBuilder, Point, Rect, Size, Transform};
use krilla::image::Image;
use krilla::metadata::Metadata;
use krilla::page::PageSettings;
use krilla::paint::Fill;
use krilla::surface::Surface;

// A4, in points.
pub const PAGE_WIDTH: f32 = 595.0;
const PAGE_HEIGHT: f32 = 842.0;
pub const MARGIN: f32 = 48.0;
pub const WIDTH: f32 = PAGE_WIDTH - 2.0 * MARGIN;
const BOTTOM: f32 = PAGE_HEIGHT - 60.0;
const FOOTER_TOP: f32 = PAGE_HEIGHT - 42.0;

#[derive(Clone, Copy)]
pub struct Area {
    pub left: f32,
    pub top: f32,
    pub width: f32,
    pub height: f32,
}

enum Mark {
    Line { left: f32, top: f32, style: Style, text: String },
    Fill(Area, Color),
    Image(Area, Image),
}

pub struct Sheet {
    title: String,
    footer_style: Style,
    full_pages: Vec<Vec<Mark>>,
    page: Vec<Mark>,
    /// Where the free space of the current page starts.
    pub top: f32,
}

impl Sheet {
    /// The title also stands at the foot of each page, so that a loose page can be traced.
    pub fn new(title: &str, footer_style: Style) -> Self {
        let title = footer_style.shorten(title, WIDTH - 70.0);
        Self { title, footer_style, full_pages: Vec::new(), page: Vec::new(), top: MARGIN }
    }

    pub fn room(&self) -> f32 {
        BOTTOM - self.top
    }

    /// Turns the page unless `height` fits on this one.
    pub fn reserve(&mut self, height: f32) {
        if self.room() < height {
            self.full_pages.push(std::mem::take(&mut self.page));
            self.top = MARGIN;
        }
    }

    /// Writes lines from `top` down, and returns their height.
    pub fn write(&mut self, left: f32, top: f32, style: Style, lines: &[String]) -> f32 {
        for (row, text) in lines.iter().enumerate() {
            self.page.push(Mark::Line { left, top: top + row as f32 * style.line_height(), style, text: text.clone() });
        }
        lines.len() as f32 * style.line_height()
    }

    pub fn fill(&mut self, area: Area, color: Color) {
        self.page.push(Mark::Fill(area, color));
    }

    pub fn image(&mut self, area: Area, image: Image) {
        self.page.push(Mark::Image(area, image));
    }

    pub fn into_pdf(mut self) -> KrillaResult<Vec<u8>> {
        self.full_pages.push(self.page);
        let (count, style) = (self.full_pages.len(), self.footer_style);
        let mut document = Document::new();
        document.set_metadata(Metadata::new().title(self.title.clone()).creator("Retoma".into()).language("en".into()));
        for (index, marks) in self.full_pages.into_iter().enumerate() {
            let number = format!("Page {} of {count}", index + 1);
            let footer = [(MARGIN, self.title.clone()), (MARGIN + WIDTH - style.width(&number), number)]
                .map(|(left, text)| Mark::Line { left, top: FOOTER_TOP, style, text });
            let mut page = document.start_page_with(PageSettings::from_wh(PAGE_WIDTH, PAGE_HEIGHT).unwrap_or_default());
            let mut surface = page.surface();
            for mark in marks.into_iter().chain(footer) {
                draw(&mut surface, mark);
            }
        }
        document.finish()
    }
}

/// Returns `None` for a mark that covers nothing.
fn draw(surface: &mut Surface, mark: Mark) -> Option<()> {
    let fill =
        |[red, green, blue]: Color| Some(Fill { paint: rgb::Color::new(red, green, blue).into(), ..Fill::default() });
    match mark {
        Mark::Line { text, .. } if text.is_empty() => return None,
        Mark::Line { left, top, style, text } => {
            surface.set_fill(fill(style.color));
            let baseline = Point::from_xy(left, top + style.size * 1.07);
            surface.draw_glyphs(baseline, &style.face.glyphs(&text), style.face.font.clone(), &text, style.size, false);
        }
        Mark::Fill(area, color) => {
            let mut path = PathBuilder::new();
            path.push_rect(Rect::from_xywh(area.left, area.top, area.width, area.height)?);
            surface.set_fill(fill(color));
            surface.draw_path(&path.finish()?);
        }
        Mark::Image(area, image) => {
            let size = Size::from_wh(area.width, area.height)?;
            surface.push_transform(&Transform::from_translate(area.left, area.top));
            surface.draw_image(image, size);
            surface.pop();
        }
    }
    Some(())
}
