//! Members, and where a thread stands with them.

use serde_json::{Value, json};
use testkit::Delivery;

use crate::support::*;

pub const BEA: &str = "bea@example.org";
pub const CARL: &str = "carl@example.org";
pub const VERA: &str = "vera@example.org";

/// Bea and Carl are agents, and Vera is a viewer.
pub fn with_team(g: Gateway) -> Gateway {
    for (name, address, role) in [("Bea Berg", BEA, "agent"), ("Carl", CARL, "agent"), ("Vera", VERA, "viewer")] {
        g.run(&["member", "add", name, "--email", address, "--role", role]);
    }
    g
}

pub fn approving() -> Gateway {
    let g = with_team(Gateway::new());
    g.set_profile("approval", json!("all"));
    g
}

impl Gateway {
    pub fn latest_thread(&self) -> Value {
        self.list(&["thread", "list"]).remove(0)
    }

    #[track_caller]
    fn await_desk_status(&self, status: &str) -> String {
        let found = || self.list(&["thread", "list", "--status", status]).pop();
        until(status, found)["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn mail_about(&self, to: &str, subject: &str) -> Delivery {
        until(subject, || {
            self.mailbox.to(to).into_iter().rfind(|mail| mail.header("Subject").unwrap().contains(subject))
        })
    }
}

#[test]
fn a_draft_goes_to_the_personas_members_and_names_who_settled_it() {
    let (g, edited) = (approving().start(), word());
    g.create("Sales", "sales");
    g.run(&["member", "add", "Dora", "--email", "Dora@example.org", "--persona", "sales"]);
    g.send(&Letter::new(ANN, "Hello"));
    let request = g.mail_about(BEA, "Draft to approve");
    let thread = g.await_desk_status("open");
    assert!(g.mailbox.to(VERA).is_empty() && g.mailbox.to("dora@example.org").is_empty());

    assert!(g.ask(&Letter::new(VERA, "approve").answering(&request)).text().contains("viewer"));
    assert!(
        g.ask(&Letter::new("dora@example.org", "approve").answering(&request)).text().contains("beyond the personas")
    );
    g.send(&Letter::new(CARL, "approve").answering(&request).forged());
    assert!(g.mail_about(CARL, "not acted on").text().contains("SPF"));
    g.run(&["member", "remove", "carl"]);
    g.send(&Letter::new(CARL, "approve").answering(&request));
    g.settle();
    assert!(g.mailbox.to(ANN).is_empty());

    let body = format!(
        "--x\r\n\r\nedit\r\n{edited}\r\n--x\r\nContent-Type: application/pdf; name=terms.pdf\r\n\r\n%PDF-\r\n--x--"
    );
    let reply = g.ask_for(
        ANN,
        &Letter::new(BEA, body).header("Content-Type", "multipart/mixed; boundary=x").answering(&request),
    );
    assert!(reply.text().contains(&edited) && reply.message().attachment_count() == 1);
    g.settle();
    assert_eq!(g.list(&["draft", "list", "--all"])[0]["settledBy"], BEA);
    assert_eq!(g.list(&["thread", "list"]).len(), 1, "an answer to a ticket is no thread");
    let shown = g.json(&["thread", "show", &thread]);
    assert_eq!([&shown["status"], &shown["actions"][0]["actor"]], ["waiting", BEA]);
}

#[test]
fn an_assignee_gets_the_waiting_draft_and_later_ones_alone() {
    let g = approving().start();
    g.send(&Letter::new(ANN, "Hello").header("Message-ID", "<first@example.org>"));
    let thread = g.await_desk_status("open");
    assert!(g.fail(&["thread", "assign", &thread, VERA]).contains("cannot work"));
    (0..2).for_each(|_| drop(g.run(&["thread", "assign", &thread, "BEA@example.org"])));
    g.send(&Letter::new(ANN, "And?").header("In-Reply-To", "<first@example.org>"));
    g.mailbox.wait_for(BEA, 3);
    g.settle();
    assert_eq!([BEA, CARL, OWNER].map(|member| g.mailbox.to(member).len()), [3, 1, 1]);
    g.run(&["member", "remove", BEA]);
    assert_eq!(g.list(&["thread", "list", "--assignee", "nobody"]).len(), 1);
}

#[test]
fn an_escalation_is_open_until_somebody_answers_and_new_mail_reopens_it() {
    let g = with_team(Gateway::new()).start();
    let reply = g.ask(&Letter::new(ANN, "CALL hand_off {}"));
    let thread = g.await_desk_status("open");
    g.ask_for(ANN, &Letter::new(CARL, "I will see to it.").answering(&g.mail_about(CARL, "Handed to you")));
    assert_eq!(g.await_desk_status("waiting"), thread);
    g.run(&["thread", "resolve", &thread]);
    g.send(&Letter::new(ANN, "I am away").answering(&reply).header("Auto-Submitted", "auto-replied"));
    g.settle();
    assert_eq!(g.await_desk_status("resolved"), thread);
    g.send(&Letter::new(ANN, "One more thing").answering(&reply));
    assert_eq!(g.await_desk_status("open"), thread);
    let actions: Vec<_> =
        g.list(&["audit"]).iter().map(|it| format!("{} {}", it["actor"], it["action"]).replace('"', "")).collect();
    assert_eq!(actions[..2], [format!("{OWNER} set it to resolved"), format!("{CARL} replied by mail")]);
}

#[test]
fn no_prompt_or_mail_holds_a_note_and_erasure_takes_it() {
    let (g, secret, told) = (with_team(crate::memory::remembering()).start(), word(), word());
    let reply = g.ask(&Letter::new(ANN, &told));
    let thread = g.await_desk_status("waiting");
    g.run(&["thread", "note", &thread, &format!("@Bea, look: {secret}")]);
    assert!(g.mail_about(BEA, "mentioned you").text().contains(&thread));
    g.ask(&Letter::new(ANN, "And?").answering(&reply));
    g.ask(&Letter::new(OWNER, "CALL search_email {}"));
    assert!(
        !g.ask(&Letter::new(BEA, "CALL search_email {}")).text().contains(&told),
        "a member is told no more by mail"
    );
    g.synthesised();
    assert!(
        g.model.prompt_with(&secret).is_none() && g.mailbox.all().iter().all(|mail| !mail.text().contains(&secret))
    );
    assert!(g.run(&["thread", "show", &thread]).contains(&secret));
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert_eq!(g.files_holding(&secret), [""; 0]);
}

#[test]
fn time_resolves_wakes_and_reminds() {
    let hook = json!(["sh", "-c", "cat >> updates; echo >> updates"]);
    let g = with_team(Gateway::new()).with("desk.resolve_after", "1s").with("desk.remind_after", "1s");
    let g = g.with("hooks.log.events", json!(["thread.updated"])).with("hooks.log.command", hook).start();
    g.ask(&Letter::new(ANN, "Hello"));
    let thread = g.await_desk_status("resolved");
    g.run(&["thread", "assign", &thread, BEA]);
    g.run(&["thread", "label", &thread, "VIP,refund"]);
    g.run(&["thread", "snooze", &thread, "2s"]);
    g.mail_about(OWNER, "still needs a person");
    assert!(g.mail_about(BEA, "still needs a person").text().contains(&thread) && g.mailbox.to(CARL).is_empty());
    assert_eq!(
        g.list(&["thread", "list", "--label", "vip", "--status", "open"])[0]["labels"],
        json!(["refund", "vip"])
    );
    until("the hook", || holds(std::fs::read_to_string(g.dir.join("updates")).ok()?.contains(r#""status":"open""#)));
}

#[test]
fn a_draft_outlives_its_assignee_and_a_condition_and_a_failed_reply_leave_the_thread_open() {
    let g = approving().start();
    g.ask_for(BEA, &Letter::new(ANN, "A refund, please."));
    let thread = g.await_desk_status("open");
    g.run(&["thread", "assign", &thread, CARL]);
    g.settle();
    g.run(&["member", "remove", CARL]);
    let request = g.mailbox.wait_for(BEA, 2);
    let answer = |text: &str| Letter::new(BEA, text).answering(&request);
    assert!(g.ask(&answer("ok\r\nBut only half.")).text().contains("Nothing was done"));

    g.mailbox.refuse(ANN, 550);
    g.send(&answer("ok\r\n\r\nBea"));
    g.mail_about(OWNER, "could not be delivered");
    assert_eq!(g.latest_thread()["status"], "open");
}
