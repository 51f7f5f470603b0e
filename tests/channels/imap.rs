use super::dovecot::{ACCESS_TOKEN, ADDRESS, Dovecot, PASSWORD};
use super::*;
use crate::support::http::Served;

pub fn mailbox() -> Option<(Gateway, Dovecot)> {
    let mut g = Gateway::new();
    let dovecot = Dovecot::start(&g.mailbox)?;
    g.variables.insert("SSL_CERT_FILE", dovecot.certificate());
    g.set_secret("PASSWORD", PASSWORD);
    Some((g, dovecot))
}

pub fn bind_with(g: &Gateway, dovecot: &Dovecot, imap: &str, more: &[&str]) -> Value {
    let smtp = format!("smtp://127.0.0.1:{}?tls=required", dovecot.submission);
    g.json(&[&["channel", "add", "imap", "--address", ADDRESS, "--imap", imap, "--smtp", &smtp], more].concat())
}

fn bind(g: &Gateway, dovecot: &Dovecot) {
    let more = ["--password-env", "PASSWORD", "--authserv-id", "mx.provider.test"];
    assert_eq!(bind_with(g, dovecot, &format!("imaps://127.0.0.1:{}", dovecot.imaps), &more)["account"], ADDRESS);
}

pub fn letter(from: &str, text: &str) -> Letter {
    Letter::new(from, text).to(&[ADDRESS])
}

fn vouched(letter: Letter, by: &str) -> Letter {
    letter.header("Authentication-Results", &format!("{by}; spf=pass smtp.mailfrom=example.org"))
}

#[test]
fn new_mail_is_answered_from_the_mailbox_with_a_copy_in_sent_and_the_backlog_is_not() {
    let Some((g, dovecot)) = mailbox() else { return };
    dovecot.deliver(&letter(EVE, "From before the binding"));
    bind(&g, &dovecot);
    dovecot.deliver(&letter(BOB, "Before the start"));
    let (g, asked) = (g.start(), word());
    g.mailbox.wait_for(BOB, 1);
    dovecot.deliver_long_ago(&letter(EVE, "Moved back from the archive"));
    dovecot.deliver(&vouched(letter(ANN, &asked).header("Cc", "carl@example.org"), "mx.provider.test"));
    let reply = g.mailbox.wait_for(ANN, 1);
    assert!(reply.header("From").unwrap().contains(ADDRESS));
    assert_eq!(reply.header("Cc").unwrap().trim_matches(['<', '>']), "carl@example.org");
    until("both copies", || holds(dovecot.mails(".Gesendet").len() == 2));

    dovecot.deliver(&vouched(letter(ANN, "And?").answering(&reply), "forger.test"));
    assert!(g.mailbox.wait_for(ANN, 2).text().contains(&asked), "our own copy must not count as a colleague's");
    g.settle();
    assert_eq!(g.last_thread().iter().step_by(2).map(|it| it["proven"].clone()).collect::<Vec<_>>(), [true, false]);
    assert!(g.mailbox.to(EVE).is_empty());
    assert!(dovecot.mails("").iter().all(|(name, _)| !name.ends_with('S')), "mail was marked as read");
}

#[test]
fn a_colleague_s_reply_enters_history_and_silences_the_persona() {
    let Some((g, dovecot)) = mailbox() else { return };
    bind(&g, &dovecot);
    let (told, question) = (word(), letter(ANN, "A hard one").header("Message-ID", "<hard@example.org>"));
    dovecot.deliver(&question);
    let in_thread = |letter: Letter| letter.header("In-Reply-To", "<hard@example.org>");
    dovecot.colleague_sends(&in_thread(Letter::new(&format!("Carl <{ADDRESS}>"), &told).to(&[ANN])));
    let g = g.start();
    g.await_connected();
    dovecot.deliver(&in_thread(letter(ANN, "Thank you")));
    until("all three", || holds(g.list(&["thread", "list"]).first().is_some_and(|thread| thread["messageCount"] == 3)));
    g.settle();
    assert_eq!(
        g.last_thread().iter().map(|it| it["direction"].clone()).collect::<Vec<_>>(),
        ["inbound", "outbound", "inbound"]
    );
    assert!(g.mailbox.all().is_empty() && g.model.requests().is_empty());

    g.run(&["thread", "resume", g.list(&["thread", "list"])[0]["id"].as_str().unwrap()]);
    dovecot.deliver(&in_thread(letter(ANN, "One more thing")));
    assert!(g.mailbox.wait_for(ANN, 1).text().contains(&told));
}

#[test]
fn a_colleague_s_answer_to_one_reader_of_an_announcement_silences_nobody_else() {
    let Some((g, dovecot)) = mailbox() else { return };
    bind(&g, &dovecot);
    let citing = |letter: Letter| letter.header("References", "<news@example.org>");
    dovecot.deliver(&citing(letter(ANN, "Too dear")));
    dovecot.deliver(&citing(letter(BOB, "Too cheap")));
    dovecot.colleague_sends(&citing(Letter::new(ADDRESS, "Sorry, Ann").to(&[ANN])));
    let g = g.start();
    g.mailbox.wait_for(BOB, 1);
    g.await_connected();
    dovecot.deliver(&citing(letter(BOB, "And another thing")));
    g.mailbox.wait_for(BOB, 2);
    assert!(g.mailbox.to(ANN).is_empty());
}

#[test]
fn a_reply_waits_while_a_typing_error_hides_its_mailbox() {
    let Some((g, dovecot)) = mailbox() else { return };
    bind(&g, &dovecot);
    g.mailbox.refuse(ANN, 451);
    dovecot.deliver(&letter(ANN, "Hello"));
    let mut g = g.with("outbound.smtp", Value::Null).start();
    g.await_failed_attempt();
    let good = fs::read_to_string(g.file("persona.json")).unwrap();
    for typed in [good.replacen(':', "", 1), good.replace("\"channels\"", "\"chanels\"")] {
        g = g.kill();
        g.mailbox.refuse(ANN, 250);
        fs::write(g.file("persona.json"), typed).unwrap();
        let tries =
            |g: &Gateway| g.list(&["queue", "list"]).into_iter().find(|it| it["contact"] == format!("email:{ANN}"));
        g.run(&["queue", "retry", "--all"]);
        g = g.start();
        let entry = until("two attempts", || tries(&g).filter(|entry| entry["attempts"].as_u64() > Some(1)));
        assert!(entry["detail"].as_str().unwrap().contains("no mailbox"), "{entry}");
    }
    fs::write(g.file("persona.json"), good).unwrap();
    assert!(g.mailbox.wait_for(ANN, 1).header("From").unwrap().contains(ADDRESS));
}

#[test]
fn a_restart_a_dropped_connection_and_new_uids_lose_and_repeat_nothing() {
    let Some((g, mut dovecot)) = mailbox() else { return };
    dovecot.deliver_long_ago(&letter(EVE, "Backlog"));
    bind(&g, &dovecot);
    g.model.stall(true);
    dovecot.deliver(&letter(ANN, "In mid-message"));
    let g = g.start();
    until("the model to be asked", || g.model.prompt_with("In mid-message"));
    let g = g.kill();
    g.model.stall(false);
    let g = g.start();
    g.mailbox.wait_for(ANN, 1);
    g.settle();

    dovecot.stop();
    g.await_status("not connected");
    dovecot.renumber();
    dovecot.deliver(&letter(BOB, "While the server is away"));
    g.ask(&Letter::new("carl@example.org", "Other mail still flows"));
    dovecot.resume();
    g.mailbox.wait_for(BOB, 1);
    g.await_connected();
    g.settle();
    assert_eq!([ANN, BOB, EVE].map(|to| g.mailbox.to(to).len()), [1, 1, 0]);
}

#[test]
fn a_changed_password_and_a_throttled_submission_are_named_and_waited_out() {
    let Some((g, mut dovecot)) = mailbox() else { return };
    bind(&g, &dovecot);
    dovecot.stop();
    dovecot.set_password("another");
    dovecot.resume();
    dovecot.deliver(&letter(ANN, "Meanwhile"));
    g.mailbox.refuse(ANN, 451);
    let g = g.start();
    g.await_status("the login is refused");
    g.set_secret("PASSWORD", "another");
    g.await_status("451");
    g.mailbox.refuse(ANN, 250);
    g.mailbox.wait_for(ANN, 1);
    assert!(!g.log().contains("horse"));
}

#[test]
fn xoauth2_logs_in_with_a_refreshed_token_after_starttls() {
    let Some((g, dovecot)) = mailbox() else { return };
    let grant = async |form: String| match form == "grant_type=refresh_token&refresh_token=re%2Ffresh&client_id=protege"
    {
        true => (axum::http::StatusCode::OK, axum::Json(json!({"access_token": ACCESS_TOKEN, "expires_in": 3599}))),
        false => (axum::http::StatusCode::BAD_REQUEST, axum::Json(json!({"error": "invalid_grant"}))),
    };
    let issuer = Served::start(axum::Router::new().fallback(grant));
    g.set_secret("REFRESH", "re/fresh");
    let more = ["--token-env", "REFRESH", "--token-url", &issuer.url(), "--client-id", "protege"];
    bind_with(&g, &dovecot, &format!("imap://127.0.0.1:{}?tls=required", dovecot.imap), &more);
    dovecot.deliver(&letter(ANN, "Hello"));
    let g = g.start();
    g.mailbox.wait_for(ANN, 1);
    g.set_secret("REFRESH", "revoked");
    g.kill().start().await_status("invalid_grant");
}

#[test]
fn a_certificate_that_nobody_vouches_for_gets_no_password() {
    let Some((mut g, dovecot)) = mailbox() else { return };
    g.variables.clear();
    let bound =
        bind_with(&g, &dovecot, &format!("imaps://127.0.0.1:{}", dovecot.imaps), &["--password-env", "PASSWORD"]);
    assert_eq!(bound["account"], Value::Null);
    g.start().await_status("invalid peer certificate");
}

#[test]
fn the_sent_folder_is_learnt_from() {
    let Some((g, dovecot)) = mailbox() else { return };
    let (question, marks) = (word(), [word(), word()]);
    let answer = format!("Within 30 days.\r\n\r\nOn 3 Mar 2025, Ann wrote:\r\n> May I return it? {question}");
    dovecot.colleague_sends(&Letter::new(ADDRESS, answer).to(&[ANN]).header("In-Reply-To", "<asked@example.org>"));
    bind(&g, &dovecot);
    crate::knowledge::proposing(&g, marks.each_ref());
    assert_eq!(g.json(&["knowledge", "learn", "--mailbox", ADDRESS])["conversationsRead"], 1);
    assert!(g.model.prompt_with(&question).unwrap().contains("Within 30 days."));
    assert!(g.run(&["knowledge", "proposals"]).contains(&marks[0]));
}
