//! What both stores promise. Each test runs on SQLite and on a real PostgreSQL.

use retoma_mask::{Masked, Sealed};
use retoma_store::{Commit, Error, ItemRange, ItemRow, LedgerUpdate, Location, NewRun, RunFilter, Store, StoredRecord};
use retoma_store::{NewSignal, SignalReceipt, StoredQuestion};
use retoma_testkit::Postgres;
use std::sync::LazyLock;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

fn postgres(url: &str) -> Location {
    let (config, tls) = retoma_net::postgres::parse_url(url, ".".as_ref()).unwrap();
    Location::Postgres(Box::new(config), tls)
}

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        $(mod $test {
            #[tokio::test]
            async fn sqlite() {
                let directory = tempfile::tempdir().unwrap();
                super::$test(super::Location::Directory(directory.path().into())).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(super::postgres(&super::POSTGRES.new_database())).await;
            }
        })*
    };
}

on_both_stores!(
    processes_can_make_a_store_at_once,
    a_commit_sent_twice_changes_nothing_more,
    one_of_two_claims_wins_and_the_old_owner_is_fenced,
    due_runs_are_claimed_once_and_in_order,
    a_start_name_starts_one_run,
    lists_filter_and_page,
    a_label_is_found_with_a_status_whether_it_is_rare_or_common,
    a_message_is_taken_by_one_process_at_a_time,
    removal_spares_runs_with_an_alert_to_deliver,
    a_swap_needs_the_old_value,
    a_refused_commit_does_not_fail_its_group,
    items_are_counted_paged_and_superseded,
    a_key_has_one_holder_until_it_is_released,
    a_signal_makes_its_run_due_before_or_after_parking,
    a_signal_claims_only_a_parked_run,
    a_consumed_signal_frees_its_bytes_and_still_refuses_a_repeat,
    a_question_takes_one_answer,
);

#[tokio::test]
async fn a_backup_covers_every_table_of_the_schema() {
    let url = POSTGRES.new_database();
    let _store = Store::open(postgres(&url)).await.unwrap();
    let query = "SELECT table_name || ' ' || string_agg(column_name, ', ' ORDER BY ordinal_position)
                 FROM information_schema.columns WHERE table_schema = 'retoma' AND table_name NOT IN ('format', 'nodes')
                 GROUP BY table_name";
    let tables = POSTGRES.psql(&url, query);
    assert_eq!(tables.lines().count(), retoma_store::TABLES.len(), "{tables}");
    for (name, key) in retoma_store::TABLES {
        assert!(tables.lines().any(|line| line.starts_with(&format!("{name} {key}"))), "{name} in {tables}");
    }
}

fn text(text: &str) -> Masked<String> {
    Masked::from_store(text.into())
}

fn first_commit(run: &str, flow: &str, status: &'static str) -> Commit {
    let new = Some(NewRun { flow: flow.into(), created_at: 1, start_name: None });
    Commit { run: run.into(), new, status, served: true, releases: status != "RUNNING", ..Commit::default() }
}

async fn commit(store: &Store, commit: Commit) -> bool {
    store.commit(store.prepare(commit)).await.unwrap()
}

async fn open_two(location: Location) -> (Store, Store) {
    tokio::try_join!(Store::open(location.clone()), Store::open(location)).unwrap()
}

async fn processes_can_make_a_store_at_once(location: Location) {
    let stores = futures_util::future::try_join_all((0..6).map(|_| Store::open(location.clone()))).await.unwrap();
    assert!(commit(&stores[0], first_commit("a", "f", "RUNNING")).await);
    assert_eq!(stores[5].get_status("a").await.unwrap().as_deref(), Some("RUNNING"));
}

async fn a_commit_sent_twice_changes_nothing_more(location: Location) {
    let store = Store::open(location).await.unwrap();
    let record = |part| StoredRecord { name: "list".into(), part, body: Sealed::from_store(vec![0, 1]) };
    let (events, alerts) = (vec![(0, text("[1,2]")), (2, text("[3]"))], vec![(1, text("{}"))]);
    let prepared = store.prepare(Commit {
        events,
        alerts,
        records: vec![record(10), record(9)],
        ..first_commit("a", "f", "RUNNING")
    });
    assert!(store.commit(prepared.clone()).await.unwrap() && store.commit(prepared).await.unwrap());

    assert_eq!(store.get_records("a").await.unwrap(), [record(9), record(10)]);
    assert_eq!(store.get_events("a", 1, 9).await.unwrap(), [(0, text("[1,2]")), (2, text("[3]"))]);
    assert_eq!(store.count_messages().await.unwrap(), 1);
}

async fn one_of_two_claims_wins_and_the_old_owner_is_fenced(location: Location) {
    let (old, new) = open_two(location).await;
    commit(&old, first_commit("a", "f", "RUNNING")).await;
    let saved = new.get_saved_run("a").await.unwrap().unwrap();
    assert!(new.is_alive(saved.owner.as_ref().unwrap()).await.unwrap() && !new.is_alive("nobody").await.unwrap());
    assert_eq!([new.claim_run(&saved).await.unwrap(), new.claim_run(&saved).await.unwrap()], [Some(1), None]);

    let late = Commit { run: "a".into(), status: "SUCCEEDED", events: vec![(0, text("[]"))], ..Commit::default() };
    assert!(!commit(&old, late).await);
    assert_eq!(new.get_events("a", 0, 9).await.unwrap(), []);
}

async fn due_runs_are_claimed_once_and_in_order(location: Location) {
    let (one, other) = open_two(location).await;
    for (run, flow, wake_at) in [("a", "f", 30), ("b", "f", 10), ("c", "full", 5), ("d", "f", one.now() + 3_600_000)] {
        commit(&one, Commit { wake_at: Some(wake_at), ..first_commit(run, flow, "WAITING") }).await;
    }
    let claim = async |store: &Store, limit| -> Vec<_> {
        store.claim_due_runs("f", limit).await.unwrap().into_iter().map(|run| run.id).collect()
    };
    assert_eq!([claim(&one, 1).await, claim(&other, 9).await, claim(&one, 9).await], [vec!["b"], vec!["a"], vec![]]);
    let wake_times = one.get_wake_times().await.unwrap();
    assert!(
        matches!(&wake_times[..], [(first, later), (second, 5)] if first == "f" && *later > one.now() && second == "full")
    );
}

async fn a_start_name_starts_one_run(location: Location) {
    let store = Store::open(location).await.unwrap();
    let named = |run| Commit {
        new: Some(NewRun { flow: "f".into(), created_at: 1, start_name: Some("key".into()) }),
        ..first_commit(run, "f", "RUNNING")
    };
    assert_eq!(tokio::join!(biased; commit(&store, named("a")), commit(&store, named("b"))), (true, false));
    assert_eq!(store.find_started_run("key").await.unwrap().as_deref(), Some("a"));
    assert_eq!(store.get_status("b").await.unwrap(), None);
}

async fn a_label_is_found_with_a_status_whether_it_is_rare_or_common(location: Location) {
    let store = Store::open(location).await.unwrap();
    let add_run = |number: u32| {
        let labels = [("branch".into(), "Recife".into()), ("order".into(), number.to_string())].into();
        let status = if number.is_multiple_of(1000) { "FAILED" } else { "SUCCEEDED" };
        commit(
            &store,
            Commit { labels: Some(Masked::from_store(labels)), ..first_commit(&format!("{number:04}"), "f", status) },
        )
    };
    futures_util::future::join_all((1..2100).map(add_run)).await;
    for (label, flow, expected) in
        [("recife", None, "2000 1000"), ("Order=1000", Some("f"), "1000"), ("7", None, ""), ("recife", Some("g"), "")]
    {
        let filter = RunFilter { label: Some(label), flow, status: Some("FAILED"), ..RunFilter::default() };
        let ids: Vec<_> = store.list_runs(filter, 10).await.unwrap().into_iter().map(|run| run.id).collect();
        assert_eq!(ids.join(" "), expected, "{label}");
    }
}

async fn lists_filter_and_page(location: Location) {
    let store = Store::open(location).await.unwrap();
    for (run, flow, status) in
        [("1", "f", "FAILED"), ("a", "g", "FAILED"), ("b", "f", "SUCCEEDED"), ("c", "f", "FAILED")]
    {
        commit(&store, first_commit(run, flow, status)).await;
    }
    let ids = async |flow, status, before| -> String {
        store
            .list_runs(RunFilter { flow, status, before, ..RunFilter::default() }, 3)
            .await
            .unwrap()
            .into_iter()
            .map(|run| run.id)
            .collect()
    };
    assert_eq!(
        [ids(None, None, None).await, ids(None, None, Some("a")).await, ids(Some("f"), None, None).await],
        ["cba", "1", "cb1"]
    );
    assert_eq!([ids(None, Some("FAILED"), None).await, ids(Some("f"), Some("FAILED"), None).await], ["ca1", "c1"]);
    assert_eq!([ids(Some("f"), Some("SUCCEEDED"), None).await, ids(Some("a\0"), None, None).await], ["b", ""]);
}

async fn a_message_is_taken_by_one_process_at_a_time(location: Location) {
    let (one, other) = open_two(location).await;
    commit(&one, Commit { alerts: vec![(1, text("alert"))], ..first_commit("a", "f", "FAILED") }).await;
    let (soon, later) = (one.now() + 60_000, one.now() + 120_000);
    let list = async |due| other.list_due_messages(due, ("", 0), 9).await.unwrap();
    let listed = list(soon).await.remove(0);
    let message = one.take_message(&listed, later).await.unwrap().unwrap();
    assert!(other.take_message(&listed, later).await.unwrap().is_none() && list(soon).await.is_empty());
    one.postpone_message(&message, later).await.unwrap();
    assert!(list(soon).await.is_empty());
    let again = other.take_message(&list(later).await[0], later).await.unwrap();
    assert_eq!(again.map(|message| (message.attempt, message.body)), Some((2, text("alert"))));
}

async fn removal_spares_runs_with_an_alert_to_deliver(location: Location) {
    let store = Store::open(location).await.unwrap();
    commit(&store, Commit { events: vec![(0, text("[]"))], ..first_commit("a", "f", "FAILED") }).await;
    commit(&store, Commit { alerts: vec![(1, text("alert"))], ..first_commit("b", "f", "FAILED") }).await;
    assert_eq!(store.remove_runs("FAILED", 0, "z", 9).await.unwrap(), [""; 0]);
    assert_eq!(store.remove_runs("FAILED", store.now() + 1000, "z", 9).await.unwrap(), ["a"]);
    assert_eq!(store.get_events("a", 0, 9).await.unwrap(), []);
}

async fn a_swap_needs_the_old_value(location: Location) {
    let store = Store::open(location).await.unwrap();
    let mut results = Vec::new();
    for (old, new) in [(None, "1"), (None, "2"), (Some("2"), "3"), (Some("1"), "4")] {
        results.push(store.swap_shared("name", old, new).await.unwrap());
    }
    assert_eq!(
        (results, store.get_shared("name").await.unwrap().as_deref()),
        (vec![true, false, false, true], Some("4"))
    );
}

fn create_item(batch: u64, index: u64, span: u64, status: &'static str) -> LedgerUpdate {
    let row = ItemRow { position: (batch, index), body: Sealed::from_store(vec![1]), masked: None, checkpoint: None };
    LedgerUpdate::Item { row, span, status, key_hash: None, cause_hash: None }
}

async fn a_refused_commit_does_not_fail_its_group(location: Location) {
    let store = Store::open(location).await.unwrap();
    let invalid = Commit { ledger: vec![create_item(1, 0, 0, "failed")], ..first_commit("b", "f", "RUNNING") };
    let commits = [first_commit("a", "f", "RUNNING"), invalid, first_commit("c", "f", "RUNNING")];
    let results = futures_util::future::join_all(commits.map(|commit| store.commit(store.prepare(commit)))).await;
    assert!(matches!(results[..], [Ok(true), Err(Error::Rejected(_)), Ok(true)]), "{results:?}");
    assert_eq!(store.get_status("b").await.unwrap(), None);
}

async fn items_are_counted_paged_and_superseded(location: Location) {
    let store = Store::open(location).await.unwrap();
    let create_batch = |number, ancestors, total| LedgerUpdate::Batch {
        number,
        step: "loop".into(),
        ancestors,
        total,
        report_hash: None,
        body: Sealed::from_store(vec![1]),
    };
    let ledger = vec![
        create_batch(1, vec![3], Some(10)),
        create_item(1, 0, 6, "succeeded"),
        create_item(1, 6, 1, "failed"),
        create_item(1, 8, 1, "failed"),
        create_batch(2, vec![3, 13], None),
        create_item(2, 0, 1, "failed"),
    ];
    commit(&store, Commit { ledger, ..first_commit("a", "f", "RUNNING") }).await;
    let list_failed = async |first| -> Vec<_> {
        let range = ItemRange {
            status: Some("failed"),
            only_set_aside: false,
            first,
            last_batch: u64::MAX,
            limit: 2,
            with_checkpoints: false,
        };
        store.get_items("a", range).await.unwrap().into_iter().map(|item| item.row.position).collect()
    };
    assert_eq!([list_failed((0, 0)).await, list_failed((1, 7)).await], [[(1, 6), (1, 8)], [(1, 8), (2, 0)]]);

    let ledger = vec![LedgerUpdate::DeleteBatches { first_batch: 1, ancestor: 13, except: None }];
    commit(&store, Commit { run: "a".into(), status: "RUNNING", ledger, ..Commit::default() }).await;
    let mut counts = store.count_items("a").await.unwrap();
    counts.sort();
    assert_eq!(counts, [(String::new(), 2), ("failed".into(), 2), ("succeeded".into(), 6)]);
}

async fn a_key_has_one_holder_until_it_is_released(location: Location) {
    let (one, other) = open_two(location).await;
    let claims = tokio::try_join!(one.claim_key("key", "a", "loop"), other.claim_key("key", "b", "loop")).unwrap();
    let (winner, loser) = if claims.0.is_none() { ("a", "b") } else { ("b", "a") };
    assert_eq!(claims.0.xor(claims.1), Some((winner.into(), "active".into())));

    let set_state = async |run, state| {
        let ledger = vec![LedgerUpdate::Claim { name: "key".into(), owner: "loop".into(), state }];
        commit(&one, Commit { ledger, ..first_commit(run, "f", "RUNNING") }).await
    };
    set_state(winner, "released").await;
    assert_eq!(other.claim_key("key", loser, "loop").await.unwrap(), None);
    set_state(loser, "delivered").await;
    set_state(winner, "released").await;
    assert_eq!(one.claim_key("key", winner, "loop").await.unwrap(), Some((loser.into(), "delivered".into())));
}

#[tokio::test]
async fn a_store_of_a_later_release_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    drop(Store::open(Location::Directory(directory.path().into())).await.unwrap());
    rusqlite::Connection::open(directory.path().join("retoma.db"))
        .unwrap()
        .execute("INSERT INTO format VALUES (99)", [])
        .unwrap();
    assert!(matches!(
        Store::open(Location::Directory(directory.path().into())).await,
        Err(Error::TooNew { found: 99, .. })
    ));
}

fn create_waiting_commit(run: &str, releases: bool) -> Commit {
    Commit { state: Some(Sealed::from_store(vec![1])), releases, ..first_commit(run, "f", "WAITING") }
}

/// `max_bytes` admits two of these.
fn create_signal<'a>(run: &'a str, name: &'a str) -> NewSignal<'a> {
    NewSignal {
        run,
        name,
        body: Sealed::from_store(vec![0; 10]),
        question: None,
        max_bytes: 20,
        claims: false,
        audit_entry: None,
    }
}

async fn add_signal(store: &Store, signal: NewSignal<'_>) -> &'static str {
    match store.add_signal(signal).await.unwrap() {
        SignalReceipt::Stored(Some(_)) => "claimed",
        SignalReceipt::Stored(None) => "stored",
        SignalReceipt::Repeated => "repeated",
        SignalReceipt::Refused => "refused",
    }
}

async fn a_signal_makes_its_run_due_before_or_after_parking(location: Location) {
    let (owner, sender) = open_two(location).await;
    let park = async |run: &str, seen_count| {
        let parking = Commit { new: None, seen_signal_count: Some(seen_count), ..create_waiting_commit(run, true) };
        assert!(commit(&owner, parking).await);
    };
    let mut expected = vec!["after".to_owned(), "before".to_owned()];
    expected.extend((0..20).map(|index| format!("racing {index:02}")));
    for run in expected.iter().map(String::as_str).chain(["seen"]) {
        commit(&owner, create_waiting_commit(run, false)).await;
    }
    park("after", 0).await;
    for run in ["after", "before", "seen"] {
        assert_eq!(add_signal(&sender, create_signal(run, "one")).await, "stored");
    }
    park("before", 0).await;
    park("seen", 1).await;
    // A signal from the owner can share a transaction with the commit.
    for (run, store) in expected[2..].iter().zip([&sender, &owner].into_iter().cycle()) {
        tokio::join!(add_signal(store, create_signal(run, "one")), park(run, 0));
    }
    let mut due = Vec::new();
    for store in [&sender, &owner] {
        due.extend(store.claim_due_runs("f", 99).await.unwrap().into_iter().map(|run| run.id));
    }
    due.sort();
    assert_eq!(due, expected);
}

async fn a_signal_claims_only_a_parked_run(location: Location) {
    let (owner, sender) = open_two(location).await;
    for (run, is_parked, expected) in [("parked", true, "claimed"), ("driven", false, "stored")] {
        commit(&owner, create_waiting_commit(run, is_parked)).await;
        assert_eq!(add_signal(&sender, NewSignal { claims: true, ..create_signal(run, "one") }).await, expected);
    }
    assert_eq!(owner.get_own_signal_counts().await.unwrap(), [("driven".to_owned(), 1)]);
    assert_eq!(sender.get_own_signal_counts().await.unwrap(), [("parked".to_owned(), 1)]);
    if owner.has_leases() {
        let notification = tokio::time::timeout(std::time::Duration::from_secs(60), owner.wait_for_notification());
        assert_eq!(notification.await.unwrap(), "driven");
    }
}

async fn a_consumed_signal_frees_its_bytes_and_still_refuses_a_repeat(location: Location) {
    let store = Store::open(location).await.unwrap();
    let send = async |name| add_signal(&store, create_signal("a", name)).await;
    assert_eq!(send("z").await, "refused");
    commit(&store, create_waiting_commit("a", false)).await;
    assert_eq!([send("z").await, send("y").await, send("x").await], ["stored", "stored", "refused"]);

    let consuming = Commit { new: None, consumed_signals: vec!["z".into()], ..create_waiting_commit("a", false) };
    let prepared = store.prepare(consuming);
    assert!(store.commit(prepared.clone()).await.unwrap() && store.commit(prepared).await.unwrap());
    assert_eq!([send("z").await, send("x").await, send("w").await], ["repeated", "stored", "refused"]);
    for (seen_count, expected) in [(0, &["y", "x"][..]), (2, &["x"]), (3, &[])] {
        let (count, signals) = store.get_signals("a", seen_count).await.unwrap();
        assert_eq!((count, &*Vec::from_iter(signals.iter().map(|(name, _)| &**name))), (3, expected));
    }
}

async fn a_question_takes_one_answer(location: Location) {
    let (one, other) = open_two(location).await;
    let create_question = |number: u64| StoredQuestion { number, body: text(&number.to_string()), screenshot: None };
    let questions = [1, 2, 3].map(create_question).into();
    commit(&one, Commit { questions, closed_questions: vec![2], ..create_waiting_commit("a", true) }).await;
    let list = async || one.list_questions(None, ("", 0), 9).await.unwrap();
    assert_eq!(list().await, [("a".to_owned(), text("1")), ("a".to_owned(), text("3"))]);

    let create_answer = |name, number| NewSignal { question: Some(number), ..create_signal("a", name) };
    assert_eq!(add_signal(&one, create_answer("second", 2)).await, "refused");
    let answers =
        tokio::join!(add_signal(&one, create_answer("first", 1)), add_signal(&other, create_answer("first", 1)));
    assert!(matches!(answers, ("stored", "repeated") | ("repeated", "stored")), "{answers:?}");
    assert_eq!(list().await, [("a".to_owned(), text("3"))]);
}
