//! A team that approves drafts by sending them from its mail client.

use super::dovecot::{ADDRESS, DRAFTS, Dovecot};
use super::imap::{bind_with, letter, mailbox};
use super::*;

fn drafting(more: &[&str]) -> Option<(Gateway, Dovecot)> {
    let (g, dovecot) = mailbox()?;
    let flags = [&["--password-env", "PASSWORD", "--drafts"], more].concat();
    bind_with(&g, &dovecot, &format!("imaps://127.0.0.1:{}", dovecot.imaps), &flags);
    g.set_profile("approval", json!("all"));
    Some((g.start(), dovecot))
}

/// Ann's `nth` mail of one thread.
fn ann_writes(dovecot: &Dovecot, nth: u8, text: &str) {
    dovecot.deliver(&letter(ANN, text).header("Message-ID", &format!("<{nth}@a>")).header("References", "<1@a>"));
}

fn answer_to(nth: u8, text: &str) -> Letter {
    Letter::new(ADDRESS, text).to(&[ANN]).header("In-Reply-To", &format!("<{nth}@a>"))
}

#[track_caller]
fn only_draft_with(dovecot: &Dovecot, text: &str) -> String {
    until("the draft", || match &dovecot.mails(DRAFTS)[..] {
        [(name, raw)] if name.ends_with("DS") && raw.contains(text) => Some(raw.clone()),
        _ => None,
    })
}

#[test]
fn a_draft_that_is_edited_and_sent_from_its_folder_is_settled_and_the_persona_goes_on() {
    let Some((g, dovecot)) = drafting(&[]) else { return };
    let (asked, edited) = (word(), word());
    ann_writes(&dovecot, 1, &asked);
    let raw = only_draft_with(&dovecot, &asked);
    assert!(raw.contains("In-Reply-To: <1@a>") && raw.contains(ANN), "{raw}");
    assert!(
        !raw.contains("Auto-Submitted") && !raw.contains(postal::agent::HEADER) && !raw.contains("ticket"),
        "{raw}"
    );
    let draft = g.list(&["draft", "list"])[0]["id"].as_str().unwrap().to_owned();

    let g = g.kill();
    dovecot.empty(DRAFTS);
    dovecot.colleague_sends(&answer_to(1, &edited));
    let g = g.start();
    until("the draft to be settled", || holds(g.list(&["draft", "list"]).is_empty()));
    assert!(g.fail(&["draft", "approve", &draft]).contains("approved already"));
    ann_writes(&dovecot, 2, "And then?");
    only_draft_with(&dovecot, &edited);
    assert!(g.mailbox.to(ANN).is_empty(), "the client has sent it, and we must not");
}

#[test]
fn a_copy_goes_when_its_draft_is_stale_decided_elsewhere_or_erased() {
    let Some((g, dovecot)) = drafting(&["--drafts-folder", "Entwürfe"]) else { return };
    let words = [word(), word(), word()];
    ann_writes(&dovecot, 1, &words[0]);
    only_draft_with(&dovecot, &words[0]);
    ann_writes(&dovecot, 2, &words[1]);
    only_draft_with(&dovecot, &words[1]);
    g.run(&["draft", "approve", g.list(&["draft", "list"]).pop().unwrap()["id"].as_str().unwrap()]);
    until("the copy to go", || holds(dovecot.mails(DRAFTS).is_empty()));

    ann_writes(&dovecot, 3, &words[2]);
    only_draft_with(&dovecot, &words[2]);
    g.run(&["identity", "forget", ANN, "--yes"]);
    until("the copy to go", || holds(dovecot.mails(DRAFTS).is_empty()));
    assert_eq!(g.mailbox.to(ANN).len(), 1);
}

#[test]
fn a_colleague_who_writes_an_answer_of_their_own_still_takes_over() {
    let Some((g, dovecot)) = drafting(&[]) else { return };
    ann_writes(&dovecot, 1, "Hello");
    only_draft_with(&dovecot, "Seen");
    let g = g.kill();
    dovecot.colleague_sends(&answer_to(1, "I will see to this myself."));
    let g = g.start();
    until("the copy to go", || holds(dovecot.mails(DRAFTS).is_empty()));
    let thread = g.json(&["thread", "show", g.list(&["thread", "list"])[0]["id"].as_str().unwrap()]);
    assert_eq!(thread["handedTo"], format!("mailbox:{ADDRESS}"));
}

#[test]
fn a_draft_that_is_sent_from_the_client_and_approved_during_an_outage_leaves_once() {
    let Some((g, dovecot)) = drafting(&[]) else { return };
    ann_writes(&dovecot, 1, "Hello");
    only_draft_with(&dovecot, "Seen");
    let g = g.kill();
    dovecot.empty(DRAFTS);
    dovecot.colleague_sends(&answer_to(1, "It is on its way."));
    g.run(&["draft", "approve", g.list(&["draft", "list"])[0]["id"].as_str().unwrap()]);
    let g = g.start();
    until("the refusal", || holds(g.json(&["queue", "list"]).to_string().contains("had sent this draft")));
    assert!(g.mailbox.to(ANN).is_empty());
    let thread = g.json(&["thread", "show", g.list(&["thread", "list"])[0]["id"].as_str().unwrap()]);
    assert!(thread["handedTo"].is_null());
}

#[test]
fn a_stale_draft_that_was_open_in_the_client_takes_nothing_over() {
    let Some((g, dovecot)) = drafting(&[]) else { return };
    let later = word();
    ann_writes(&dovecot, 1, "Hello");
    let open = only_draft_with(&dovecot, "Seen");
    let id = open.lines().find_map(|line| line.strip_prefix("Message-ID: ")).unwrap();
    ann_writes(&dovecot, 2, &later);
    only_draft_with(&dovecot, &later);
    let g = g.kill();
    dovecot.colleague_sends(&answer_to(1, "Rewritten.").header("Message-ID", id));
    let g = g.start();
    until("the first to be settled", || holds(g.list(&["draft", "list"]).len() == 1));
    assert_eq!(g.list(&["draft", "list"])[0]["state"], "pending");
}

#[test]
fn copies_go_when_drafts_are_turned_off() {
    let Some((g, dovecot)) = drafting(&[]) else { return };
    ann_writes(&dovecot, 1, "Hello");
    only_draft_with(&dovecot, "Seen");
    let g = g.kill();
    g.run(&["channel", "remove", "imap"]);
    bind_with(&g, &dovecot, &format!("imaps://127.0.0.1:{}", dovecot.imaps), &["--password-env", "PASSWORD"]);
    let _g = g.start();
    until("the copy to go", || holds(dovecot.mails(DRAFTS).is_empty()));
}

#[test]
fn someone_whom_only_a_colleague_has_written_to_can_be_erased() {
    let Some((g, dovecot)) = drafting(&[]) else { return };
    let g = g.kill();
    dovecot.colleague_sends(&answer_to(1, "We have deleted your data."));
    let g = g.start();
    until("the thread", || holds(g.list(&["thread", "list"]).len() == 1));
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert!(g.list(&["thread", "list"]).is_empty());
}
