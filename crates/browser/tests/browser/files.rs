use crate::harness::{eventually, page, visit};
use crate::site::{Fault, Reply, html};
use retoma_model::ErrorKind::{Element, File, Network, Timeout};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

fn content() -> Vec<u8> {
    (0..3_000_000u32).map(|at| (at % 251) as u8).collect()
}

fn attachment(name: &str) -> Reply {
    let disposition = format!("Content-Disposition: attachment; filename=\"{name}\"");
    Reply { status: 200, body: content(), ..Reply::default() }.with(&disposition)
}

fn saved(path: &Value) -> &Path {
    let path = Path::new(path.as_str().unwrap());
    assert!(fs::read(path).unwrap() == content(), "{} is not the whole file", path.display());
    path
}

#[test]
fn a_download_is_whole_as_an_attachment_a_pop_up_a_blob_or_an_inline_pdf() {
    let start = r#"<h1>files</h1><a id=plain href=/file>a</a><a id=tab href={other}/file target=_blank>b</a>
        <button id=popup onclick="window.open('/file')">c</button><a id=pdf href=/boleto.pdf target=_blank>d</a>
        <button id=blob onclick="fetch('/file').then(reply => reply.blob()).then(blob =>
          Object.assign(document.createElement('a'), {href: window.URL.createObjectURL(blob), download: 'made.bin'}).click())">e</button>"#;
    let pdf = Reply { status: 200, body: content(), ..Reply::default() }.with("Content-Type: application/pdf");
    let (run, _site) = visit(vec![("/", html(start)), ("/file", attachment("nota.bin")), ("/boleto.pdf", pdf)]);
    for (way, name) in [
        ("#plain", "nota.bin"),
        ("#tab", "nota (2).bin"),
        ("#popup", "nota (3).bin"),
        ("#blob", "made.bin"),
        ("#pdf", "boleto.pdf"),
    ] {
        assert_eq!(saved(&run.ok(json!({"download": way}))), run.directory.path().join("run").join(name));
        assert_eq!(run.read("h1"), "files");
    }
    assert_eq!(saved(&run.ok(json!({"download": "#plain", "to": "a/b.bin"}))), run.directory.path().join("a/b.bin"));
}

#[test]
fn a_name_from_the_server_stays_in_the_directory() {
    let (run, _site) = visit(vec![("/", html("<a href=/file>a</a>")), ("/file", attachment("../../escape.bin"))]);
    let path = run.ok(json!({"download": "a", "to": "inbox/"}));
    assert_eq!(saved(&path).parent().unwrap(), run.directory.path().join("inbox"));
}

#[test]
fn a_download_that_breaks_off_or_never_starts_saves_nothing() {
    let (run, _site) = visit(vec![
        ("/", html("<a id=broken href=/broken>a</a><a id=fine href=/fine>b</a><button>c</button>")),
        ("/broken", Reply { fault: Some(Fault::BreakOff), ..attachment("half.bin") }),
        ("/fine", attachment("unasked.bin")),
    ]);
    assert!(run.fails(json!({"download": "#broken"}), Network, "`half.bin` broke off").maybe_done);
    assert!(run.times_out(json!({"download": "button"}), Timeout, "a download to start").maybe_done);
    run.ok(json!({"click": "#fine"}));
    eventually("a note about the file", || {
        run.read("button");
        run.logged.lock().unwrap().iter().any(|line| line.contains("`unasked.bin`, which only a `download` step saves"))
    });
    assert_eq!(fs::read_dir(run.directory.path()).unwrap().count(), 0);
}

#[test]
fn uploads_reach_the_server_even_through_a_hidden_input() {
    let form = "<form method=post action=/up enctype=multipart/form-data><input id=one name=a type=file hidden>
        <input id=many name=b type=file multiple><button>Send</button></form>";
    let (run, site) = visit(vec![("/", html(form)), ("/up", html("ok"))]);
    let names = ["relatório.txt", "b.txt", "c.txt"];
    for name in names {
        fs::write(run.directory.path().join(name), format!("inside {name}")).unwrap();
    }
    assert!(run.fails(json!({"upload": {"#one": "missing.txt"}}), File, "missing.txt").permanent);
    run.fails(json!({"screenshot": "s3://bucket/a.png"}), File, "`s3://` URL is not supported");
    run.fails(json!({"upload": {"#one": names}}), Element, "takes one file");
    run.ok(json!({"upload": {"#one": names[0], "#many": names[1..]}}));
    run.ok(json!({"click": "button"}));
    let body = site.requests().pop().unwrap().body;
    assert!(names.iter().all(|name| body.contains(&format!("inside {name}"))), "{body}");
}

#[test]
fn screenshots_and_pdfs_hold_the_whole_page() {
    let run = page("<body style='margin: 0; height: 2000px'>tall");
    let made = |step| fs::read(run.ok(step).as_str().unwrap()).unwrap();
    let png = made(json!({"screenshot": "out/page.png"}));
    assert_eq!((&png[1..4], &png[20..24]), (&b"PNG"[..], &2000u32.to_be_bytes()[..]));
    assert!(made(json!({"screenshot": "page.JPG"})).starts_with(b"\xff\xd8"));
    assert!(made(json!({"pdf": "page.pdf"})).starts_with(b"%PDF"));
}
