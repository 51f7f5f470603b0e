use super::*;

fn past_mail(secret: &str) -> Vec<String> {
    let mut mails = Vec::new();
    for (n, customer) in ["Ann Archer <ann@example.org>", "Bob Baker <bob@example.org>"].iter().enumerate() {
        let (date, question) = ("Date: Mon, 3 Mar 2025 1", format!("May I return order {secret}?\n\n{customer}"));
        mails.push(format!("From: {customer}\nTo: help@shop.example\n{date}0:00:00 +0000\nSubject: Return\nMessage-ID: <q{n}@x>\n\n{question}\n"));
        mails.push(format!("From: help@shop.example\nTo: {customer}\n{date}1:00:00 +0000\nSubject: Re: Return\nIn-Reply-To: <q{n}@x>\n\nYes, within 30 days.\n"));
    }
    mails
}

/// The model proposes one good article, and one that names a customer.
pub fn proposing(g: &Gateway, [good, bad]: [&String; 2]) {
    let articles = json!({"articles": [
        {"title": "Can I return an order?", "text": format!("Within 30 days. {good}")},
        {"title": "An exception", "text": format!("Ann Archer (ANN@example.org) was let off. {bad}")},
    ]});
    let is_learning = |request: &Value| Model::prompt(request).contains("You write help articles");
    g.model.script(move |request| {
        is_learning(request).then(|| json!({"role": "assistant", "content": articles.to_string()}))
    });
}

#[test]
fn nothing_from_past_mail_is_public_before_its_own_approval() {
    let (g, [secret, good, bad]) = (Gateway::started(), [(); 3].map(|()| word()));
    proposing(&g, [&good, &bad]);
    let mbox: String =
        past_mail(&secret).iter().map(|mail| format!("From x Mon Mar  3 10:00:00 2025\n{mail}\n")).collect();
    let learnt =
        g.json(&["knowledge", "learn", &g.loose_file("all.mbox", format!("\u{FEFF}\n{mbox}").replace('\n', "\r\n"))]);
    assert_eq!(
        [&learnt["mails"], &learnt["conversationsRead"], &learnt["team"]],
        [&json!(4), &json!(2), &json!(["help@shop.example"])]
    );
    let read = g.model.prompt_with("within 30 days").unwrap();
    assert!(!read.contains("Archer") && !read.contains(BOB), "{read}");
    let proposed = g.run(&["knowledge", "proposals"]);
    assert!(proposed.contains(&bad) && !proposed.to_lowercase().contains("ann"), "{proposed}");
    let told =
        |from| [&secret, &good, &bad].map(|word| g.ask(&Letter::new(from, "Can I return it?")).text().contains(word));
    assert_eq!(told(EVE), [false; 3]);

    let [first, second] = [0, 1].map(|n| learnt["proposals"][n]["id"].as_str().unwrap());
    g.run(&["knowledge", "approve", first]);
    assert!(g.fail(&["knowledge", "approve", first]).contains("no such proposal"));
    g.run(&["knowledge", "reject", second]);
    assert_eq!((told(BOB), g.files_holding(&bad)), ([false, true, false], vec![]));
}

#[test]
fn a_maildir_is_read_too_and_a_covered_topic_is_not_proposed_again() {
    let (g, marks) = (Gateway::new(), [word(), word()]);
    proposing(&g, marks.each_ref());
    let files: Vec<_> =
        past_mail("1").iter().enumerate().map(|(n, mail)| g.loose_file(&format!("Mail/cur/{n}:2,S"), mail)).collect();
    let learn = || {
        g.json(&["knowledge", "learn", files[0].split("/cur/").next().unwrap()])["proposals"].as_array().unwrap().len()
    };
    assert_eq!([learn(), learn()], [2, 0]);
    assert!(g.fail(&["knowledge", "learn", &g.loose_file("notes.txt", "Hello")]).contains("no mail"));
}
