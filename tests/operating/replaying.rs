//! Trying an edit on past mail.

use std::fs;

use crate::support::*;

#[test]
fn a_replay_shows_what_an_edit_would_change_and_has_no_effect() {
    let (g, [first, second, edit]) = (Gateway::started(), [(); 3].map(|()| word()));
    let reply = g.ask(&Letter::new(ANN, &first));
    g.ask(&Letter::new(ANN, &second).answering(&reply));
    g.settle();
    let state = || {
        [&["thread", "list"][..], &["memory", "list"], &["identity", "list"], &["queue", "list"]]
            .map(|command| g.json(command))
    };
    let before = state();
    assert!(g.run(&["replay"]).contains("0 of 2 answers differ"));

    let (file, other) = (g.scratch.path().join("next.md"), Model::start());
    fs::write(&file, &edit).unwrap();
    let replayed =
        g.list(&["replay", "--personality", file.to_str().unwrap(), "--model", "next", "--base-url", &other.url()]);
    let (old, new) = (replayed[0]["old"].as_str().unwrap(), replayed[0]["new"].as_str().unwrap());
    assert!(replayed[0]["changed"] == true && !old.contains(&edit) && new.contains(&edit) && new.contains(&first));
    assert!(!new.contains(&second), "it knew the future");
    assert!(other.requests().len() == 2 && other.requests()[0]["model"] == "next");
    assert_eq!((state(), g.mailbox.to(ANN).len()), (before, 2));
}

#[test]
fn a_replayed_run_sends_and_writes_nothing_through_its_tools() {
    let g = Gateway::started();
    let orders = "CALL send_email {\"to\": [\"bob@example.org\"], \"subject\": \"Hi\", \"body\": \"Hi\"}\n\
                  CALL write_file {\"path\": \"note.txt\", \"content\": \"x\"}";
    g.ask(&Letter::new(OWNER, orders));
    g.settle();
    let written = || walkdir::WalkDir::new(&g.dir).into_iter().flatten().find(|file| file.file_name() == "note.txt");
    fs::remove_file(written().unwrap().path()).unwrap();

    assert_eq!(g.list(&["replay"])[0]["calls"].as_array().unwrap().len(), 2);
    g.settle();
    assert!(written().is_none() && g.mailbox.to(BOB).len() == 1);
}
