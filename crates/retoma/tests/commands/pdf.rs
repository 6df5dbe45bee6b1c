use crate::support::Sandbox;
use serde_json::json;

/// A PDF with one page for each content stream.
fn create_pdf(contents: &[&str]) -> String {
    let kids: String = (0..contents.len()).map(|index| format!("{} 0 R ", 4 + 2 * index)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 595 842] >>", contents.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".into(),
    ];
    for content in contents {
        let resources = "/Resources << /Font << /F 3 0 R >> >>";
        objects.push(format!("<< /Type /Page /Parent 2 0 R {resources} /Contents {} 0 R >>", objects.len() + 2));
        objects.push(format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, offset) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{offset}\n%%EOF\n")
}

#[test]
fn gives_the_text_of_each_page() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.PDF",
        create_pdf(&[r"BT /F 12 Tf 50 700 Td (Cobran\347a) Tj ET", "", "BT /F 12 Tf (R$ 10,10) Tj ET"]),
    );
    let expected = json!([{"page": 1, "text": "Cobrança"}, {"page": 2, "text": ""}, {"page": 3, "text": "R$ 10,10"}]);
    assert_eq!(sandbox.run("steps: [read: a.PDF]").json()["output"]["rows"], expected);
}

#[test]
fn a_scan_and_a_damaged_file_are_errors_that_name_the_cause() {
    let cases = [
        (create_pdf(&["0 0 10 10 re f"]), "it has no text"),
        (create_pdf(&["BT /Missing 12 Tf (a) Tj ET"]), "it is damaged"),
        (create_pdf(&["BT /F 12 Tf (a) Tj ET"])[..100].into(), "not a whole PDF"),
    ];
    for (file, cause) in cases {
        let result = Sandbox::new().write("a.pdf", file).run("steps: [read: a.pdf]");
        assert!(!result.expect(1, &[cause]).stderr.contains("panicked"));
    }
}
