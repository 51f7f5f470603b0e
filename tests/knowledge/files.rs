use super::*;
use crate::reading::samples::{docx, paragraph, pdf, text_at};

const MBOX: &str =
    "From ann@example.org Mon Mar  3 10:00:00 2025\nFrom: ann@example.org\nMessage-ID: <1@example.org>\n\n";

#[test]
fn any_file_in_the_folder_is_read_and_a_bad_one_costs_only_itself() {
    let (g, [price, policy, cell, page, menu, secret]) = (Gateway::started(), [(); 6].map(|()| word()));
    g.write_article("prices.pdf", pdf(&text_at(72, 700, &price)));
    g.write_article("policy.docx", docx(&paragraph(&policy)));
    g.write_article("stock.csv", [b"Name;Ort\r\nJ\xF6rg M\xFCller;K\xF6ln ", cell.as_bytes()].concat());
    g.write_article(
        "help.html",
        format!("<nav>{menu}</nav><script>{menu}</script><h1>Help</h1><p>{page}<footer>{menu}</footer>"),
    );
    g.write_article("broken.pdf", "%PDF-1.4 and no more");
    g.write_article("archive.txt", format!("{MBOX}{secret}"));
    let prompt = g.prompt_and_reply(&Letter::new(ANN, "Hello")).0;
    assert!([&price, &policy, &cell, &page].iter().all(|word| prompt.contains(*word)), "{prompt}");
    assert!(
        prompt.contains("| Jörg Müller | Köln") && !prompt.contains(&menu) && !prompt.contains(&secret),
        "{prompt}"
    );
    assert_eq!(g.source("broken.pdf")["problem"], "it is damaged");
    assert!(g.source("archive.txt")["problem"].as_str().unwrap().contains("knowledge learn"));
    let report = String::from_utf8(g.command(&["doctor"]).output().unwrap().stdout).unwrap();
    assert!(report.contains("broken.pdf: not read: it is damaged"), "{report}");

    g.write_article("prices.pdf", "%PDF-1.4 half saved");
    assert!(g.ask(&Letter::new(BOB, "Hello")).text().contains(&price), "the last good version must serve");
}

#[test]
fn adding_refuses_what_cannot_be_read_and_removing_leaves_no_copy() {
    let (g, fact) = (Gateway::new(), word());
    let good = g.loose_file("shop/terms.docx", docx(&paragraph(&fact)));
    g.loose_file("shop/sent.mbox", MBOX);
    let error = g.fail(&["knowledge", "add", good.trim_end_matches("terms.docx")]);
    assert!(error.contains("sent.mbox") && error.contains("it is mail"), "{error}");
    assert!(!g.file("knowledge/shop/sent.mbox").exists());
    assert_eq!(g.run(&["knowledge", "show", "shop/terms.docx"]).trim(), fact);

    let damaged = g.loose_file("terms.docx", "PK\x03\x04");
    assert!(g.fail(&["knowledge", "add", &damaged, "--folder", "Shop"]).contains("damaged"));
    assert_eq!(g.list(&["knowledge", "search", &fact])[0]["file"], "shop/terms.docx");
    for outside in ["../persona.json", "/etc", ".", "shop/../.."] {
        assert!(g.fail(&["knowledge", "remove", outside]).contains("cannot be a name"), "{outside}");
    }
    assert!(!g.files_holding(&fact).is_empty());
    let [one, other] = ["a/n.txt", "b/n.txt"].map(|name| g.loose_file(name, name));
    assert!(g.fail(&["knowledge", "add", &one, &other, "--folder", "SHOP"]).contains("same name"));
    assert_eq!(fs::read_to_string(g.file("knowledge/shop/n.txt")).unwrap(), "a/n.txt");
    g.run(&["knowledge", "remove", "Shop"]);
    assert_eq!(g.files_holding(&fact), [""; 0]);
    assert!(g.fail(&["knowledge", "remove", "shop"]).contains("no such"));
}

#[test]
fn forgetting_names_a_document_that_mentions_the_person() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "Hello"));
    g.write_article("partners.docx", docx(&paragraph(&format!("Ask {ANN}. ").repeat(20))));
    let forgotten = g.json(&["identity", "forget", ANN, "--yes"]);
    assert_eq!(forgotten["stillMentionedIn"], json!([g.file("knowledge/partners.docx")]));
}
