use crate::harness::{Harness, assert_says};
use serde_json::json;
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use zip::write::{SimpleFileOptions, ZipWriter};

pub fn create_zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[tokio::test]
async fn moves_copies_and_deletes_and_overwrites_only_when_told() {
    let h = Harness::new();
    h.put("in/a.txt", "new");
    h.put("done/a.txt", "old");
    std::fs::set_permissions(h.path("in/a.txt"), PermissionsExt::from_mode(0o600)).unwrap();
    for action in ["move", "copy"] {
        let failure = h.fail("file", json!({action: "in/a.txt", "to": "done"})).await;
        assert!(failure.permanent && !failure.maybe_done);
        assert_says(&failure, "done/a.txt exists; choose another name, or say `overwrite: true`");
    }
    let copied = h.pass("file", json!({"copy": "in/a.txt", "to": "deep/er/"})).await;
    assert_eq!(copied, json!({"success": true, "path": h.path("deep/er/a.txt"), "size": 3}));
    assert_eq!(h.path("deep/er/a.txt").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    h.pass("file", json!({"move": "in/a.txt", "to": "done/", "overwrite": true})).await;
    assert_eq!((h.text("done/a.txt"), h.count_files("in"), h.count_files("done")), ("new".into(), 0, 1));
    h.pass("file", json!({"delete": "done/a.txt"})).await;
    assert_says(&h.fail("file", json!({"delete": "done/a.txt"})).await, "does not exist");
    assert_says(&h.fail("file", json!({"delete": "done"})).await, "is not a plain file");
}

#[tokio::test]
async fn a_repeat_leaves_a_later_file_of_the_same_name_alone() {
    for config in [json!({"move": "a.txt", "to": "done/"}), json!({"delete": "a.txt"})] {
        let mut h = Harness::new();
        h.put("a.txt", "first");
        let output = h.pass("file", config.clone()).await;
        h.is_repeat = true;
        assert_eq!(h.pass("file", config.clone()).await, output);
        h.put("a.txt", "the second");
        assert_eq!((h.pass("file", config).await, h.text("a.txt")), (output, "the second".into()));
    }
}

#[tokio::test]
async fn a_repeat_does_not_take_an_older_target_for_its_own_move() {
    let mut h = Harness::new();
    h.put("done/a.txt", "yesterday's");
    for is_repeat in [false, true] {
        h.is_repeat = is_repeat;
        assert_says(&h.fail("file", json!({"move": "a.txt", "to": "done/"})).await, "a.txt does not exist");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn moves_between_file_systems() {
    let (h, other) = (Harness::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    h.put("in/a.txt", "text");
    h.pass("file", json!({"move": "in/a.txt", "to": other.path()})).await;
    assert_eq!((std::fs::read_to_string(other.path().join("a.txt")).unwrap(), h.count_files("in")), ("text".into(), 0));
}

#[tokio::test]
async fn unzips_what_it_has_zipped() {
    let mut h = Harness::new();
    h.put("notas/março/1.xml", "<a/>");
    h.put("leia-me.txt", "olá");
    h.pass("file", json!({"zip": ["notas", "leia-me.txt"], "to": "out/all.zip"})).await;
    let unzip = json!({"unzip": "out/all.zip", "to": "back"});
    let output = h.pass("file", unzip.clone()).await;
    let expected = [("leia-me.txt", 4), ("março/1.xml", 4)]
        .map(|(name, size)| json!({"name": name, "path": h.path("back").join(name), "size": size}));
    assert_eq!((&output["rows"], h.text("back/março/1.xml")), (&json!(expected), "<a/>".into()));
    assert_says(&h.fail("file", unzip.clone()).await, "exists");
    std::fs::remove_file(h.path("back/leia-me.txt")).unwrap();
    h.is_repeat = true;
    assert_eq!((h.pass("file", unzip).await, h.text("back/leia-me.txt")), (output, "olá".into()));
}

#[tokio::test]
async fn a_bad_archive_writes_nothing() {
    let names: Vec<_> = (0..10_001).map(|index| index.to_string()).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), &b""[..])).collect();
    let with_declared_size = |size: u32| {
        let mut bytes = create_zip(&[("a", &[0; 5000])]);
        let directory = bytes.windows(4).position(|part| part == b"PK\x01\x02").unwrap();
        bytes[directory + 24..directory + 28].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    let mut link = ZipWriter::new(Cursor::new(Vec::new()));
    link.add_symlink("link", "..", SimpleFileOptions::default()).unwrap();
    let cases = [
        (create_zip(&[("ok", b"1"), ("../out", b"1")]), "would leave the directory"),
        (create_zip(&[("a\\..\\..\\out", b"1")]), "would leave the directory"),
        (create_zip(&[("/out", b"1")]), "would leave the directory"),
        (link.finish().unwrap().into_inner(), "is a link"),
        (create_zip(&[("a/b", b"1"), ("a//b", b"2")]), "that of two entries"),
        (create_zip(&many), "RETOMA_MAX_ARCHIVE_ENTRIES"),
        (with_declared_size(2 << 30), "RETOMA_MAX_ARCHIVE_MIB"),
        (with_declared_size(10), "its entry `a` cannot be read"),
        (create_zip(&[("a", b"1")])[..40].into(), "not a whole ZIP file"),
    ];
    for (bytes, cause) in cases {
        let h = Harness::new();
        h.put("a.zip", bytes);
        let failure = h.fail("file", json!({"unzip": "a.zip", "to": "out/in"})).await;
        assert_says(&failure, cause);
        assert!(failure.permanent && !h.path("out").exists());
    }
}
