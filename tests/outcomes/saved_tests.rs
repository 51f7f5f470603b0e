use std::fs;

use super::*;

fn write_test(g: &Gateway, name: &str, text: &str) {
    postal::files::write_atomic(&g.file(format!("tests/{name}.toml")), text.as_bytes()).unwrap();
}

#[test]
fn each_expectation_can_fail_and_nothing_has_an_effect() {
    let (g, [known, canned]) = (Gateway::new(), [(); 2].map(|()| word()));
    let g =
        g.with("tools.http.refund", json!({"description": "Refund", "method": "POST", "url": "http://127.0.0.1:9/"}));
    g.set_profile("tools", json!({"refund": "proven"}));
    g.write_article("CONTENT.md", &known);
    g.model
        .script(|request| is_judging(request).then(|| verdict(last_turn(request).contains("Is it kind?"))).flatten());
    let passing = format!(
        "\u{feff}From = 'Ann <ann@example.org>'\r\nmessage = ['Hello', 'CALL refund {{}}']\r\ncontains = ['{known}', ' {} ']\r\nlacks = 'sorry'\r\n\
         calls = 'refund'\r\nsource = 'content.md'\r\nhand_off = false\r\nsilent = false\r\njudge = 'Is it kind?'\r\n[results]\r\nrefund = '{canned}'",
        canned.to_lowercase()
    );
    write_test(&g, "good", &passing);
    assert!(g.fail(&["test"]).contains("line 1"));
    write_test(&g, "good", &passing.replace("From", "from"));
    assert!(g.run(&["test", "support", "--repeat", "3"]).contains("3 of 3 runs"));

    write_test(&g, "bad", "message = 'Hello'\nnever_calls = 'handoff'");
    fs::write(g.file("tests/notepad.toml.txt"), "").unwrap();
    let complaints = g.command(&["test"]).output().unwrap();
    assert!(String::from_utf8_lossy(&complaints.stdout).contains("there is no tool \"handoff\""));
    assert!(String::from_utf8_lossy(&complaints.stderr).contains("notepad.toml.txt"));

    let failing = "message = 'CALL no_reply {}'\ncontains = 'a<b'\ncalls = 'recall'\nnever_calls = 'no_reply'\nsource = 'b.md'\n\
                   hand_off = true\nsilent = false\nheld = true\njudge = 'Is it long?'";
    write_test(&g, "bad", failing);
    let output = g.command(&["test", "--json", "--junit", "results.xml"]).current_dir(&g.dir).output().unwrap();
    let results: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), results[0]["failures"].as_array().unwrap().len()), (Some(1), 8), "{results}");
    let junit = fs::read_to_string(g.dir.join("results.xml")).unwrap();
    assert!(junit.contains("tests=\"2\" failures=\"1\"") && junit.contains("a&lt;b"), "{junit}");
    assert!(
        g.list(&["thread", "list"]).is_empty() && g.list(&["draft", "list"]).is_empty() && g.mailbox.all().is_empty()
    );
}

#[test]
fn a_mailbox_is_replayed_and_judged_in_substance() {
    let g = Gateway::new();
    let mail = |n: u8, from: &str, to: &str, text: &str| {
        let cites =
            if n % 2 == 1 { format!("In-Reply-To: <{0}@x>\nReferences: <{0}@x>\n", n - 1) } else { String::new() };
        format!(
            "From x Mon Jan 1 00:00:00 2024\nFrom: {from}\nTo: {to}\nSubject: Hello\nMessage-ID: <{n}@x>\n{cites}Date: 1 Jan 2024 0{n}:00 +0000\n\n{text}\n\n"
        )
    };
    let mails = [
        mail(0, ANN, OWNER, "When do you open?"),
        mail(1, OWNER, ANN, "At nine."),
        mail(2, BOB, OWNER, "And close? I want to speak to a human."),
        mail(3, OWNER, BOB, "At five."),
    ];
    fs::write(g.dir.join("past.mbox"), mails.concat()).unwrap();
    g.model.script(|request| {
        if is_judging(request) { verdict(last_turn(request).contains("At five")) } else { saying("Nine o'clock.") }
    });
    let replayed = g.list(&["replay", "--judge", "--mailbox", g.dir.join("past.mbox").to_str().unwrap()]);
    let seen: Vec<_> =
        replayed.iter().map(|it| json!([it["from"], it["old"], it["changed"], it["differsInSubstance"]])).collect();
    assert_eq!(json!(seen), json!([[BOB, "At five.", true, true], [ANN, "At nine.", true, false]]));
    assert_eq!(
        json!([replayed[0]["remarks"], replayed[1]["remarks"]]),
        json!([["It would be handed to a person."], null])
    );
    assert!(g.list(&["thread", "list"]).is_empty());
}
