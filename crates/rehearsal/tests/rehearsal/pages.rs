//! The pages of a virtual run. A crash closes them, so these cannot be among the rules.

use crate::support::program;
use retoma_machine::Status;
use retoma_rehearsal::{Player, Saving, Scenario};
use retoma_script::Scripts;
use serde_json::json;

trials!(each_worker_has_its_own_page);

async fn each_worker_has_its_own_page(scripts: &Scripts) {
    let flow = "
steps:
  - {id: open, browser: {open: 'https://portal.test'}}
  - for_each:
      items: [a, b, c, d, e]
      concurrency: 3
      steps:
        - {id: read, browser: {read: '#{item}'}, on_error: {mode: total, reset_on_success: true, each: {goto: log_in}}}
  - {browser: {read: h1}}
detours:
  log_in: {steps: [{id: log_in_page, browser: {open: 'https://portal.test/login'}}], then: retry}";
    let scenario: Scenario = serde_json::from_value(json!({"given": {"*": {"takes": "1s"}}})).unwrap();
    let program = program(flow);
    let mut player = Player::new(program.clone(), &scenario, scripts, Saving::WhenNeeded);
    player.play().await.unwrap();
    let logins = player.trace.calls.iter().filter(|call| &*program.steps[call.step].name == "log_in_page");
    assert_eq!(player.machine.outcome().unwrap().status, Status::Succeeded);
    // The first worker has borrowed the run's page.
    assert_eq!(logins.map(|call| call.items[0]).collect::<Vec<_>>(), [1, 2]);
}
