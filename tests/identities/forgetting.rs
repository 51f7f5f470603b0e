use serde_json::json;

use super::*;

/// Every file of the workspace that holds one of `texts`, in any letter case.
#[track_caller]
fn assert_in_no_file(g: &Gateway, texts: &[&str]) {
    for text in texts {
        assert_eq!(g.files_holding(text), [""; 0], "{text}");
    }
}

fn with_attachment(from: &str, text: &str, attached: &str) -> Letter {
    let body = format!(
        "--b\r\n\r\n{text}\r\n--b\r\nContent-Type: text/plain\r\nContent-Disposition: attachment; filename=a.txt\r\n\r\n\
         {attached}\r\n--b--"
    );
    Letter::new(from, body).header("Content-Type", "multipart/mixed; boundary=b")
}

fn forget_ann(g: &Gateway) -> Value {
    g.json(&["identity", "forget", ANN, "--yes"])
}

#[test]
fn a_forgotten_person_is_in_no_file_and_others_keep_their_history() {
    let g = Gateway::new().with("outbound.smtp", Value::Null).with("identities.announce", true).start();
    g.create("Research", "research");
    let (secret, kept, ann) = (word(), word(), format!("Ann Archer <{ANN}>"));
    // Enough that pages split, and leave copies of rows behind.
    for n in 0..20 {
        let letter =
            with_attachment(&ann, &format!("{secret} {}", "x".repeat(n * 37)), &secret).header("Subject", &secret);
        g.send(&letter.to(&[SUPPORT, "research@example.test", "postmaster@example.test"]));
        g.send(&Letter::new(&format!("jo{ANN}x"), format!("{kept} {n}")));
    }
    g.send(&with_attachment(BOB, "See this", &kept).header("Message-ID", "<root@example.org>"));
    g.settle();
    g.run(&["identity", "link", ANN, ANN_AT_WORK]);
    g.send(&Letter::new(ANN_AT_WORK, &secret).header("Auto-Submitted", "auto-replied"));
    g.settle();
    g.run(&["identity", "forget", &format!("jo{ANN}x"), "--yes"]);

    assert_eq!(forget_ann(&g)["stillMentionedIn"], json!([]));
    assert_in_no_file(&g, &[&secret, ANN, ANN_AT_WORK, "Archer"]);
    g.send(&follow_up(BOB));
    g.settle();
    assert!(Model::prompt(g.model.requests().last().unwrap()).contains(&kept));
    assert_eq!(g.dir.join("memory").join(&g.persona).join("attachments").read_dir().unwrap().count(), 1);
    g.run(&["doctor"]);
}

#[test]
fn others_keep_their_own_words_without_the_quote() {
    let (g, secret, bobs, ann) = (Gateway::started(), word(), word(), format!("Ann Archer <{ANN}>"));
    g.ask(&Letter::new(&ann, &secret).header("Cc", BOB).header("Message-ID", "<root@example.org>"));
    let quoting = format!("{bobs}\r\n\r\nOn Fri, 1 May 2026 at 10:00, {ann} wrote:\r\n> {secret}");
    g.ask(
        &Letter::new(BOB, quoting)
            .header("Cc", &ann)
            .header("In-Reply-To", "<root@example.org>")
            .header("Message-ID", "<bobs@example.org>"),
    );
    assert!(g.ask(&follow_up(BOB)).text().contains(&secret));
    g.settle();
    forget_ann(&g);
    assert_in_no_file(&g, &[&secret, ANN, "Archer"]);
    assert!(g.ask(&follow_up(BOB).header("In-Reply-To", "<bobs@example.org>")).text().contains(&bobs));
}

#[test]
fn a_run_in_flight_does_not_write_them_back_and_anothers_is_still_answered() {
    let (g, secret, bobs) = (Gateway::started(), word(), word());
    g.model.stall(true);
    g.ask_stalled(&with_attachment(ANN, &secret, &secret));
    g.run(&["identity", "set-role", ANN, "admin"]);
    g.ask_stalled(&Letter::new(ANN, format!("CALL write_file {}", json!({"path": "note.txt", "content": secret}))));
    g.ask_stalled(&Letter::new(BOB, &bobs).header("Cc", ANN));
    forget_ann(&g);
    g.model.stall(false);
    assert!(g.mailbox.wait_for(BOB, 1).text().contains(&bobs));
    let mut g = g;
    assert!(g.process.take().unwrap().terminate().success());
    assert_eq!((g.mailbox.to(ANN).len(), g.mailbox.to(BOB).len()), (0, 1));
    assert_in_no_file(&g, &[&secret, ANN]);
}

#[test]
fn what_waits_for_the_owner_goes_too() {
    let (g, secret) = (Gateway::new().with("senders.unproven", "hold"), word());
    g.set_profile("approval", json!("all"));
    let g = g.start();
    g.send(&Letter::new(ANN, &secret));
    g.send(&Letter::new(ANN, &secret).forged());
    g.settle();
    let held = g.json(&["identity", "export", ANN]);
    assert!(held["drafts"].to_string().contains(&secret) && held["queued"].to_string().contains(&secret), "{held}");
    forget_ann(&g);
    assert_in_no_file(&g, &[&secret, ANN]);
    assert!(g.list(&["queue", "list"]).is_empty() && g.list(&["draft", "list"]).is_empty());
}

#[test]
fn files_that_people_wrote_are_reported_and_left() {
    let g = Gateway::new();
    add(&g, "Ann Archer", "family", ANN);
    std::fs::write(g.file("knowledge/CONTENT.md"), "Ask Ann Archer.").unwrap();
    assert_eq!(forget_ann(&g)["stillMentionedIn"], json!([g.file("knowledge/CONTENT.md")]));
}

#[test]
fn an_export_has_all_that_is_theirs_and_nothing_of_others() {
    let (g, attached, bobs) = (Gateway::started(), word(), word());
    let secret = ann_tells(&g);
    g.ask(&with_attachment(ANN, "See this", &attached));
    g.ask(&follow_up(BOB).header("Subject", &bobs));
    g.settle();
    let held = g.json(&["identity", "export", ANN]);
    let text = held.to_string();
    assert!(text.contains(&secret) && text.contains(&attached) && !text.contains(&bobs) && !text.contains(BOB));
    assert_eq!((held["messages"].as_array().unwrap().len(), held["deliveries"].as_array().unwrap().len()), (4, 2));
    let original = data_encoding::BASE64.decode(held["messages"][0]["originalBase64"].as_str().unwrap().as_bytes());
    assert!(String::from_utf8(original.unwrap()).unwrap().contains("Message-ID: <root@example.org>"));
}
