//! Accounts, secrets and the audit log.

use crate::harness::on_sqlite;
use crate::screen::Screen;

#[test]
fn an_admin_adds_a_viewer_who_signs_in_and_can_change_only_their_password() {
    let sandbox = on_sqlite();
    sandbox.write("flows/erp.yaml", "secrets: [ERP_TOKEN]\nsteps: []");
    let screen = Screen::on(sandbox);
    screen
        .open("/people")
        .button("New user")
        .type_into("#user-name", "ana")
        .type_into("#user-password", "a-long-password");
    screen.click("#user .primary").has("#users td:has-text('ana')");
    screen.button("New token").type_into("#token-name", "erp").click("#token .primary").has("#new-token");
    let token = screen.texts("#new-token").remove(0);
    assert_eq!(screen.server.bearer(&token).get("/api/me").json(200)["name"], "erp");
    screen.open("/people").click_and_accept("[aria-label='Revoke erp']").has("#tokens:not(:has(td))");
    screen.server.bearer(&token).get("/api/me").problem(401, "token");

    screen.open("/secrets").sees("Not set").fill("Name", "ERP_TOKEN").fill("Value", "canary-value");
    screen.button("Set the secret").has(".badge.good");
    screen.open("/language?language=pt&then=/audit").sees("Auditoria");
    assert_eq!(
        screen.texts("td > code:only-child:not(.note *)")[..4],
        ["secret.set", "token.revoke", "token.create", "user.add"]
    );

    screen.open("/language?language=en&then=/").button("Sign out").fill("Name", "ana").fill("Password", "wrong");
    screen
        .button("Sign in")
        .sees("The name or the password is wrong.")
        .fill("Password", "a-long-password")
        .button("Sign in");
    screen.has("h1:text('Flows')").open("/flows/echo");
    assert_eq!(screen.texts("[data-open=start], a[href='/people']"), [""; 0]);
    screen.open("/account").fill("Current password", "a-long-password").fill("New password", "another-password");
    screen.button("Change the password").fill("Name", "ana").fill("Password", "another-password").button("Sign in");
    screen.has("h1:text('Flows')");
}
