//! Spam is set aside before any model call, and the operator has the last word.

use super::*;

#[test]
fn flagged_mail_gets_no_run_until_it_is_cleared_and_then_its_sender_passes() {
    let (g, asked) = (Gateway::started(), word());
    assert_eq!(g.send(&flagged(ANN, &asked)), 250);
    let thread = g.await_shelf("spam", 1).remove(0);
    g.settle();
    assert!(g.model.requests().is_empty() && g.mailbox.all().is_empty());
    g.await_shelf("conversations", 0);

    g.run(&["thread", "not-spam", &thread]);
    assert!(g.mailbox.wait_for(ANN, 1).text().contains(&asked));
    g.run(&["thread", "not-spam", &thread]);
    g.ask(&flagged(ANN, "Again"));
    g.await_shelf("spam", 0);
    assert_eq!(g.send(&flagged(ANN, "Buy").forged()), 250);
    g.await_shelf("spam", 1);
    g.settle();
    assert_eq!(g.mailbox.to(ANN).len(), 2);
}

#[test]
fn a_score_alone_does_not_stop_someone_who_has_been_answered_but_a_ruling_does() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "Hello"));
    g.ask(&flagged(ANN, "Hello again"));
    g.settle();
    g.run(&["thread", "spam", &g.await_shelf("conversations", 2)[0]]);
    assert_eq!(g.send(&Letter::new(ANN, "Buy")), 250);
    g.await_shelf("spam", 2);
    g.settle();
    assert_eq!(g.mailbox.to(ANN).len(), 2);

    g.run(&["identity", "forget", ANN, "--yes"]);
    assert_eq!(g.files_holding(ANN), Vec::<String>::new());
}

#[test]
fn marking_a_forgery_does_not_silence_the_real_person() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "Buy").forged());
    g.settle();
    g.run(&["thread", "spam", &g.await_shelf("conversations", 1)[0]]);
    g.ask(&Letter::new(ANN, "Hello"));
}

#[test]
fn a_block_list_sets_mail_aside_and_one_that_refuses_the_query_does_not() {
    let g = Gateway::new().with("spam.blocklists", json!(["bl.test"]));
    let forger: Vec<_> = testkit::FORGER.rsplit('.').collect();
    let names = [forger.join("."), "2.0.0.127".into()].map(|name| format!("{name}.bl.test"));
    names.iter().for_each(|name| g.dns.set_addresses(name, &["127.255.255.254"]));
    let g = g.start();
    g.ask(&Letter::new(ANN, "Hello").forged());
    assert!(g.troubles().contains("refuses our queries"));

    let g = g.kill();
    names.iter().for_each(|name| g.dns.set_addresses(name, &["127.0.0.2"]));
    let g = g.start();
    assert_eq!(g.send(&Letter::new(EVE, "Buy").forged()), 250);
    g.await_shelf("spam", 1);
    assert_eq!(g.troubles(), "[]");
}

#[test]
fn spam_is_deleted_after_thirty_days_and_other_mail_is_not() {
    let (g, old, new) = (Gateway::started(), word(), word());
    g.ask(&Letter::new(ANN, "Hello"));
    assert_eq!((g.send(&flagged(EVE, &old)), g.send(&flagged(BOB, &new))), (250, 250));
    g.await_shelf("spam", 2);
    g.settle();
    let g = g.kill();
    let age = "UPDATE spam SET since = since - 86400000 * iif(message = (SELECT min(message) FROM spam), 31, 29)";
    rusqlite::Connection::open(g.dir.join("memory/hub.db")).unwrap().execute(age, []).unwrap();
    let g = g.start();
    let left = g.await_shelf("spam", 1).remove(0);
    assert!(g.run(&["thread", "show", &left]).contains(&new));
    g.await_shelf("conversations", 1);
}

#[test]
fn clearing_a_thread_clears_its_proven_writer_and_not_a_forger_who_has_joined_it() {
    let g = Gateway::started();
    assert_eq!(g.send(&flagged(ANN, "Hello").header("Message-ID", "<first@a>")), 250);
    let thread = g.await_shelf("spam", 1).remove(0);
    assert_eq!(g.send(&flagged(ANN, "Buy").header("In-Reply-To", "<first@a>").forged()), 250);
    g.settle();
    let ruling = g.json(&["thread", "not-spam", &thread]);
    assert_eq!((&ruling["proven"], &ruling["queued"]), (&json!(true), &json!([thread])));
}

#[test]
fn marking_a_sender_during_their_run_sets_their_waiting_mail_aside() {
    let g = Gateway::started();
    g.model.stall(true);
    g.ask_stalled(&Letter::new(EVE, "Buy").header("Message-ID", "<first@a>"));
    assert_eq!(g.send(&Letter::new(EVE, "Buy more").header("In-Reply-To", "<first@a>")), 250);
    assert!(g.run(&["thread", "spam", &g.await_shelf("conversations", 1)[0]]).contains("being answered already"));
    g.model.stall(false);
    g.settle();
    assert_eq!(g.mailbox.to(EVE).len(), 1);
}

#[test]
fn a_burst_that_is_cleared_gets_one_reply() {
    let g = Gateway::new();
    g.set_profile("answerTogether", json!(true));
    let (g, words) = (g.start(), [word(), word(), word()]);
    for word in &words {
        assert_eq!(g.send(&flagged(ANN, word).header("References", "<first@a>")), 250);
    }
    let thread = g.await_shelf("spam", 1).remove(0);
    g.settle();
    let g = g.kill();
    g.run(&["thread", "not-spam", &thread]);
    let g = g.start();
    g.settle();
    let replies = g.mailbox.to(ANN);
    assert!(replies.len() == 1 && words.iter().all(|word| replies[0].text().contains(word)));
}
