use crate::support::Sandbox;
use crate::{example, text_of};
use retoma_testkit::{Authority, Postgres, Reply, Request, Upstream, wait_until};
use serde_json::json;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

const ROWS: u64 = 300;
const REFUSED: u64 = 77;

/// It ignores idempotency keys, so an invoice that is posted twice is taken twice.
#[derive(Default)]
struct Api {
    taken: Vec<u64>,
    tried: HashSet<u64>,
    /// Keeps the run from ending before the test has killed it.
    holds_last_row: bool,
}

impl Api {
    fn answer(&mut self, request: &Request) -> Reply {
        if let Some((_, id)) = request.target.split_once("?id=") {
            return Reply::json(json!({ "count": self.taken.iter().filter(|taken| taken.to_string() == id).count() }));
        }
        let id = request.json()["id"].as_u64().unwrap();
        let is_first_try = self.tried.insert(id);
        match id % 20 {
            _ if id == REFUSED => Reply::status(422),
            _ if id == ROWS && self.holds_last_row => Reply::hang(),
            1 if is_first_try => Reply::status(503),
            2 if is_first_try => Reply::drop_connection(),
            3 => self.take(id, Reply::drop_connection()),
            _ => self.take(id, Reply::status(201)),
        }
    }

    fn take(&mut self, id: u64, reply: Reply) -> Reply {
        self.taken.push(id);
        reply
    }
}

#[test]
fn killed_at_several_moments_it_posts_each_row_exactly_once() {
    let postgres = Postgres::start();
    let sql = |query: &str| postgres.psql(&postgres.url(), query);
    sql(&text_of(example("database-to-api/schema.sql")));
    sql(&format!("insert into invoices select id, 'Example Bakery', 10.10 from generate_series(1, {ROWS}) id"));

    let authority = Authority::generate();
    let server = Upstream::start_mutual_tls(&authority);
    let api = Arc::new(Mutex::new(Api { holds_last_row: true, ..Api::default() }));
    let served = api.clone();
    server.handle("/invoices", move |request| served.lock().unwrap().answer(request));

    let (sandbox, client) = (Sandbox::new().env("DATABASE_URL", postgres.url()), authority.issue());
    sandbox.write("client.pem", client.cert + &client.key).write("ca.pem", text_of(authority.path()));
    sandbox.write("flow.yaml", text_of(example("database-to-api/database-to-api.yaml")));

    let mut running = sandbox.spawn(&["run", "flow.yaml", "--var", &format!("api={}", server.url(""))]);
    for moment in [1, 90, 180, 270] {
        wait_until("more rows are posted", || {
            assert!(!running.has_ended(), "{}", running.stderr());
            api.lock().unwrap().taken.len() >= moment
        });
        running.kill();
        api.lock().unwrap().holds_last_row = moment < 270;
        running = sandbox.spawn(&["resume", &sandbox.last_run()]);
    }
    running.wait().expect(4, &[]);

    let mut taken = api.lock().unwrap().taken.clone();
    taken.sort();
    assert_eq!(taken, Vec::from_iter((1..=ROWS).filter(|id| *id != REFUSED)));
    let not_sent = sql("select id, status, cause from invoices where status <> 'sent'");
    assert_eq!(not_sent, format!("{REFUSED}|failed|POST /invoices answered 422"));
    assert!(server.calls()[0].text().contains(r#""total":10.10"#));
}
