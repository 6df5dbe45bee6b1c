//! SOAP, a file as the body, and nested forms.

use crate::harness::{Harness, assert_says};
use retoma_model::Rejection;
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

fn create_envelope(body: &str) -> Reply {
    Reply::status(200).body("text/xml", format!("<s:Envelope xmlns:s=\"urn:s\"><s:Body>{body}</s:Body></s:Envelope>"))
}

#[tokio::test]
async fn soap_builds_the_envelope_and_opens_the_reply() {
    let (h, api) = (Harness::new(), Upstream::start());
    api.on("/", [create_envelope("<r:Result xmlns:r=\"urn:r\"><id>07</id></r:Result>")]);
    let body = json!({"m:Pay": {"@xmlns:m": "urn:m", "m:name": "A & <B>"}});
    let soap = json!({"action": "urn:Pay", "header": {"Auth": {"@soap:mustUnderstand": 1}}, "body": body});
    assert_eq!(
        h.pass("http", json!({"url": api.url("/"), "soap": soap})).await["body"],
        json!({"Result": {"id": "07"}})
    );
    let signed = "<?xml version=\"1.0\"?><a  b='1'/>";
    h.pass("http", json!({"url": api.url("/"), "soap": {"version": 1.2, "action": "urn:Pay", "body": signed}})).await;
    let [old, new] = &api.calls()[..] else { panic!("expected two calls") };
    let expected = "<soap:Envelope xmlns:soap=\"http://schemas.xmlsoap.org/soap/envelope/\"><soap:Header><Auth soap:mustUnderstand=\"1\"></Auth></soap:Header>\
        <soap:Body><m:Pay xmlns:m=\"urn:m\"><m:name>A &amp; &lt;B&gt;</m:name></m:Pay></soap:Body></soap:Envelope>";
    assert_eq!((&*old.method, old.header("soapaction"), old.text()), ("POST", Some("\"urn:Pay\""), expected.into()));
    assert_eq!(new.header("content-type"), Some("application/soap+xml; charset=utf-8; action=\"urn:Pay\""));
    assert!(new.text().contains("2003/05/soap-envelope\"><soap:Body><a  b='1'/></soap:Body>"));
    assert_says(
        &h.fail("http", json!({"url": api.url("/"), "soap": {"body": {"m:Pay": 1}}})).await,
        "add the key `@xmlns:m`",
    );
}

#[tokio::test]
async fn a_fault_is_a_rejection_and_any_other_500_is_in_doubt() {
    let (h, api) = (Harness::new(), Upstream::start());
    let old = "<s:Fault><faultcode>s:Client</faultcode><faultstring>CNPJ inválido</faultstring></s:Fault>";
    let new = "<s:Fault><s:Code><s:Value>s:Receiver</s:Value></s:Code><s:Reason><s:Text xml:lang=\"pt\">CNPJ inválido</s:Text></s:Reason></s:Fault>";
    api.on(
        "/",
        [
            create_envelope(old).with_status(500),
            create_envelope(old),
            create_envelope(new).with_status(500),
            Reply::status(500),
        ],
    );
    let config = json!({"url": api.url("/"), "soap": {"body": {"Pay": 1}}});
    for rejection in [Rejection::Stated, Rejection::Stated, Rejection::Presumed] {
        let failure = h.fail("http", config.clone()).await;
        assert_says(&failure, "`: CNPJ inválido");
        assert_eq!((failure.rejection, failure.maybe_done, failure.permanent), (rejection, false, true));
    }
    assert!(h.fail("http", config).await.maybe_done);
}

#[tokio::test]
async fn a_file_is_the_whole_body_and_a_form_may_be_nested() {
    let (h, api) = (Harness::new(), Upstream::start());
    api.on("/", [Reply::status(204)]);
    h.put("a.pdf", b"%PDF-\xff");
    h.pass("http", json!({"method": "PUT", "url": api.url("/"), "file": "a.pdf"})).await;
    let form = json!({"tag": ["a", "b"], "items": [{"id": 1, "none": null}], "meta": {"ids": [7], "k": "a&b"}});
    h.pass("http", json!({"method": "POST", "url": api.url("/"), "form": form})).await;
    let [file, form] = &api.calls()[..] else { panic!("expected two calls") };
    assert_eq!(
        (file.header("content-type"), file.header("content-length"), &file.body),
        (Some("application/pdf"), Some("6"), &h.bytes("a.pdf"))
    );
    assert_eq!(
        form.text().replace("%5B", "[").replace("%5D", "]"),
        "tag=a&tag=b&items[0][id]=1&meta[ids][0]=7&meta[k]=a%26b"
    );
}

#[tokio::test]
async fn xml_that_is_read_with_its_namespaces_is_written_back_the_same() {
    let (h, xml) =
        (Harness::new(), "<n:NFe xmlns:n=\"urn:n\" xmlns=\"urn:d\"><n:det n:item=\"1\">a</n:det><uf>SP</uf></n:NFe>");
    h.put("a.xml", xml);
    let value = h.pass("read", json!({"path": "a.xml", "namespaces": true, "lists": ["det"]})).await["value"].take();
    assert!(value["n:NFe"]["n:det"].is_array());
    h.pass("write", json!({"path": "b.xml", "value": value})).await;
    assert_eq!(h.text("b.xml").lines().nth(1), Some(xml));
}
