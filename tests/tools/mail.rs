//! `send_email`.

use mail_parser::MimeHeaders;

use super::*;

fn mail_to(to: &[&str], body: &str) -> String {
    order("send_email", json!({"to": to, "subject": "An offer", "body": body}))
}

#[test]
fn mail_to_the_sender_is_the_one_reply() {
    let g = Gateway::started();
    let letter =
        Letter::new(ANN, mail_to(&["Ann <ANN@example.org>"], "My findings")).header("Message-ID", "<q@example.org>");
    let reply = g.ask(&letter);
    g.settle();
    assert_eq!((reply.text().trim(), g.mailbox.to(ANN).len()), ("My findings", 1));
    assert_eq!(reply.header("In-Reply-To").unwrap(), "<q@example.org>");
    assert_eq!(reply.header("Subject").unwrap(), "Re: A question");
}

#[test]
fn a_model_with_nothing_to_add_has_still_replied() {
    let g = Gateway::started();
    g.model.script(|request| (!results_in(request).is_empty()).then(|| json!({"content": ""})));
    assert_has(&g.ask(&Letter::new(ANN, mail_to(&[ANN], "Done"))).text(), "Done");
}

#[test]
fn a_stranger_mails_nobody_else_and_attaches_nothing() {
    let g = Gateway::started();
    g.note("note");
    for to in [[BOB].as_slice(), &[EVE, BOB], &["eve@example.org, bob@example.org"]] {
        assert_has(&g.result_of(&Letter::new(EVE, mail_to(to, "Buy"))), "only to those who get your reply");
    }
    let copied = Letter::new(EVE, mail_to(&[BOB], "Buy")).header("Cc", BOB).forged();
    assert_has(&g.result_of(&copied), "only to those who get your reply");
    assert_has(
        &g.call(EVE, "send_email", json!({"to": EVE, "body": "x", "attachments": "note"})),
        "may not be attached",
    );
    assert!(g.mailbox.to(BOB).is_empty());
}

#[test]
fn the_answer_to_an_admin_s_mail_joins_the_thread_and_sees_only_that_mail() {
    let (g, private) = (Gateway::started(), word());
    let body = g.note("body");
    let calls = [("send_email", json!({"to": [BOB], "subject": "An offer\r\nBcc: eve@example.org", "body": body}))];
    g.calls(&Letter::new(OWNER, &private), &calls);
    let [mail] = g.mailbox.to(BOB).try_into().ok().unwrap();
    assert_eq!((&mail.recipients, mail.header("Bcc"), mail.sender.as_str()), (&vec![BOB.to_owned()], None, SUPPORT));
    let reply = g.ask(&Letter::new(BOB, "Tell me more").answering(&mail)).text();
    assert!(reply.contains(&body) && !reply.contains(&private), "{reply}");
    assert!(results_in(&g.last_request()).is_empty());
    assert_eq!(g.list(&["thread", "list"]).len(), 1);
}

#[test]
fn files_are_attached_to_the_reply_and_to_other_mail() {
    let g = Gateway::started();
    fs::write(g.own_file("prices.csv"), "a,é\n").unwrap();
    g.call(
        OWNER,
        "send_email",
        json!({"to": [OWNER, BOB], "subject": "Prices", "body": "Here", "attachments": ["prices.csv"]}),
    );
    for reader in [OWNER, BOB] {
        let [mail] = g.mailbox.to(reader).try_into().ok().unwrap();
        let message = mail.message();
        let file = message.attachment(0).unwrap();
        assert_eq!((file.attachment_name(), file.contents()), (Some("prices.csv"), "a,é\n".as_bytes()));
    }
}

#[test]
fn a_crash_after_the_call_sends_no_second_mail() {
    let g = Gateway::new().with("retry.first_delay", "1h").start();
    g.model.script(|request| (!results_in(request).is_empty()).then(|| json!({"content": ""})));
    g.send(&Letter::new(OWNER, mail_to(&[BOB], "Once")));
    let waiting = g.queued("inbound", "waiting");
    // A kill between the smarthost's 250 and our commit would rightly send it again.
    until("its mail to leave", || holds(g.json(&["status"])["queue"]["toSend"] == 0));
    g.model.script(|_| None);
    let g = g.kill().start();
    g.run(&["queue", "retry", &waiting]);
    g.settle();
    assert_has(&results_in(&g.last_request())[0], "Sent to bob");
    assert_eq!((g.mailbox.to(BOB).len(), g.last_thread().len()), (1, 3));
}

#[test]
fn the_recipient_cap_holds_for_a_call_and_for_a_run() {
    let g = Gateway::new().with("limits.reply_recipients", 2).start();
    assert_has(&g.result_of(&Letter::new(OWNER, mail_to(&[ANN, BOB, EVE], "Hi"))), "at most 2");
    assert_has(&g.result_of(&Letter::new(OWNER, mail_to(&[ANN, BOB], "Hi") + &mail_to(&[EVE], "Hi"))), "at most 2");
    assert_eq!([ANN, BOB, EVE].map(|to| g.mailbox.to(to).len()), [1, 1, 0]);
}

#[test]
fn an_address_that_bounced_is_left_out() {
    let g = Gateway::started();
    g.result_of(&Letter::new(OWNER, mail_to(&[BOB], "Hi")));
    g.send(&crate::machines::bounce(&g.mailbox.to(BOB)[0].header("Message-ID").unwrap(), BOB));
    assert_has(&g.result_of(&Letter::new(OWNER, mail_to(&[ANN, BOB], "Hi"))), "Nothing is sent to bob");
    assert_eq!([ANN, BOB].map(|to| g.mailbox.to(to).len()), [1, 1]);
}

#[test]
fn a_granted_sender_s_mail_waits_once_it_could_carry_history() {
    let g = with_tools(json!({"send_email": {"roles": "anyone", "approval": false}})).start();
    let first = g.ask(&Letter::new(ANN, mail_to(&[BOB], "Hi")));
    assert_has(&g.result_of(&Letter::new(ANN, mail_to(&[EVE], "Hi")).answering(&first)), WAITS);
    assert_has(&g.result_of(&Letter::new(ANN, mail_to(&[EVE], "Hi")).answering(&first).forged()), "unproven");
    assert_eq!([BOB, EVE].map(|to| g.mailbox.to(to).len()), [1, 0]);
}

#[test]
fn a_persona_whose_replies_are_held_gets_no_mail_past_that() {
    let g = Gateway::new();
    g.set_profile("approval", json!("all"));
    let g = g.start();
    assert_has(&g.result_of(&Letter::new(OWNER, mail_to(&[BOB], "Hi"))), WAITS);
    assert!(g.mailbox.to(BOB).is_empty());
    g.approve_the_draft();
    assert_has(&g.mailbox.wait_for(BOB, 1).text(), "Hi");
    g.result_of(&Letter::new(ANN, mail_to(&[ANN], "Hi")));
    assert_eq!((g.mailbox.to(ANN).len(), g.list(&["draft", "list"]).len()), (0, 1));
}
