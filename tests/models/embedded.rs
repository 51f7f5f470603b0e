//! The embedded model on real weights.

use protege::model::{Document, Grounding, Models, Request, Response, Settings};

const SMALL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Each message, and the words of the passage that answers it.
const MAILS: [(&str, Option<&str>); 16] = [
    ("What are your opening hours?", Some("6:30 to 21:00")),
    ("Hi there,\n\nAre you open on Sunday?\n\nThanks,\nAda", Some("8:00 to 18:00")),
    (
        "Dear team,\n\nI hope you are well. How much is a ticket\nfor an adult?\n\nKind regards,\nBo\n4 Park Lane",
        Some("£6"),
    ),
    ("hello is there parking", Some("car park")),
    ("Good morning,\n\nMy son cannot swim yet. Do you offer lessons?\n\nBest wishes\nCy", Some("Tuesdays")),
    ("I am moving away and want to end my membership.\n\nSent from my phone", Some("14 days")),
    ("Hi!\nI left my goggles in the changing room yesterday. Did anyone find them?\n-- \nDee", Some("four weeks")),
    ("Is parking free all day?", Some("first two hours")),
    ("When do you close on Friday?", Some("6:30 to 21:00")),
    ("What does a course of lessons cost?", Some("£80")),
    ("Hello,\n\nDo you have a sauna?\n\nRegards,\nEli", None),
    ("What is the capital of Australia?", None),
    ("Dear Sir or Madam,\n\nI would like to apply for a job as a lifeguard.\n\nYours faithfully,\nFay", None),
    ("How warm is the water?", None),
    ("Can I bring my dog?\n\nCheers\nGus, Prices and Parking Ltd", None),
    ("Hi", None),
];

async fn answer(models: &Models, name: &str, question: &str) -> Response {
    let documents = vec![Document { name: "faq.md".into(), text: include_str!("faq.md").into() }];
    let request = Request { grounding: Grounding { question: question.into(), documents }, ..Request::default() };
    let settings = Settings { name: Some(name.into()), ..Settings::default() };
    models.prepare(&settings).await.unwrap();
    models.complete(&settings, &request).await.unwrap()
}

#[tokio::test]
async fn it_answers_from_a_passage_and_admits_what_it_does_not_know() {
    let reply =
        answer(&Models::new(), SMALL, "Hi,\n\nWhat are your opening hours? Who won the cup?\n\nBest,\nAda").await;
    let (written, rest) = reply.text.split_once("\n\nFrom faq.md:\n\n").unwrap();
    assert!(written.contains("Monday to Friday from 6:30 to 21:00"), "{written}");
    assert!(rest.starts_with("> **What are your opening hours?**\n>\n> We are open Monday"), "{rest}");
    assert!(rest.ends_with("I don't know the answer to the rest of your message."), "{rest}");
    assert!(reply.usage.input > 50 && reply.usage.output > 10, "{:?}", reply.usage);
}

#[tokio::test]
async fn without_a_passage_nothing_is_generated() {
    let reply = answer(&Models::new(), SMALL, "What is the capital of Australia?").await;
    assert_eq!((reply.text.as_str(), reply.usage.output), ("I'm sorry, I don't know the answer to that.", 0));
}

/// The score in docs/models.md.
#[tokio::test]
#[ignore = "downloads the default model"]
async fn score() {
    let (models, name, mut right) = (Models::new(), Settings::default().model_name().to_owned(), 0);
    for (mail, expected) in MAILS {
        let started = std::time::Instant::now();
        let Response { text, usage, .. } = answer(&models, &name, mail).await;
        let is_right =
            expected.map_or(text.contains("don't know") && !text.contains("From faq.md"), |words| text.contains(words));
        right += usize::from(is_right);
        println!("{is_right} {:.1?} {usage:?}\n  {mail:?}\n  {text:?}", started.elapsed());
    }
    assert!(right >= 14, "{right} of {}", MAILS.len());
}
