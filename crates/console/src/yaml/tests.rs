use super::*;

const FLOW: &str = "\
# Posts invoices.
steps:
  # First, fetch.
  - id: fetch   # the list
    http:   'https://a.example/x'

  - id: note
    script: |
      one();

      two();

  # Then loop.
  - for_each:
      items: [1,   2]
      steps:
      - { log: a,  id: b }
detours: {}  # none yet
";

/// Checks that an edit replaces `old` with `new` and touches nothing else, with both kinds of line break.
#[track_caller]
fn check(edit: impl Fn(&mut Document) -> Edited, replacements: &[(&str, &str)]) {
    let expected = replacements.iter().fold(FLOW.to_owned(), |text, (old, new)| text.replacen(old, new, 1));
    for line_break in ["\n", "\r\n"] {
        let mut document = Document::parse(&FLOW.replace('\n', line_break)).unwrap();
        edit(&mut document).unwrap();
        assert_eq!(document.text(), expected.replace('\n', line_break));
    }
}

#[test]
fn a_changed_value_keeps_its_comment() {
    check(|d| d.set("/steps/0/id", &json!("get: all")), &[("id: fetch", "id: \"get: all\"")]);
    check(|d| d.set("/steps/0/id", &json!("a\nb")), &[("fetch   # the list", "|-   # the list\n      a\n      b")]);
    check(|d| d.set("/steps/1/script", &json!("x()")), &[("|\n      one();\n\n      two();", "x()")]);
}

#[test]
fn a_new_key_follows_the_style_of_its_map() {
    let policy = json!({"limit": 3, "at_limit": {"goto": "b"}});
    let block = "two();\n    on_error:\n      limit: 3\n      at_limit: { goto: b }";
    check(|d| d.set("/steps/1/on_error", &policy), &[("two();", block)]);
    check(
        |d| d.set("/steps/2/for_each/steps/0/on_error/limit", &json!(3)),
        &[("id: b", "id: b, on_error: { limit: 3 }")],
    );
    check(
        |d| d.set("/detours/a~1b/then", &json!("next")),
        &[(" {}  # none yet", "  # none yet\n  a/b:\n    then: next")],
    );
}

#[test]
fn setting_a_map_changes_only_what_differs() {
    check(|d| d.set("/steps/0", &json!({"http": "https://a.example/x"})), &[("id: fetch   # the list\n    ", "")]);
    check(|d| d.set("/steps/2/for_each/steps/0", &json!({"id": "b"})), &[("log: a,  ", "")]);
    check(|d| d.set("", &d.value("").unwrap()), &[]);
}

#[test]
fn keys_that_change_places_are_written_anew() {
    let mut document = Document::parse("set:\n  a: 1\n  b: 2\n").unwrap();
    document.set("/set", &json!({"b": 2, "a": 1})).unwrap();
    assert_eq!(document.text(), "set:\n  b: 2\n  a: 1\n");
}

#[test]
fn items_are_added_and_removed_with_their_comments() {
    check(|d| d.insert("/steps/0", &json!({"log": "x"})), &[("  # First", "  - log: x\n  # First")]);
    check(|d| d.insert("/steps/2", &json!({"log": "x"})), &[("two();\n", "two();\n  - log: x\n")]);
    check(|d| d.insert("/steps/2/for_each/items/2", &json!("01")), &[("  2]", "  2, 01]")]);
    check(
        |d| d.remove("/steps/0"),
        &[("  # First, fetch.\n  - id: fetch   # the list\n    http:   'https://a.example/x'\n", "")],
    );
    check(|d| d.remove("/steps/2/for_each/steps/0"), &[("\n      - { log: a,  id: b }", " []")]);
}

#[test]
fn a_moved_item_is_written_as_it_was() {
    let fetch = "  # First, fetch.\n  - id: fetch   # the list\n    http:   'https://a.example/x'\n";
    check(|d| d.move_item("/steps/0", "/steps/2").map(drop), &[(fetch, ""), ("two();\n", &format!("two();\n{fetch}"))]);
    let inside = format!("id: b }}\n{}", lines::reindent(fetch, 2, 6));
    check(|d| d.move_item("/steps/0", "/steps/2/for_each/steps/1").map(drop), &[(fetch, ""), ("id: b }\n", &inside)]);
    assert_eq!(Document::parse(FLOW).unwrap().move_item("/steps/2", "/steps/2/for_each/steps/0"), Err(Uneditable));
}

#[test]
fn an_empty_list_and_a_last_line_without_a_break_take_items() {
    for (text, at, expected) in
        [("steps: []", 0, "steps:\n  - log: x\n"), ("steps:\n- log: a", 1, "steps:\n- log: a\n- log: x\n")]
    {
        let mut document = Document::parse(text).unwrap();
        document.insert(&child("/steps", at), &json!({"log": "x"})).unwrap();
        assert_eq!(document.text(), expected);
    }
}

#[track_caller]
fn edited(text: &str, edit: impl Fn(&mut Document) -> Edited) -> String {
    let mut document = Document::parse(text).unwrap();
    edit(&mut document).unwrap();
    document.text
}

#[test]
fn a_file_keeps_its_own_indentation() {
    let text = "a:\n    code: |  # why\n          one\n          two\n";
    assert_eq!(edited(text, |d| d.set("/a/code", &json!("one\n2\n"))), text.replace("two", "2"));
    assert_eq!(edited(text, |d| d.set("/b/c/d", &json!(1))), format!("{text}b:\n    c:\n        d: 1\n"));
}

#[test]
fn the_items_that_stay_in_a_list_keep_their_comments() {
    let text = "a:\n  - x # first\n  - y\n  - z # last\n";
    assert_eq!(edited(text, |d| d.set("/a", &json!(["x", 1, 2, "z"]))), text.replace("- y", "- 1\n  - 2"));
}

#[test]
fn brackets_with_a_part_on_each_line_stay_so() {
    let text = "a: [\n  x,  # first\n  z  # last\n  ]\n";
    assert_eq!(edited(text, |d| d.insert("/a/2", &json!(1))), text.replace("z  # last", "z,  # last\n  1"));
    assert_eq!(edited(text, |d| d.remove("/a/1")), text.replace("  z  # last\n", ""));
    assert_eq!(edited(text, |d| d.move_item("/a/1", "/a/0").map(drop)), "a: [\n  z,  # last\n  x,  # first\n  ]\n");

    let moved = edited(&format!("{:#}", json!({"a": [{"x": 1}, {"y": [2]}]})), |d| {
        d.move_item("/a/1", "/a/0")?;
        d.set("/b/c", &json!(3))
    });
    assert_eq!(moved, format!("{:#}", json!({"a": [{"y": [2]}, {"x": 1}], "b": {"c": 3}})));
}

#[test]
fn a_renamed_key_keeps_its_place() {
    check(|d| d.rename("/steps/0/id", "a: b"), &[("id: fetch", "\"a: b\": fetch")]);
}

#[test]
fn json_stays_json() {
    let mut document = Document::parse(r#"{"steps": []}"#).unwrap();
    document.insert("/steps/0", &json!({"log": "x"})).unwrap();
    document.set("/steps/0/id", &json!("a")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(document.text()).unwrap(), json!({"steps": [{"log": "x", "id": "a"}]}));
}

#[test]
fn an_edit_that_would_reach_through_an_anchor_is_refused() {
    let text = "a: &shared\n  limit: 3\nb: *shared\n";
    for pointer in ["/a/limit", "/b/limit"] {
        assert_eq!(Document::parse(text).unwrap().set(pointer, &json!(4)), Err(Uneditable));
    }
    assert_eq!(edited(text, |d| d.set("/b", &json!({"limit": 4}))), text.replace(" *shared", "\n  limit: 4"));
}

#[test]
fn awkward_text_reads_back_as_it_was() {
    for text in
        ["", "true", "10", "{a}", "a # b", " a\nb", "a\n\n", "a\n", "- x", "a, b", "é\u{7}", "a\r\nb", "*x", "a \nb "]
    {
        for pointer in ["/steps/0/id", "/steps/2/for_each/steps/0/log"] {
            let mut document = Document::parse(FLOW).unwrap();
            assert_eq!((document.set(pointer, &json!(text)), document.value(pointer)), (Ok(()), Some(json!(text))));
        }
    }
}

/// Each comment names its owner, by the key or the `id` that the owner has or had.
const COMMENTED: &str = "\
# Stands apart.

vars:  # about vars
  # about first
  first: 1
  second: 'a # b'  # about second
empty: {}  # about empty
steps:  # about steps
  # about a
  - id: a
    set:
      x: 1  # about x
      # about y
      y: |  # about y
        # not a comment
  - {id: b, log: b}  # about b
  # about c
  - id: c
    block:  # about block
      # about d
      - id: d
        log: d  # about log
  - id: e
    block: [{id: f, log: f}]
  - id: g
    block: []
# At the end.
";

fn list_pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (child(&pointer, index), item));
    let entries = value.as_object().into_iter().flatten().map(|(key, item)| (child(&pointer, key), item));
    items.chain(entries).for_each(|(inner, item)| list_pointers(item, inner, all));
    all.push(pointer);
}

fn edit_at_random(document: &mut Document, random: &mut fastrand::Rng, serial: usize) -> Edited {
    let (tree, mut pointers) = (document.value("").unwrap(), Vec::new());
    list_pointers(&tree, String::new(), &mut pointers);
    let mut choose = |is_fit: &dyn Fn(&str, &Value) -> bool| {
        let fitting: Vec<_> =
            pointers.iter().filter(|pointer| is_fit(pointer, tree.pointer(pointer).unwrap())).collect();
        let pointer = fitting[random.usize(..fitting.len())].clone();
        let value = tree.pointer(&pointer).unwrap();
        (child(&pointer, random.usize(..=value.as_array().map_or(0, Vec::len))), pointer, value.clone())
    };
    let ((slot, ..), (_, step, _)) =
        (choose(&|_, value| value.is_array()), choose(&|_, value| value.get("id").is_some()));
    let (_, map, entries) = choose(&|pointer, _| ["/vars", "/empty"].contains(&pointer) || pointer.ends_with("/set"));
    let mut entries: Vec<_> = entries.as_object().unwrap().clone().into_iter().collect();
    match random.usize(..6) {
        0 | 1 if !slot.starts_with(&format!("{step}/")) => return document.move_item(&step, &slot).map(drop),
        2 => return document.insert(&slot, &json!({"id": format!("new{serial}"), "log": "x"})),
        3 => entries.insert(0, (format!("new{serial}"), json!(serial))),
        4 => entries.reverse(),
        _ => entries.iter_mut().take(1).for_each(|(key, _)| key.push('_')),
    }
    document.set(&map, &Value::Object(entries.into_iter().collect()))
}

#[test]
fn random_edits_keep_every_comment_with_its_owner() {
    let get_texts = |document: &Document| {
        let mut texts: Vec<_> = document.find_comments().into_iter().map(|comment| comment.text).collect();
        texts.sort();
        texts
    };
    let original = Document::parse(COMMENTED).unwrap();
    assert_eq!(get_texts(&original).len(), COMMENTED.matches('#').count() - 2);
    for seed in 0..300 {
        let (mut document, mut random) = (original.clone(), fastrand::Rng::with_seed(seed));
        for serial in 0..5 {
            let before = document.text.clone();
            let result = edit_at_random(&mut document, &mut random, serial);
            let context = format!("seed {seed}:\n{before}\nbecame:\n{}", document.text);
            assert_eq!((result, get_texts(&document)), (Ok(()), get_texts(&original)), "{context}");
            for Comment { text, owner, .. } in document.find_comments() {
                let Some(name) = text.strip_prefix("# about ") else { continue };
                let owner = owner.unwrap_or_else(|| panic!("`{text}` has no owner in {context}"));
                let (parent, key) = split(&owner).unwrap();
                let has_id = |pointer: &str| document.value(&child(pointer, "id")) == Some(json!(name));
                assert!(key.trim_end_matches('_') == name || has_id(&owner) || has_id(parent), "`{text}` in {context}");
            }
        }
    }
}
