//! A run reads only what everyone who gets its reply was party to.

mod types;

use serde_json::json;

use crate::support::*;

fn follow_up(from: &str) -> Letter {
    Letter::new(from, "And?").header("In-Reply-To", "<root@example.org>")
}

fn ann_tells(g: &Gateway) -> String {
    let secret = word();
    g.ask(&Letter::new(ANN, &secret).header("Message-ID", "<root@example.org>"));
    secret
}

#[test]
fn a_borrowed_message_id_opens_nothing() {
    let g = Gateway::started();
    let secret = ann_tells(&g);
    assert!(!g.ask(&follow_up(EVE)).text().contains(&secret));
    assert!(!g.ask_for(EVE, &follow_up(ANN).header("Reply-To", EVE).forged()).text().contains(&secret));
    assert!(g.ask(&follow_up(ANN)).text().contains(&secret));
}

#[test]
fn someone_copied_in_later_is_told_nothing_from_before() {
    let (g, shared) = (Gateway::started(), word());
    let secret = ann_tells(&g);
    let reply = g.ask(&follow_up(ANN).header("Subject", &shared).header("Cc", BOB));
    assert!(reply.recipients.contains(&BOB.into()) && !reply.text().contains(&secret));
    let to_bob = g.ask(&follow_up(BOB)).text();
    assert!(to_bob.contains(&shared) && !to_bob.contains(&secret));
}

#[test]
fn a_proven_admin_reads_all_but_never_widens_an_audience() {
    let g = Gateway::started();
    let secret = ann_tells(&g);
    let sees = |letter: Letter| {
        g.ask_stalled(&letter);
        g.settle();
        Model::prompt(g.model.requests().last().unwrap()).contains(&secret)
    };
    assert!(!sees(follow_up(OWNER).forged()));
    assert!(!sees(follow_up(OWNER).header("Cc", BOB)));
    assert!(sees(follow_up(OWNER)));
    assert!(sees(follow_up(ANN).header("Cc", OWNER)));
}

#[test]
fn two_answers_to_one_announcement_stay_apart() {
    let (g, news, anns, bobs) = (Gateway::started(), word(), word(), word());
    let announcement = g.ask_for(ANN, &Letter::new(EVE, &news).header("Cc", &format!("{ANN}, {BOB}")));
    g.ask(&Letter::new(ANN, &anns).answering(&announcement));
    let to_bob = g.ask(&Letter::new(BOB, &bobs).answering(&announcement)).text();
    assert!(to_bob.contains(&news) && to_bob.contains(&bobs) && !to_bob.contains(&anns));
}

#[test]
fn a_subject_alone_makes_no_thread() {
    let g = Gateway::started();
    let secret = ann_tells(&g);
    assert!(!g.ask(&Letter::new(ANN, "And?").header("Subject", "Re: A question")).text().contains(&secret));
}

#[test]
fn a_quote_is_cut_only_when_the_thread_is_shown() {
    let (g, quoted) = (Gateway::started(), word());
    let said = format!("My parcel {quoted} has not come.");
    g.ask(&Letter::new(ANN, &said).header("Message-ID", "<root@example.org>"));
    let body = format!("Thanks.\r\n\r\nOn Fri, 1 May 2026 at 10:00, Ann <{ANN}> wrote:\r\n> {said}");
    let asked = |from: &str, parent: &str| {
        g.ask(&Letter::new(from, &body).header("In-Reply-To", parent));
        g.model.requests().pop().unwrap()["messages"].as_array().unwrap().last().unwrap().to_string()
    };
    assert!(!asked(ANN, "<root@example.org>").contains(&quoted));
    assert!(asked(BOB, "<root@example.org>").contains(&quoted), "withheld");
    assert!(asked(EVE, "<unknown@example.org>").contains(&quoted), "missing");
}

#[test]
fn a_household_persona_may_share() {
    let g = Gateway::new();
    g.set_profile("memorySharing", json!("shared"));
    let g = g.start();
    let secret = ann_tells(&g);
    assert!(g.ask(&follow_up(BOB)).text().contains(&secret));
}
