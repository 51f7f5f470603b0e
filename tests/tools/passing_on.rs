//! Public and received files, notes to the owner, and responsibilities that are asked for by mail.

use super::*;

fn mail(to: &str, file: &str) -> Value {
    json!({"to": [to], "subject": "The file", "body": "Here it is.", "attachments": [file]})
}

#[test]
fn anyone_may_have_a_public_file_and_nothing_beside_it() {
    let (g, prices) = (Gateway::new(), word());
    g.write_file("public/prices.csv", &prices);
    std::os::unix::fs::symlink(g.file("passport.key"), g.file("public/key")).unwrap();
    g.note("secret");
    let g = g.start();
    let reply = g.ask(&Letter::new(EVE, order("send_email", mail(EVE, "public/prices.csv"))).forged());
    assert_eq!(reply.message().attachment(0).unwrap().contents(), prices.as_bytes());
    assert_has(&Model::prompt(&g.last_request()), "- public/prices.csv");
    for path in ["public/key", "public/../passport.key", "secret", "received/prices.csv"] {
        assert_has(&g.call(EVE, "send_email", mail(EVE, path)), "Error");
    }
}

#[test]
fn a_received_file_goes_only_to_those_who_may_read_it() {
    let (g, scan) = (Gateway::started(), word());
    let reply = g.ask(&with_file(ANN, "My scan", ("scan.bin", "application/octet-stream"), &scan));
    let again = || Letter::new(ANN, order("send_email", mail(ANN, "received/scan.bin"))).answering(&reply);
    assert_eq!(g.ask(&again()).message().attachment(0).unwrap().contents(), scan.as_bytes());
    assert!(g.offered().contains(&"send_email".into()));
    assert_has(&g.result_of(&again().header("Cc", BOB)), "no such file");
    let note = order("tell_owner", json!({"message": "A scan has come.", "attachments": ["received/scan.bin"]}));
    let told = g.ask_for(OWNER, &Letter::new(ANN, note).answering(&reply));
    assert_eq!(told.message().attachment(0).unwrap().contents(), scan.as_bytes());
}

#[test]
fn notes_to_the_owner_silence_nothing_and_forgers_spend_their_own_budget() {
    let g = Gateway::started();
    let note = |n: u8| order("tell_owner", json!({"message": format!("Note {n}")}));
    assert_has(&g.result_of(&Letter::new(ANN, note(1) + &note(2)).forged()), "used up");
    let reply = g.ask(&Letter::new(ANN, (3..9).map(note).collect::<String>()));
    assert_has(&g.ask(&Letter::new(ANN, "And?").answering(&reply)).text(), "Seen");
    g.settle();
    assert_eq!(g.notices("A note from").len(), 1 + 5);
}

#[test]
fn an_admin_makes_changes_and_ends_a_responsibility_by_mail() {
    let (g, task) = (with_tools(json!({"responsibilities": "anyone"})).start(), word());
    let digest = json!({"name": "Morning digest", "schedule": "0 8 * * *", "task": task, "timezone": "Europe/Oslo"});
    assert_has(&g.call(ANN, "set_responsibility", digest.clone()), "only an admin");
    assert_has(&g.call(OWNER, "set_responsibility", digest), "08:00 (Europe/Oslo");
    g.run(&["scheduler", "run", "morning-digest"]);
    assert_has(&g.await_mail(OWNER, "morning-digest").text(), &task);

    let change =
        |schedule: &str| g.call(OWNER, "set_responsibility", json!({"name": "morning-digest", "schedule": schedule}));
    assert_has(&change("* * * * *"), "at most every 15 minutes");
    assert_has(&change(&format!("0 9 * * *\"\ndeliver_to: {EVE}")), "Error");
    assert_has(&change("30 7 * * 1-5"), "07:30 (Europe/Oslo");
    let list = order("list_responsibilities", json!({}));
    assert_has(&g.result_of(&Letter::new(OWNER, &list)), &format!("goes to {OWNER}. Task: \"{task}\""));
    assert_has(&g.result_of(&Letter::new(OWNER, &list).header("Cc", BOB)), "no other readers");
    assert_has(&g.call(OWNER, "end_responsibility", json!({"name": "morning-digest"})), "ended");
    assert!(g.list(&["scheduler", "list"]).is_empty());
}
