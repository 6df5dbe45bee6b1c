use crate::support::Sandbox;
use retoma_testkit::{Fault, FaultyLink, OpenSsh, wait_until};

#[test]
fn a_move_that_was_killed_during_its_upload_appears_only_when_a_resume_has_completed_it() {
    let (server, sandbox) = (OpenSsh::start(""), Sandbox::new().env("PASSWORD", OpenSsh::PASSWORD));
    let (link, mut content) = (FaultyLink::start(server.port), vec![0; 4 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut content);
    sandbox.write("known_hosts", server.get_known_host(link.port, "ed25519")).write("a.rem", &content);
    link.fail_after_bytes(Fault::Hang, 1 << 20);
    let running = sandbox.start(&format!(
        "secrets: [PASSWORD]
sftp: {{bank: {{host: 127.0.0.1, port: {}, user: partner, password: '{{{{ secrets.PASSWORD }}}}'}}}}
steps: [file: {{move: a.rem, to: sftp://bank/~/inbox/}}]",
        link.port
    ));
    wait_until("the upload hangs", || link.has_failed());
    running.kill();
    assert!(!server.get_path("inbox/a.rem").exists() && sandbox.path("a.rem").exists());

    sandbox.resume(&[]).expect(0, &[]);
    assert_eq!(server.list_names("inbox"), ["a.rem"]);
    assert!(std::fs::read(server.get_path("inbox/a.rem")).unwrap() == content && !sandbox.path("a.rem").exists());
}
