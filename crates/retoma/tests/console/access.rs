//! Who gets in, in which language, and what a page may do.

use crate::client::TOKEN;
use crate::harness::{Server, on_sqlite};
use crate::screen::Screen;

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn the_token_signs_in_and_leads_to_the_page_that_was_asked_for() {
    let screen = Screen::signed_out(on_sqlite());
    screen.open("/language?language=en&then=/runs").fill("Token", "wrong").button("Sign in");
    screen.sees("That is not this server's token.").fill("Token", TOKEN).button("Sign in").sees("No runs here");
    assert_eq!(screen.eval("document.cookie"), "");
    screen.button("Sign out").open("/flows/echo").has("#token");
}

#[test]
fn the_cookie_is_refused_from_another_site_and_under_another_name() {
    let sandbox = on_sqlite();
    let server = Server::start(&sandbox);
    let signed_in = server.anonymous().get(&format!("/sign-in?token={TOKEN}&then=//other.example"));
    let (cookie, rules) = signed_in.header("set-cookie").unwrap().split_once(';').unwrap();
    assert!(rules.contains("HttpOnly; SameSite=Strict"));
    assert_eq!(signed_in.header("location"), Some("/"));

    let browser = server.anonymous().header("Cookie", cookie).header("Content-Type", FORM);
    browser.header("Host", "other.example").get("/").problem(403, "host name");
    let local = browser.header("Host", "localhost");
    local.header("Origin", "http://other.example").post("/flows", "name=new").problem(403, "another site");
    assert!(!sandbox.path("flows/new.yaml").exists());
    assert_eq!(local.header("Origin", "http://localhost").post("/flows", "name=new").status, 204);
    let page = local.get("/");
    assert_eq!((page.status, local.post("/sign-out", "").status), (200, 303));
    local.get("/api/runs").problem(401, "has ended");
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'; script-src 'self';"));
}

#[test]
fn the_browser_chooses_the_language_until_the_user_does() {
    let sandbox = on_sqlite();
    let server = Server::start(&sandbox);
    let brazilian = server.header("Accept-Language", "de, pt-BR;q=0.9, en;q=0.8");
    assert!(brazilian.get("/").body.contains("<h1>Fluxos</h1>"));
    let chosen = brazilian.get("/language?language=en");
    let cookie = chosen.header("set-cookie").unwrap().split(';').next().unwrap();
    assert!(brazilian.header("Cookie", cookie).get("/").body.contains("<h1>Flows</h1>"));
}

#[test]
fn no_path_leaves_the_flows_directory() {
    let sandbox = on_sqlite();
    sandbox.write("outside.yaml", "steps: [private-words: 1]");
    std::os::unix::fs::symlink(sandbox.path("outside.yaml"), sandbox.path("flows/link.yaml")).unwrap();
    let server = Server::start(&sandbox);
    let client = server.header("Content-Type", FORM);
    client.post("/flows", "name=../new").problem(422, "letters, digits");
    client.post("/flows", &format!("name={}", "𝒜".repeat(80))).problem(422, "too long");
    client.get("/flows/..%2Foutside/text").problem(404, "no such flow");
    client.get("/flows/link/text").problem(422, "not a file in the flows directory");
    let findings = client.post("/flows/echo/check", "text=steps: [call: ../outside.yaml]").body;
    assert!(
        findings.contains("not a file in the flows directory") && !findings.contains("private-words"),
        "{findings}"
    );
}

#[test]
fn markup_in_a_flow_or_a_run_stays_text() {
    let text = "</textarea><em>hi</em>";
    let screen = Screen::with_flow(&format!(
        "description: '{text}'\nvars: {{a: '{text}'}}\nsteps: [{{id: '{text}', log: '{text}'}}, throw: '{text}']"
    ));
    let stays_text = || {
        screen.sees(text);
        assert_eq!(screen.eval("document.querySelectorAll('em').length"), 0);
    };
    screen.run().reaches("FAILED");
    stays_text();
    for page in ["/", "/runs", "/flows/flow?at=/steps/0"] {
        screen.open(page);
        stays_text();
    }
    screen.button("Delete").has("#review del");
    stays_text();
    assert_eq!(screen.open("/flows/flow/text").value("YAML").as_str().unwrap().trim(), screen.file());
}
