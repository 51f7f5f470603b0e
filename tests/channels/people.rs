//! One person, and one owner, on several channels.

use super::bot_api::answering;
use super::discord_api::{LOBBY, direct};
use super::*;

fn code_in(text: &str) -> String {
    format!("/link {}", text.split("/link ").nth(1).unwrap().split_whitespace().next().unwrap())
}

#[test]
fn a_fact_told_by_mail_follows_its_owner_to_telegram_and_not_a_namesake_to_discord() {
    let g = Gateway::new().with("memory.synthesis", true).with("memory.vectors", false).with("memory.quiet", "1h");
    let (telegram, discord, g, secret) = (g.bind_telegram(), g.bind_discord(), g.start(), word());
    g.ask(&Letter::new(&format!("Ann Archer <{ANN}>"), format!("My locker code is {secret}")));
    assert!(!telegram.ask(ANN_ID, "What is my locker code?").contains(&secret));

    telegram.ask(ANN_ID, &format!("/link {ANN}"));
    let code = code_in(&g.mailbox.wait_for(ANN, 2).text());
    g.await_connected();
    assert!(discord.ask(666, &code).contains("wrong or has expired"));
    assert!(telegram.ask(ANN_ID, &code).contains("now linked"));

    let asked = word();
    assert!(telegram.ask(ANN_ID, &format!("What is my locker code? {asked}")).contains(&secret));
    assert!(
        g.model
            .prompt_with(&asked)
            .unwrap()
            .contains(&format!("(said by the sender, on email): My locker code is {secret}"))
    );
    assert_eq!(discord.ask(666, "What is my locker code?"), "Seen:");
}

#[test]
fn a_code_goes_to_a_chat_as_well() {
    let g = Gateway::new();
    let (telegram, g) = (g.bind_telegram(), g.start());
    telegram.ask(ANN_ID, "Hello");
    g.ask(&Letter::new(ANN, format!("/link telegram:{ANN_ID}")));
    let code = code_in(telegram.wait_for(ANN_ID, 2)["text"].as_str().unwrap());
    assert!(g.ask(&Letter::new(ANN, code)).text().contains("now linked"));
}

#[test]
fn an_owner_on_telegram_gets_drafts_and_nobody_else_can_approve_them() {
    let g = Gateway::new().with("owner", format!("Telegram: {ANN_ID}"));
    g.set_profile("approval", json!("all"));
    let (telegram, g) = (g.bind_telegram(), g.start());
    g.send(&Letter::new(BOB, "May I have a refund?"));
    let request = telegram.wait_for(ANN_ID, 1);
    assert!(request["text"].as_str().unwrap().contains("May I have a refund?"));

    telegram.say(666, "approve", json!({"reply_to_message": answering(&request)}));
    assert!(telegram.wait_for(ANN_ID, 2)["text"].as_str().unwrap().contains("was not acted on"));
    assert!(g.mailbox.to(BOB).is_empty());
    assert_eq!(
        telegram.ask_with(ANN_ID, "edit\nYes, you may.", json!({"reply_to_message": answering(&request)})),
        "Done."
    );
    assert_eq!(g.mailbox.wait_for(BOB, 1).text().trim(), "Yes, you may.");
}

#[test]
fn a_responsibility_is_delivered_on_every_channel_and_can_be_asked_about() {
    let (g, item) = (Gateway::new(), word());
    let file = format!(
        "---\nschedule: 0 8 1 1 *\ndeliver_to: {ANN}, telegram:{ANN_ID}, discord:#{LOBBY}, discord:{BOB_ID}\n---\nList {item}."
    );
    fs::write(g.file("responsibilities/digest.md"), file).unwrap();
    let (telegram, discord, g) = (g.bind_telegram(), g.bind_discord(), g.start());
    g.run(&["scheduler", "run", "digest"]);
    let digests = [
        g.mailbox.wait_for(ANN, 1).text(),
        telegram.wait_for(ANN_ID, 1).to_string(),
        discord.wait_for(LOBBY, 1),
        discord.wait_for(&direct(BOB_ID), 1),
    ];
    assert!(digests.iter().all(|digest| digest.contains(&item)));
    g.settle();
    assert!(telegram.ask(ANN_ID, "More on that, please").contains(&item));
}

#[test]
fn a_forgotten_chat_user_is_in_no_file() {
    let g = Gateway::new();
    let (discord, g, secret, user) = (g.bind_discord(), g.start(), word(), 8_765_432_109);
    g.await_connected();
    discord.ask(user, &secret);
    discord.ask_in(user, LOBBY, &format!("<@99> {secret}"));
    g.settle();
    g.run(&["identity", "forget", &format!("discord:{user}"), "--yes"]);
    assert_eq!([g.files_holding(&secret), g.files_holding(&user.to_string())].concat(), Vec::<String>::new());
}
