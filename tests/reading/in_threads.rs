//! What the model is given of a mail when its thread is there too.

use data_encoding::BASE64;

use super::samples::*;
use crate::support::*;

const ANSWER: &str =
    "Thank you for writing to us.\n\nWhich colour would you like to have?\n\nShall we send it to your office?";

fn with_attachments(text: &str, files: &[(&str, &[u8])]) -> Letter {
    let entity = with_files(text, files).replace("\r\n", "\n").replace('\n', "\r\n");
    let (field, body) = entity.split_once("\r\n\r\n").unwrap();
    Letter::new(ANN, body).header("Content-Type", field.trim_start_matches("Content-Type: "))
}

fn last_turn(g: &Gateway) -> String {
    g.model.requests().pop().unwrap()["messages"].as_array().unwrap().last().unwrap().to_string()
}

#[test]
fn only_what_the_thread_holds_is_cut() {
    let g = Gateway::started();
    g.model.script(|_| Some(serde_json::json!({"role": "assistant", "content": ANSWER})));
    let reply = g.ask(&Letter::new(ANN, "I need a lamp."));
    let shown =
        |text: String| (g.ask(&Letter::new(ANN, text.replace('\n', "\r\n")).answering(&reply)), last_turn(&g)).1;
    let outlook =
        format!("From: Support <{SUPPORT}>\nSent: Monday, 3 March 2025 10:00\nTo: Ann\nSubject: Re: A question\n\n");

    for history in [format!("{outlook}{ANSWER}"), format!("Tuia Support:\n> {}", ANSWER.replace('\n', "\n> "))] {
        let turn = shown(format!("Thanks, that is all.\n\n{history}"));
        assert!(turn.contains("that is all") && !turn.contains("colour"), "{turn}");
    }
    let turn = shown(format!("Thanks.\n\n{outlook}{}\nNo", ANSWER.replace("have?", "have? Green")));
    assert!(turn.contains("have? Green") && turn.contains("office?\\nNo"), "{turn}");
    let pasted = "From: Parcels <track@courier.example>\nTo: Ann\nSubject: We missed you\n\nIt goes back on Monday.";
    let turn = shown(format!("I got this.\n\n{pasted}\n\nCan you help?\n\n{outlook}{ANSWER}"));
    assert!(
        ["courier.example", "goes back", "Can you help"].iter().all(|it| turn.contains(it)) && !turn.contains("colour"),
        "{turn}"
    );
}

#[test]
fn icons_crowd_out_nothing_and_a_later_mail_can_ask_about_the_photo_and_the_file() {
    let (g, fact, icon, photo) = (Gateway::started(), word(), png(24), png(400));
    let terms = docx(&(paragraph(&"Some terms. ".repeat(1_500)) + &paragraph(&fact)));
    let mut files = vec![("icon.png", &*icon); 25];
    files.extend([("damage.png", &*photo), ("terms.docx", &*terms)]);
    let reply = g.ask(&with_attachments("See these.", &files));
    let turn = last_turn(&g);
    assert!(turn.contains(&BASE64.encode(&photo)) && !turn.contains(&BASE64.encode(&icon)) && turn.contains(&fact));

    let sees = |from: &str| {
        g.ask(&Letter::new(from, "What do they show?").answering(&reply));
        let request = g.model.requests().pop().unwrap().to_string();
        [
            request.contains(&BASE64.encode(&photo)),
            request.contains("Some terms.") && request.matches(&fact).count() > 1,
        ]
    };
    assert_eq!([sees(ANN), sees(EVE)], [[true, true], [false, false]]);
}

#[test]
fn a_scan_goes_to_a_model_that_takes_images() {
    let g = Gateway::started();
    g.ask(&with_attachments("Signed.", &[("scan.pdf", &scan())]));
    assert!(last_turn(&g).contains("data:image/png") && last_turn(&g).contains("its scans"));
}
