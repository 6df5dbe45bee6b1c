//! Two nodes on PostgreSQL behind nginx with TLS, and a real identity provider.

use crate::harness::{SERVE_DEPLOYED, Server, on_postgres};
use crate::screen::Screen;
use retoma_testkit::{Authority, IdentityProvider, Nginx, wait_until};
use serde_json::json;

fn sign_in_at_provider(screen: &Screen, name: &str) {
    screen.button("Use single sign-on").type_into("[name=login]", name).type_into("[name=password]", "any");
    screen.button("Sign-in").button("Continue");
}

#[test]
fn an_editor_signs_in_at_the_provider_saves_for_all_nodes_and_rolls_back() {
    let (authority, mut nginx) = (Authority::generate(), Nginx::prepare());
    let provider = IdentityProvider::start(&format!("{}/sign-in/callback", nginx.get_url()));
    let mut sandbox = on_postgres().env("RETOMA_URL", nginx.get_url()).env("RETOMA_OIDC_ROLES", r#"{"it": "editor"}"#);
    for (name, value) in provider.list_settings() {
        sandbox = sandbox.env(name, value);
    }
    sandbox.write("flows/greet.yaml", "steps: [message: first]").retoma(&["deploy", "flows"]).expect(0, &[]);
    let [one, other] = [(); 2].map(|()| Server::start_on_own_disk(sandbox.command(&SERVE_DEPLOYED)));
    nginx.start(&authority, &[&one.address, &other.address]);
    let mut screen = Screen::new(one, sandbox);
    screen.origin = nginx.get_url();
    screen.options = serde_json::from_value(json!({"tls": {"ca": authority.path()}})).unwrap();
    let wait_for_output = |screen: &Screen, expected: &str| {
        for node in [&screen.server, &other] {
            wait_until("the node has the deployment", || node.run_to_end("greet", "").json(200)["output"] == expected);
        }
    };

    screen.open("/language?language=en&then=/flows/greet/text");
    sign_in_at_provider(&screen, "it.ana");
    screen.fill("YAML", "steps: [message: second]").save();
    wait_for_output(&screen, "second");
    screen.open("/flows/greet").run().reaches("SUCCEEDED");
    screen.sandbox.retoma(&["deploy", "flows"]).expect(2, &["saved in the console in greet.yaml"]);
    screen
        .open("/deployments")
        .sees("it.ana@example.com")
        .click("a[href='/deployments/2']")
        .has("ins:has-text('second')");
    screen.open("/deployments").click_and_accept("button:text('Roll back to 1')").sees("rollback to 1");
    wait_for_output(&screen, "first");

    let Screen { server, sandbox, origin, options, .. } = screen;
    let mut stranger = Screen::new(server, sandbox);
    (stranger.origin, stranger.options) = (origin, options);
    stranger.open("/language?language=en&then=/");
    sign_in_at_provider(&stranger, "sales.rui");
    stranger.sees("none of your groups has a role");
    other.anonymous().get("/sign-in/callback?code=1&state=2").problem(400, "not started in this browser");
}
