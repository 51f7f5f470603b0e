//! Forms, groups and aliases that `senders.forwarders` lists.

use testkit::dkim;

use super::*;

fn declaring(g: Gateway) -> Gateway {
    g.with("senders.forwarders", vec![FORM, GROUP, SUPPORT])
}

/// As a group passes it on when it leaves From alone.
fn posted(author: &str, text: &str) -> Letter {
    let letter = Letter::new(author, text).header("To", GROUP).envelope_from("help+bounce42@shop.example.net");
    let letter = letter.header("Precedence", "list").header("List-ID", "<help.shop.example.net>");
    letter.header("Sender", GROUP).header("X-Original-Sender", author)
}

/// As it does for an author whose domain has a strict DMARC policy.
fn rewritten(author: &str, text: &str) -> Letter {
    posted(author, text).header("From", &format!("\"'Someone' via Help\" <{GROUP}>")).header("Reply-To", author)
}

fn pass_on(g: &Gateway, raw: String) -> Delivery {
    let before = g.mailbox.to(OWNER).len();
    assert_eq!(testkit::submit(g.port, "help+bounce42@shop.example.net", SUPPORT, raw), 250);
    g.mailbox.wait_for(OWNER, before + 1)
}

fn text_of(letter: &Letter) -> String {
    String::from_utf8(letter.raw()).unwrap()
}

#[test]
fn the_person_behind_a_form_or_group_is_the_speaker_and_is_answered_alone() {
    let g = declaring(Gateway::new()).start();
    g.dns.set_txt("_dmarc.strict.example", &["v=DMARC1; p=reject"]);
    for (person, letter) in [
        (ANN, through(FORM, ANN, "Hello").header("Auto-Submitted", "auto-generated")),
        (ANN, through(SUPPORT, ANN, "Hello")),
        (ANN, through(FORM, &format!("{ANN}, {EVE}"), "Hello").header("Cc", EVE)),
        (BOB, posted(BOB, "Hello").header("Reply-To", GROUP).header("Cc", EVE)),
        (BOB, posted(BOB, "Hello").envelope_from("help-bounces@shop.example.net")),
        (BOB, rewritten(BOB, "Hello")),
        (BOB, rewritten(BOB, "Hello").header("Reply-To", GROUP)),
        ("carl@strict.example", posted("carl@strict.example", "Hello")),
    ] {
        assert_eq!(g.ask_for(person, &letter).recipients, [person]);
        g.settle();
        let message = &g.last_thread()[0];
        assert_eq!(
            (&message["from"], &message["proven"], &message["kind"]),
            (&json!(person), &json!(false), &json!("person"))
        );
    }
    assert_eq!(g.mailbox.all().len(), 8);
}

#[test]
fn each_visitor_has_memories_a_budget_and_an_erasure_of_their_own() {
    let g = declaring(learning()).with("limits.stranger_tokens_per_day", 100).start();
    let (visitors, secret) = ((0..70).map(|n| format!("v{n}@example.org")), word());
    g.ask_for(ANN, &through(FORM, ANN, &format!("My allergy is {secret}")));
    g.await_learning();
    for visitor in visitors {
        assert!(!g.ask_for(&visitor, &through(FORM, &visitor, "My allergy?")).text().contains(&secret));
    }
    assert!(g.ask(&Letter::new(ANN, "My allergy?")).text().contains(&secret));
    g.await_learning();
    assert!(g.fail(&["identity", "show", FORM]).contains("no identity matches"));
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert_eq!(g.files_holding(&secret), [""; 0]);
}

#[test]
fn a_forwarder_proves_nobody_not_even_in_its_own_domain() {
    let boss = "boss@shop.example.net";
    let g = declaring(Gateway::new()).with("owner", boss).start();
    let (secret, read) = g.payroll();
    for letter in [through(FORM, boss, read), posted(boss, read), Letter::new(boss, read).envelope_from(FORM)] {
        assert!(!g.ask_for(boss, &letter).text().contains(&secret));
    }
    assert!(g.ask_for(boss, &through(FORM, boss, "/link")).text().contains("not proven"));
    assert!(g.ask(&Letter::new(boss, read)).text().contains(&secret));
}

#[test]
fn the_owner_whose_address_a_form_uses_is_still_the_owner() {
    let g = Gateway::new().with("senders.forwarders", vec![OWNER]).start();
    let (secret, read) = g.payroll();
    assert!(!g.ask_for(EVE, &through(OWNER, EVE, read)).text().contains(&secret));
    assert!(g.ask(&Letter::new(OWNER, read)).text().contains(&secret));
    assert!(g.run(&["doctor"]).contains("if it leaves out Reply-To"));
}

#[test]
fn machines_loops_forgeries_and_mail_for_nobody_get_no_reply() {
    let g = declaring(Gateway::new()).start();
    let ours = g.ask(&Letter::new(ANN, "Hello").header("Cc", GROUP));
    for letter in [
        posted(BOB, "Away").header("Auto-Submitted", "auto-replied"),
        rewritten(BOB, "Your invoice").header("Auto-Submitted", "auto-generated"),
        through(FORM, BOB, "Away").header("Subject", "Automatic reply: Hello"),
        posted("noreply@example.org", "An offer"),
        rewritten(SUPPORT, "Our own"),
        rewritten(BOB, "Our own").header("Message-ID", &ours.header("Message-ID").unwrap()),
        through(FORM, GROUP, "Each names the other"),
        Letter::new(FORM, "The address field was empty"),
        posted(BOB, "Not from the group").forged(),
        through(SUPPORT, BOB, "Not from the form").forged(),
    ] {
        assert_eq!(g.send(&letter), 250);
    }
    g.settle();
    assert_eq!((ours.recipients, g.mailbox.all().len(), g.model.requests().len()), (vec![ANN.to_owned()], 1, 1));
}

#[test]
fn a_form_cannot_be_used_to_mail_any_number_of_addresses() {
    let g = declaring(Gateway::new()).with("limits.replies_per_hour", 1).start();
    (0..13).for_each(|n| assert_eq!(g.send(&through(FORM, &format!("v{n}@example.org"), "An offer")), 250));
    g.settle();
    assert_eq!((g.json(&["status"])["queue"]["held"].as_u64(), g.notices("budget").len()), (Some(3), 1));
}

#[test]
fn a_signature_that_survives_the_group_proves_its_author_and_one_of_the_group_proves_the_group() {
    if !dkim::installed() {
        return;
    }
    let g = declaring(Gateway::new()).start();
    let (secret, read) = g.payroll();
    let signed = dkim::sign(&g.dns, &text_of(&posted(OWNER, read)), "example.org", "ed25519-sha256", false);
    assert!(pass_on(&g, signed.clone()).text().contains(&secret));
    assert!(!pass_on(&g, format!("{signed}A footer\r\n")).text().contains(&secret));

    let by_group = dkim::sign(&g.dns, &text_of(&posted(ANN, "Hello")), "shop.example.net", "ed25519-sha256", false);
    assert_eq!(testkit::submit_from(testkit::FORGER, g.port, "bounces@mailer.example", SUPPORT, by_group), 250);
    g.mailbox.wait_for(ANN, 1);
}

#[test]
fn a_trusted_sealer_proves_the_author_and_nobody_else() {
    if !dkim::installed() {
        return;
    }
    let g = declaring(Gateway::new()).with("senders.arc_sealers", vec!["Lists.Example"]).start();
    let (secret, read) = g.payroll();
    let sealed = |letter: &Letter, sealer, results| dkim::seal(&g.dns, &text_of(letter), sealer, results);
    let pass = "dmarc=pass header.from=example.org";
    for letter in [posted(OWNER, read), rewritten(OWNER, read)] {
        assert!(pass_on(&g, sealed(&letter, "lists.example", pass)).text().contains(&secret));
    }
    let old = (chrono::Utc::now() - chrono::TimeDelta::days(9)).to_rfc2822();
    for raw in [
        sealed(&posted(OWNER, read), "other.example", pass),
        sealed(&posted(OWNER, read), "lists.example", "dmarc=fail header.from=example.org"),
        sealed(&posted(OWNER, read), "lists.example", "dmarc=pass header.from=other.example"),
        sealed(&posted(OWNER, read).header("Date", &old), "lists.example", pass),
        sealed(&rewritten(EVE, read).header("Reply-To", OWNER), "lists.example", pass),
        sealed(&posted(OWNER, "Hello"), "lists.example", pass) + read,
    ] {
        assert!(!pass_on(&g, raw.clone()).text().contains(&secret), "{raw}");
    }
}

#[test]
fn a_group_is_recognised_behind_a_relay() {
    let g = declaring(Gateway::new());
    let relay = Relay::new(&g.mailbox, &g.dns).start();
    let g = g.with("outbound.smtp", Value::Null).with("relay.url", relay.url()).start();
    until("the alias", || holds(relay.json(&["keys"])[0]["aliases"] == json!(["support"])));
    assert_eq!([posted(ANN, "Hello"), rewritten(BOB, "Hello")].map(|letter| relay.send(&letter)), [250; 2]);
    assert_eq!([ANN, BOB].map(|person| g.mailbox.wait_for(person, 1).recipients.len()), [1; 2]);
}

#[test]
fn a_domain_is_no_forwarder() {
    let said = Gateway::new().with("senders.forwarders", vec!["shop.example.net"]).fail(&["status"]);
    assert!(said.contains("not a mail address") && said.contains("line"), "{said}");
}

#[test]
fn a_members_answer_in_the_group_gets_no_reply_and_makes_the_draft_stale() {
    let g = declaring(with_colleague());
    g.set_profile("approval", json!("all"));
    let (g, asked) = (g.start(), word());
    g.send(&posted(ANN, &asked).header("Message-ID", "<asked@a>"));
    let draft = until("the draft", || g.list(&["draft", "list"]).pop());
    g.send(&posted(COLLEAGUE, "Mine.").header("Cc", ANN).header("In-Reply-To", "<asked@a>"));
    g.settle();
    assert_eq!(
        (g.thread_with(&asked)["messages"][1]["state"].as_str(), g.model.requests().len()),
        (Some("set_aside"), 1)
    );
    assert!(g.fail(&["draft", "approve", draft["id"].as_str().unwrap()]).contains("stale"));
}

#[test]
fn the_writers_behind_an_unlisted_group_stay_apart_and_the_group_is_not_erased_by_mistake() {
    let (g, words) = (Gateway::started(), [word(), word()]);
    for (writer, said) in [ANN, BOB].into_iter().zip(&words) {
        g.send(&rewritten(writer, said).header("Reply-To", GROUP));
        g.settle();
        g.run(&["thread", "answer", g.thread_with(said)["id"].as_str().unwrap()]);
        assert_eq!(g.mailbox.wait_for(writer, 1).text().trim(), format!("Seen: {said}"));
    }
    assert!(g.fail(&["identity", "forget", GROUP]).contains("for other people"));
    let g = declaring(g.kill()).start();
    assert!(g.fail(&["identity", "forget", GROUP, "--yes"]).contains("senders.forwarders"));
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert_eq!(words.map(|said| g.files_holding(&said).is_empty()), [true, false]);
}
