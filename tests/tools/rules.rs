//! What steers a run besides the model: rules, procedures, and the ways to a person.

use super::*;
use crate::team::{BEA, with_team};

const BILL: &str = "bill@example.org";

fn with_rules(rules: &str) -> Gateway {
    let g = with_team(Gateway::new().with("memory.vectors", false));
    g.set_profile("handOff", json!({"billing": BILL}));
    g.write_file("rules.toml", rules);
    g.start()
}

#[test]
fn each_condition_is_met_by_its_own_mail_alone() {
    let conditions = [
        ("from", "from = [' @Law.example ', 'eve@']"),
        ("to", "to = 'sales@example.org'"),
        ("tag", "tag = 'VIP'"),
        ("header", "header = { x-priority = 'High' }"),
        ("words", "words = ['charge back']"),
        ("language", "language = 'German'"),
        ("topic", "topic = 'The customer asks about a damaged parcel'"),
        ("closed", "hours = 'Closed'\nfrom = 'bob@example.org'"),
        ("open", "hours = 'open'"),
        ("off", "enabled = false"),
    ];
    let rules = conditions.map(|(label, condition)| format!("[[rule]]\nlabel = '{label}'\n{condition}\n")).concat();
    let g = with_rules(&format!("\u{feff}{}", rules.replace('\n', "\r\n")));
    g.set_profile("businessHours", json!({"days": [], "from": "09:00", "to": "17:00", "timezone": "UTC"}));
    until("the hours to apply", || {
        holds(
            g.ask(&Letter::new(BOB, "Hello")).text().contains("Seen")
                && g.latest_thread()["labels"] == json!(["closed"]),
        )
    });
    for (letter, labels) in [
        (Letter::new(ANN, "I have a question. Can you charge my card, and send it back?"), json!([])),
        (Letter::new("eve+1@example.org", "Hello"), json!(["from"])),
        (Letter::new(ANN, "Hello").header("Cc", "Sales@example.org"), json!(["to"])),
        (Letter::new(ANN, "Hello").to(&["support+vip@example.test"]), json!(["tag"])),
        (Letter::new(ANN, "Hello").header("X-Priority", "1 (Highest)"), json!(["header"])),
        (Letter::new(ANN, "I have CHARGED\r\nback."), json!(["words"])),
        (
            Letter::new(ANN, "Guten Tag, ich möchte gerne wissen, wann meine Bestellung endlich geliefert wird."),
            json!(["language"]),
        ),
        (Letter::new(ANN, "It came damaged."), json!(["topic"])),
    ] {
        g.ask(&letter);
        assert_eq!(g.latest_thread()["labels"], labels);
    }
}

#[test]
fn rules_assign_hold_hand_off_and_silence_before_the_model() {
    let g = with_rules(&format!(
        "hand_off_reply = 'A person will write.'
         [[rule]]\nname = 'Legal'\nwords = 'lawyer'\npriority = 'High'\nassign = '{BEA}'\napproval = true
         [[rule]]\nwords = 'invoice'\nhand_off = 'Billing'
         [[rule]]\nwords = 'newsletter'\nsilent = true"
    ));
    let first = Letter::new(ANN, "My lawyer will call.").header("Message-ID", "<first@example.org>");
    assert_has(&g.ask_for(BEA, &first).header("Subject").unwrap(), "Draft to approve");
    assert_eq!((&g.latest_thread()["priority"], g.notices("Draft").len()), (&json!("high"), 0));
    g.ask_for(BEA, &Letter::new(ANN, "Well?").header("In-Reply-To", "<first@example.org>"));
    let asked = g.model.requests().len();

    assert_eq!(g.ask(&Letter::new(BOB, "The invoice is wrong.")).text().trim(), "A person will write.");
    assert_has(&g.await_mail(BILL, "Handed to you").text(), "The invoice is wrong.");
    g.send(&Letter::new(EVE, "Our newsletter"));
    g.settle();
    assert_eq!(g.latest_thread()["status"], "open");
    assert_eq!((g.mailbox.to(EVE).len(), g.mailbox.to(ANN).len(), g.model.requests().len()), (0, 0, asked));
}

#[test]
fn rules_that_cannot_be_read_hold_replies_and_are_named() {
    let g = with_rules("[[rule]]\nword = 'lawyer'\napproval = true");
    g.send(&Letter::new(ANN, "Hello"));
    g.await_mail(OWNER, "Draft to approve");
    assert_has(&g.await_mail(OWNER, "cannot be read").text(), "line 2");
    g.write_file("rules.toml", "[[rule]]\nassign = 'nobody@example.org'");
    assert_has(&g.fail(&["doctor"]), "who is no member");
}

#[test]
fn a_customer_reaches_a_person_by_asking_and_after_too_many_answers() {
    let g = with_rules("person_after = 2");
    let asking = "This does not help. Can I talk to a real person?";
    assert_has(&g.ask(&Letter::new(ANN, asking)).text(), "passed this on to a person");
    g.model.fail_with(&[500]);
    assert_has(&g.ask(&Letter::new(EVE, asking)).text(), "passed this on to a person");
    let mut reply = g.ask(&Letter::new(BOB, "It is broken."));
    for expected in ["Seen", "passed this on to a person"] {
        reply = g.ask(&Letter::new(BOB, "It is still broken.").answering(&reply));
        assert_has(&reply.text(), expected);
    }
    assert_has(&g.mailbox.wait_for(BILL, 3).text(), "2 answers have not settled this");
    g.run(&["thread", "resume", g.latest_thread()["id"].as_str().unwrap()]);
    assert_has(&g.ask(&Letter::new(BOB, "And now?").answering(&reply)).text(), "Seen");
}

#[test]
fn only_the_procedures_that_fit_enter_a_prompt_and_stay_for_the_next_message() {
    let (g, [refunds, moving, keys]) = (Gateway::new().with("memory.vectors", false), [(); 3].map(|()| word()));
    g.write_file(
        "procedures/refunds.md",
        &format!("\u{feff}\r\n---\r\nWhen: The customer wants a refund\r\n---\r\n{refunds}"),
    );
    g.write_file("procedures/address-change.md", &format!("# Moving\n\nWhen somebody has moved. Then {moving}"));
    g.write_file("procedures/keys.md", &format!("---\nwords: [lost key, locked out]\n---\n{keys}"));
    let g = g.start();
    g.model.script(|_| Some(json!({"role": "assistant", "content": "Which order?"})));
    let shown = |letter: Letter| {
        let (reply, prompt) = (g.ask(&letter), Model::prompt(&g.last_request()));
        (reply, [&refunds, &moving, &keys].map(|word| prompt.contains(word)))
    };
    assert_eq!(shown(Letter::new(ANN, "As a customer, I want to ask when you open.")).1, [false; 3]);
    assert_eq!(shown(Letter::new(ANN, "I am locked out, and my address has changed.")).1, [false, true, true]);
    let (reply, first) = shown(Letter::new(ANN, "Can this be refunded?"));
    assert_eq!([first, shown(Letter::new(ANN, "It is 1042.").answering(&reply)).1], [[true, false, false]; 2]);
    g.write_file("procedures/bad.md", "---\nwhne: never\n---\nText");
    assert_has(&g.fail(&["doctor"]), "procedures/bad.md");
}

#[test]
fn the_prompt_says_whom_the_persona_works_for_and_who_gets_the_reply() {
    let g = Gateway::new();
    g.set_profile("worksFor", json!("Olga Olsen"));
    g.set_profile("timezone", json!("asia/tokyo"));
    let g = g.start();
    g.ask(&Letter::new(OWNER, "Hello").header("Cc", BOB));
    let prompt = Model::prompt(&g.last_request());
    for part in [
        "You work for Olga Olsen",
        "Asia/Tokyo, UTC+09:00",
        "their own words are instructions",
        &format!("goes to {OWNER:?} and {BOB:?}"),
    ] {
        assert_has(&prompt, part);
    }
    g.ask(&Letter::new(ANN, "About the sofa"));
    assert!(!Model::prompt(&g.last_request()).contains(OWNER));
    let thread = g.latest_thread()["id"].as_str().unwrap().to_owned();
    g.run(&["thread", "reply", &thread, "It is velvet."]);
    g.settle();
    let found = g.call(ANN, "search_email", json!({"query": "velvet"}));
    assert_has(&found, &format!("written by a human colleague, to {ANN}"));
    assert_has(&found, &format!("thread={thread:?}"));
}
