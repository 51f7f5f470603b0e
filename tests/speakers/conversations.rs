//! A conversation is a thread among one set of people, and nobody outside it can hold it up.

use super::*;

const NEWS: &str = "<news@shop.example.net>";
const ROOT: &str = "<root@example.org>";

fn citing(id: &str, from: &str, text: &str) -> Letter {
    Letter::new(from, text).header("In-Reply-To", id).header("References", id)
}

fn opening(text: &str) -> Letter {
    Letter::new(ANN, text).header("Message-ID", ROOT)
}

#[test]
fn a_hundred_answers_to_an_announcement_are_a_hundred_conversations() {
    let g = with_colleague().start();
    g.ask(&citing(NEWS, EVE, HAND_OFF).header("Cc", "c0@example.org"));
    let customers: Vec<_> = (0..100).map(|n| format!("c{n}@example.org")).collect();
    for customer in &customers {
        assert!(g.ask(&citing(NEWS, customer, "Too dear")).text().starts_with("Seen"));
    }
    g.ask(&citing(NEWS, &customers[7], "And another thing"));
    g.settle();
    assert_eq!(g.thread_ids().len(), 101);
}

#[test]
fn those_who_answer_our_own_announcement_get_a_thread_each_and_its_sender_hears_of_them() {
    let (g, news, anns) = (with_colleague().start(), word(), word());
    let order = json!({"to": [ANN, BOB], "subject": "New prices", "body": news});
    let done = g.ask(&Letter::new(OWNER, format!("CALL send_email {order}")));
    let announcement = g.mailbox.wait_for(ANN, 1);
    assert!(g.ask(&Letter::new(ANN, format!("{anns}\r\n{HAND_OFF}")).answering(&announcement)).text().contains(&news));
    let to_bob = g.ask(&Letter::new(BOB, "And me?").answering(&announcement)).text();
    assert!(to_bob.contains(&news) && !to_bob.contains(&anns));
    assert!(g.ask(&Letter::new(OWNER, "Any answers?").answering(&done)).text().contains(&anns));
    g.settle();
    assert_eq!(g.thread_ids().len(), 3);
}

#[test]
fn colleagues_on_cc_and_a_second_address_stay_in_the_thread_and_under_its_hand_off() {
    let g = with_colleague().start();
    g.run(&["identity", "add", "Ann", "--channel", ANN, "--channel", "ann@example.net"]);
    let reply = g.ask(&opening(HAND_OFF).header("Cc", BOB));
    g.settle();
    for letter in [
        Letter::new(BOB, "Alone").answering(&reply),
        citing(ROOT, BOB, "To all").header("Cc", ANN),
        citing(ROOT, "ann@example.net", "From home"),
        citing(ROOT, ANN, "Without proof").forged(),
        citing(ROOT, ANN, "Answer me at work").header("Reply-To", "work@example.net"),
    ] {
        g.ask_for(COLLEAGUE, &letter);
    }
    g.settle();
    assert_eq!((g.thread_ids().len(), g.mailbox.to(ANN).len(), g.mailbox.to(BOB).len()), (1, 1, 1));
}

#[test]
fn an_outsider_who_cites_a_thread_silences_nobody() {
    let g = with_colleague().with("limits.thread_replies_per_day", 6).start();
    let reply = g.ask(&opening("Hello"));
    let mischief: [&dyn Fn(&str) -> Letter; 4] = [
        &|text| citing(ROOT, EVE, text),
        &|text| Letter::new(EVE, text).answering(&reply).header("Cc", ANN).header("Message-ID", ROOT),
        &|text| citing(ROOT, ANN, text).forged(),
        &|text| citing(ROOT, EVE, text).header("Reply-To", ANN),
    ];
    for letter in mischief {
        (0..7).for_each(|_| assert_eq!(g.send(&letter(&word())), 250));
        g.send(&letter(HAND_OFF));
        g.settle();
        let asked = word();
        assert!(g.ask(&citing(ROOT, ANN, &asked)).text().contains(&asked));
    }
}

#[test]
fn a_forger_who_asks_for_a_person_or_is_out_of_tokens_holds_up_no_proven_mail() {
    let g = with_colleague().with("limits.stranger_tokens_per_day", 1).start();
    g.run(&["identity", "add", "Ann", "--role", "customer", "--channel", ANN]);
    g.ask(&opening("Hello"));
    g.ask(&citing(ROOT, ANN, HAND_OFF).forged());
    g.ask(&citing(ROOT, ANN, "Still there?"));
    g.settle();
    let thread = g.thread_ids().remove(0);
    assert!(g.run(&["thread", "show", &thread]).contains("One conversation here"));
    g.run(&["thread", "resume", &thread]);
    g.send(&citing(ROOT, ANN, "Past the budget").forged());
    g.queued("inbound", "waiting");
    g.ask(&citing(ROOT, ANN, "And now?"));
}

#[test]
fn a_visitor_who_was_handed_off_stays_with_the_colleague_when_they_write_directly() {
    let g = with_colleague().with("senders.forwarders", vec![FORM]).start();
    let reply = g.ask_for(ANN, &through(FORM, ANN, HAND_OFF));
    g.settle();
    g.ask_for(COLLEAGUE, &Letter::new(ANN, "Any news?").answering(&reply));
    g.settle();
    assert_eq!((g.thread_ids().len(), g.mailbox.to(ANN).len()), (1, 1));
}

#[test]
fn a_spent_budget_for_copies_costs_the_copies_and_not_the_answer() {
    let g = Gateway::new().with("limits.replies_per_hour", 2).start();
    for outsider in [EVE, "mallory@example.org"] {
        g.ask(&Letter::new(outsider, "Hello").header("Cc", BOB));
    }
    assert_eq!(g.ask(&Letter::new(ANN, "Hello").header("Cc", BOB)).recipients, [ANN]);
}

#[test]
fn a_bare_mail_is_a_redelivery_at_once_and_a_new_mail_a_day_later() {
    if !testkit::installed("sh", &["-c", "ls /usr/lib/*/faketime/libfaketimeMT.so.1"]) {
        return;
    }
    let (g, letter) =
        (Gateway::started(), Letter::new(ANN, "The backup is done.").without("Message-ID").without("Date"));
    g.ask(&letter);
    assert_eq!(g.send(&letter), 250);
    g.settle();
    assert_eq!(g.mailbox.to(ANN).len(), 1);

    let mut g = g.kill();
    let library = glob::glob("/usr/lib/*/faketime/libfaketimeMT.so.1").unwrap().next().unwrap().unwrap();
    g.variables.extend([("LD_PRELOAD", library), ("FAKETIME", "+1d".into()), ("DONT_FAKE_MONOTONIC", "1".into())]);
    g.start().ask(&letter);
}
