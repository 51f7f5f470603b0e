//! One mail in, one right reply out.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_reply_is_threaded_automatic_and_costs_one_model_call() {
    let (g, asked) = (Gateway::started(), word());
    let letter =
        Letter::new(ANN, &asked).header("Subject", "Order 7").header("Message-ID", "\r\n <CaSe.1@example.org>");
    let reply = g.ask(&letter.header("References", "<root@example.org>").to(&["SUPPORT+Billing@example.test"]));
    assert!(reply.text().contains(&asked));
    assert_eq!(reply.header("Subject").unwrap(), "Re: Order 7");
    assert_eq!(reply.header("In-Reply-To").unwrap(), "<CaSe.1@example.org>");
    assert_eq!(reply.header("References").unwrap(), "<root@example.org> <CaSe.1@example.org>");
    assert_eq!(reply.header("Auto-Submitted").unwrap(), "auto-replied");
    assert!(reply.header("From").unwrap().contains("<support+Billing@example.test>"));
    assert!(g.model.prompt_with(&asked).unwrap().contains("Plus-Tag: Billing"));
    g.settle();
    assert_eq!(g.model.requests().len(), 1);
    let thread = g.last_thread();
    assert_eq!((&thread[0]["run"]["inputTokens"], &thread[0]["run"]["outputTokens"]), (&json!(11), &json!(7)));
    assert_eq!(thread[1]["deliveries"][0]["state"], "sent");
    assert!(!g.log().contains(&asked), "a body is in the log");
}

#[test]
fn markdown_becomes_text_and_safe_html() {
    let g = Gateway::started();
    g.model.script(|_| {
        Some(json!({"role": "assistant", "content": "<think>hm</think>**Yes** <script>alert(1)</script>"}))
    });
    let reply = g.ask(&Letter::new(ANN, "Well?"));
    assert!(reply.html().contains("<strong>Yes</strong>") && !reply.html().contains("<script"));
    assert!(reply.text().contains("Yes") && !reply.text().contains("hm"));
}

#[test]
fn two_threads_of_one_sender_keep_their_own_headers() {
    let g = Gateway::started();
    g.model.stall(true);
    let words = [word(), word()];
    for word in &words {
        assert_eq!(g.send(&Letter::new(ANN, word).header("Message-ID", &format!("<{word}@example.org>"))), 250);
    }
    until("both runs", || holds(g.model.requests().len() == 2));
    g.model.stall(false);
    g.mailbox.wait_for(ANN, 2);
    for reply in g.mailbox.to(ANN) {
        let word = reply.text().trim().replace("Seen: ", "");
        assert_eq!(reply.header("In-Reply-To").unwrap(), format!("<{word}@example.org>"));
    }
}

#[test]
fn a_thread_runs_in_order_and_each_run_sees_the_last() {
    let (g, first, second) = (Gateway::started(), word(), word());
    g.model.stall(true);
    g.send(&Letter::new(ANN, &first).header("Message-ID", "<1@example.org>"));
    g.send(&Letter::new(ANN, &second).header("In-Reply-To", "<1@example.org>"));
    g.ask_stalled(&Letter::new(BOB, word()));
    assert!(g.model.prompt_with(&second).is_none(), "it overtook the first");
    g.model.stall(false);
    g.mailbox.wait_for(ANN, 2);
    assert!(g.model.prompt_with(&second).unwrap().contains(&format!("Seen: {first}")));
}

#[test]
fn a_thread_survives_a_rewritten_message_id_and_an_edited_subject() {
    let (g, first) = (Gateway::started(), word());
    g.ask(&Letter::new(ANN, &first).header("Message-ID", "<1@example.org>"));
    let rewritten = Letter::new(ANN, "More").header("In-Reply-To", "<rewritten@smarthost.test>");
    assert!(
        g.ask(&rewritten.clone().header("References", "<1@example.org> <rewritten@smarthost.test>"))
            .text()
            .contains(&first)
    );
    let reply = g.ask(&rewritten.header("Message-ID", "<3@example.org>").header("Subject", "RE: Re: New topic"));
    assert!(reply.text().contains(&first));
    assert_eq!(reply.header("Subject").unwrap(), "Re: New topic");
    g.settle();
    let threads = g.list(&["thread", "list"]);
    assert_eq!((threads.len(), &threads[0]["subject"]), (1, &json!("RE: Re: New topic")));
}

#[test]
fn only_a_true_redelivery_goes_unanswered() {
    let g = Gateway::started();
    let same_id = |body: &str| Letter::new(ANN, body).header("Message-ID", "<reused@example.org>");
    let first = same_id("one");
    let by_another_route = first.clone().header("Received", "from elsewhere by mx2; Fri, 1 May 2026 10:00:00 +0000");
    let no_id = |body: &str| Letter::new(ANN, body).without("Message-ID");
    for letter in [first.clone(), first, by_another_route, same_id("two"), no_id("three"), no_id("four")] {
        assert_eq!(g.send(&letter), 250);
    }
    g.settle();
    assert_eq!(g.mailbox.to(ANN).len(), 4);
}

#[test]
fn attachments_are_stored_under_generated_names_and_read_or_named() {
    let (g, first, second) = (Gateway::started(), word(), word());
    let part = |kind: &str, name: &str, body: &str| {
        format!("--b\r\nContent-Type: {kind}\r\nContent-Disposition: attachment; filename=\"{name}\"\r\n\r\n{body}\r\n")
    };
    let parts = [
        part("text/csv", "../a.csv", &first),
        part("text/csv", "../a.csv", &second),
        part("application/x-cad", "plan.dwg", "\0\x01"),
    ];
    let letter = Letter::new(ANN, parts.concat() + "--b--").header("Content-Type", "multipart/mixed; boundary=b");
    let reply = g.ask(&letter);
    let prompt = g.model.prompt_with(&first).unwrap();
    assert!(prompt.contains(&second) && prompt.contains("plan.dwg") && prompt.contains("cannot be opened"), "{prompt}");
    g.ask(&Letter::new(ANN, "And the second file?").answering(&reply));
    assert!(Model::prompt(&g.model.requests()[1]).contains("Name: a.csv"), "the files left the thread's history");
    g.settle();
    let stored = |file: &Value| {
        fs::read(g.dir.join("memory").join(&g.persona).join("attachments").join(file["file"].as_str().unwrap()))
    };
    let files = g.last_thread()[0]["attachments"].as_array().unwrap().clone();
    assert_eq!((stored(&files[0]).unwrap(), stored(&files[1]).unwrap()), (first.into(), second.into()));
}

#[test]
fn a_photo_goes_only_to_a_model_that_takes_images() {
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
    for takes_images in [true, false] {
        let g = Gateway::new().with("model.images", takes_images).start();
        g.ask(&Letter::new(ANN, png).header("Content-Type", "image/png").header("Content-Transfer-Encoding", "base64"));
        let request = g.model.requests()[0].to_string();
        assert_eq!(
            (request.contains(png), request.contains("cannot be opened: an image")),
            (takes_images, !takes_images)
        );
    }
}

#[test]
fn a_call_to_an_unknown_tool_gets_an_error_and_the_run_goes_on() {
    let (g, asked) = (Gateway::started(), word());
    assert!(g.ask(&Letter::new(ANN, format!("{asked}\r\nCALL launch {{}}"))).text().contains(&asked));
    assert_eq!(g.model.requests()[1]["messages"].as_array().unwrap().last().unwrap()["role"], "tool");
}

#[test]
fn a_prompt_that_is_too_large_is_tried_smaller() {
    let g = Gateway::started();
    g.model.fail_with(&[413]);
    g.ask(&Letter::new(ANN, "A long story. \r\n".repeat(5000)));
    let sizes: Vec<_> = g.model.requests().iter().map(|request| Model::prompt(request).len()).collect();
    assert!(sizes[1] < sizes[0] * 2 / 3, "{sizes:?}");
}

#[test]
fn without_a_smarthost_replies_go_to_the_maildir() {
    let (g, asked) = (Gateway::new().with("outbound.smtp", Value::Null).with("owner", Value::Null).start(), word());
    g.send(&Letter::new(ANN, &asked));
    g.settle();
    let mails: Vec<_> = fs::read_dir(g.dir.join("maildir/new")).unwrap().collect();
    assert_eq!(mails.len(), 1);
    assert!(fs::read_to_string(mails[0].as_ref().unwrap().path()).unwrap().contains(&asked));
}

#[test]
fn mail_at_the_limits_ends_in_a_reply_or_a_refusal() {
    let g = Gateway::started();
    let references: Vec<_> = (0..5000).map(|n| format!("<{n}@example.org>")).collect();
    let reply = g.ask(&Letter::new(ANN, "Hello").header("References", &references.join("\r\n ")));
    assert!(reply.raw.len() < 10_000);
    g.ask(&Letter::new(ANN, format!("{}\r\n", "x".repeat(998)).repeat(30_000)));
    let parts = "--b\r\n\r\npart\r\n".repeat(1000) + "--b--";
    let nested: String =
        (1..=200).map(|n| format!("--b{}\r\nContent-Type: multipart/mixed; boundary=b{n}\r\n\r\n", n - 1)).collect();
    for (boundary, body) in [("b", parts), ("b0", nested)] {
        let before = g.mailbox.to(BOB).len();
        match g.send(&Letter::new(BOB, body).header("Content-Type", &format!("multipart/mixed; boundary={boundary}"))) {
            250 => drop(g.mailbox.wait_for(BOB, before + 1)),
            code => assert_eq!(code, 554),
        }
    }
}
