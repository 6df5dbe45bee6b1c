use crate::harness::{Harness, assert_says};
use retoma_steps::check_unchanged;
use serde_json::{Value, json};

fn numbered(count: usize) -> Vec<Value> {
    (0..count).map(|n| json!({"n": n.to_string(), "name": "João"})).collect()
}

#[tokio::test]
async fn a_cursor_works_again_and_in_a_new_process() {
    for path in ["a.csv", "a.xlsx", "a.json", "a.jsonl"] {
        let (mut harness, config, all) = (Harness::new(), json!({"path": path}), numbered(600));
        harness.pass("write", json!({"path": path, "rows": all})).await;
        let first = harness.rows(&config, None).await.unwrap();
        assert_eq!((&*first.rows, first.total), (&json!(all[..256]), Some(600)));
        assert_eq!(harness.rest(&config, first.cursor.clone()).await, all[256..]);
        assert_eq!(harness.rest(&config, first.cursor.clone()).await, all[256..]);
        harness.restart();
        assert_eq!(harness.rest(&config, first.cursor).await, all[256..]);
    }
}

#[tokio::test]
async fn even_an_empty_table_gives_a_cursor_first() {
    let (harness, config) = (Harness::new(), json!({"path": "a.txt"}));
    harness.put("a.txt", "a;b\n");
    let first = harness.rows(&config, None).await.unwrap();
    let end = harness.rows(&config, Some(&first.cursor.unwrap())).await.unwrap();
    assert_eq!((&*first.rows, &*end.rows, end.cursor), (&json!([]), &json!([]), None));
}

#[tokio::test]
async fn a_changed_file_is_refused_but_one_saved_again_is_not() {
    let (harness, config) = (Harness::new(), json!({"path": "a.csv"}));
    let save = |count| harness.pass("write", json!({"path": "a.csv", "rows": numbered(count)}));
    save(600).await;
    let cursor = harness.rows(&config, None).await.unwrap().cursor.unwrap();
    save(600).await;
    assert_eq!(check_unchanged(&config, &cursor, &harness.path("")).await, Ok(()));
    let cursor = harness.rows(&config, Some(&cursor)).await.unwrap().cursor.unwrap();
    save(601).await;
    let failure = harness.rows(&config, Some(&cursor)).await.unwrap_err();
    assert_says(&failure, "a.csv: it has changed");
    assert!(failure.permanent);
    assert_eq!(
        check_unchanged(&config, &cursor, &harness.path("")).await.map_err(|failure| failure.text),
        Err(failure.text)
    );
}

#[tokio::test]
async fn damage_at_the_end_is_refused_before_the_first_row() {
    let harness = Harness::new();
    harness.put("a.csv", format!("a,b\n{}1,2,3\n", "1,2\n".repeat(5000)));
    assert_says(&harness.rows(&json!({"path": "a.csv"}), None).await.unwrap_err(), "line 5002");
}

#[tokio::test]
async fn a_directory_is_listed_once_so_its_files_may_move() {
    let (mut harness, config) = (Harness::new(), json!({"path": "in"}));
    (0..300).for_each(|n| harness.put(&format!("in/{n:03}.xml"), ""));
    let cursor = harness.rows(&config, None).await.unwrap().cursor.unwrap();
    std::fs::rename(harness.path("in"), harness.path("done")).unwrap();
    harness.restart();
    assert_eq!(check_unchanged(&config, &cursor, &harness.path("")).await, Ok(()));
    let rest = harness.rest(&config, Some(cursor)).await;
    assert_eq!((rest.len(), &rest[0]["name"]), (44, &json!("256.xml")));
    assert_eq!(harness.count_files("run"), 0);
}

#[tokio::test]
async fn a_list_is_sent_on_to_items() {
    assert_says(&Harness::new().rows(&json!({"path": [1]}), None).await.unwrap_err(), "give a list to `items`");
}
