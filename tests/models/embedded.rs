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
    ("Hi", Some("Ask me")),
];

async fn answer(models: &Models, name: &str, tokens: Option<u32>, question: &str) -> Response {
    let documents = vec![Document { name: "faq.md".into(), text: include_str!("faq.md").into() }];
    let request = Request { grounding: Grounding { question: question.into(), documents }, ..Request::default() };
    let settings = Settings { name: Some(name.into()), max_output_tokens: tokens, ..Settings::default() };
    models.prepare(&settings).await.unwrap();
    models.complete(&settings, &request).await.unwrap()
}

#[tokio::test]
async fn it_answers_from_a_passage_and_admits_what_it_does_not_know() {
    // Few tokens, since a debug build takes a second for each.
    let mail = "Hi,\n\nWhat are your opening hours? Who won the cup?\n\nBest,\nAda";
    let Response { text, usage, .. } = answer(&Models::new(), SMALL, Some(2), mail).await;
    assert!(text.starts_with("From faq.md:\n\n> **What are your opening hours?**\n>\n> We are open Monday"), "{text}");
    assert!(text.ends_with("I don't know the answer to the rest of your message."), "{text}");
    assert!(usage.input > 50 && usage.output == 2, "{usage:?}");
}

#[tokio::test]
async fn without_a_passage_or_a_question_nothing_is_generated() {
    let models = Models::new();
    for (mail, reply) in [("What is the capital of Australia?", "don't know"), ("Thank you so much!", "Ask me")] {
        let Response { text, usage, .. } = answer(&models, SMALL, None, mail).await;
        assert!(text.contains(reply) && usage.output == 0, "{text}");
    }
}

/// The score in docs/models.md.
#[tokio::test]
#[ignore = "downloads the default model"]
async fn score() {
    let (models, name, mut right) = (Models::new(), Settings::default().model_name().to_owned(), 0);
    for (mail, expected) in MAILS {
        let started = std::time::Instant::now();
        let Response { text, usage, .. } = answer(&models, &name, None, mail).await;
        let is_right =
            expected.map_or(text.contains("don't know") && !text.contains("From faq.md"), |words| text.contains(words));
        right += usize::from(is_right);
        println!("{is_right} {:.1?} {usage:?}\n  {mail:?}\n  {text:?}", started.elapsed());
    }
    assert!(right >= 14, "{right} of {}", MAILS.len());
}
