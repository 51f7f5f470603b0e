//! Backing up, restoring, and keeping mail no longer than wanted.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use protege::envelope::{Contact, Message, Speaker, Trust, id_at};
use protege::store::{Direction, Record, import::Past, now};
use protege::workspace::Workspace;

use crate::support::*;

fn empty_folder() -> Gateway {
    let g = Gateway::empty();
    fs::remove_file(g.dir.join("protege.toml")).unwrap();
    g
}

#[test]
fn a_backup_taken_while_mail_flows_restores_to_one_reply_for_each_mail() {
    let (g, secret) = (Gateway::new().with("limits.enabled", false).start(), word());
    let first = g.ask(&Letter::new(ANN, &secret));
    let (file, port) = (g.scratch.path().join("backup.tgz"), g.port);
    let flood = std::thread::spawn(move || {
        for n in 0..60 {
            let letter = Letter::new(&format!("writer{n}@example.org"), "Hello");
            assert_eq!(testkit::submit(port, &letter.mail_from, SUPPORT, letter.raw()), 250);
        }
    });
    g.mailbox.wait_for("writer5@example.org", 1);
    g.run(&["backup", file.to_str().unwrap()]);
    flood.join().unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut restored = empty_folder();
    restored.run(&["restore", file.to_str().unwrap()]);
    restored.persona = g.persona.clone();
    assert_eq!(restored.file("passport.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let restored = restored.with("limits.enabled", false).start();
    restored.settle();
    let threads = restored.list(&["thread", "list", "--limit", "100"]);
    assert!(threads.len() > 6 && threads.iter().all(|thread| thread["messageCount"] == 2), "{threads:?}");
    assert!(restored.ask(&Letter::new(ANN, "Again").answering(&first)).text().contains(&secret));
    restored.run(&["doctor"]);
}

#[test]
fn a_damaged_backup_writes_nothing_and_nothing_is_overwritten() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "Hello"));
    let file = g.scratch.path().join("backup.tgz");
    let name = file.to_str().unwrap();
    fs::write(&file, "someone's notes").unwrap();
    assert!(g.fail(&["backup", name]).contains("is no backup"));
    fs::remove_file(&file).unwrap();
    g.run(&["backup", name]);
    assert!(g.fail(&["restore", name]).contains("nothing is overwritten"));

    let (whole, target) = (fs::read(&file).unwrap(), empty_folder());
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    for damaged in [
        Vec::new(),
        whole[..whole.len() / 2].into(),
        whole[..whole.len() - 2].into(),
        flipped(whole.len() / 2),
        flipped(whole.len() - 6),
    ] {
        fs::write(&file, damaged).unwrap();
        assert!(target.fail(&["restore", name]).contains("nothing was restored"));
        assert_eq!(fs::read_dir(&target.dir).unwrap().count(), 0);
    }
}

#[test]
fn retention_deletes_old_mail_and_keeps_newer_mail_and_facts() {
    let (g, old, recent, fact) = (Gateway::new(), word(), word(), word());
    let file_at = async |days_ago: i64, text: &str| {
        let (gateway, at) =
            (protege::gateway::Gateway::open(Workspace::at(&g.dir).unwrap()).unwrap(), now() - days_ago * 86_400_000);
        let speaker =
            Speaker { contact: Contact::new("email", ANN), name: None, trust: Trust::Proven, evidence: String::new() };
        let (id, message) = (id_at(at, 0), Message::new(speaker, text.into(), text.into()));
        postal::files::write_secret(
            &gateway.workspace.attachments_of(&g.persona).join(format!("{id}-1.txt")),
            text.as_bytes(),
        )
        .unwrap();
        let record = Record { id: id.clone(), thread: id, direction: Direction::Inbound, at, set_aside: None, message };
        let past = Past { record: record.clone(), raw: Some(text.into()), fingerprint: text.into() };
        gateway.hub.take_in(&g.persona, vec![past]).await.unwrap();
        gateway.histories.of(&g.persona).await.unwrap().file(vec![record]).await.unwrap();
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async { tokio::join!(file_at(31, &old), file_at(29, &recent)) });
    g.run(&["memory", "add", &fact, "--identity", ANN]);
    let g = g.with("retention.max_age", "1d");
    assert!(g.fail(&["status"]).contains("at least 7d"));

    let mut g = g.with("retention.max_age", "30d").start();
    until("the deletion", || holds(g.log().contains("old messages were deleted")));
    assert!(g.process.take().unwrap().terminate().success());
    let listed = g.run(&["thread", "list"]) + &g.run(&["memory", "list"]);
    assert!(listed.contains(&recent) && listed.contains(&fact), "{listed}");
    assert_eq!(g.files_holding(&old), [""; 0]);
}
