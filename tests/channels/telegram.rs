use super::bot_api::{Fault, TOKEN, answering};
use super::*;

const GROUP: i64 = -100777;

fn started() -> (Gateway, Telegram) {
    let g = Gateway::new();
    let telegram = g.bind_telegram();
    (g.start(), telegram)
}

fn in_group() -> Value {
    json!({"chat": {"id": GROUP, "type": "supergroup", "title": "Kettles"}})
}

/// For a text that starts with "😀 @support_bot".
fn mentioning() -> Value {
    json!({"chat": in_group()["chat"], "entities": [{"type": "mention", "offset": 3, "length": 12}]})
}

#[test]
fn a_private_chat_is_one_thread_that_nobody_else_sees() {
    let (g, telegram) = started();
    g.set_profile("channelPersonas", json!({"telegram": "Be casual."}));
    let first = word();
    telegram.ask(ANN_ID, &first);
    assert!(telegram.ask(ANN_ID, "And then?").contains(&first));
    assert!(!telegram.ask(BOB_ID, "What did she say?").contains(&first));
    assert!(Model::prompt(g.model.requests().last().unwrap()).contains("Be casual."));
    g.settle();
    assert_eq!(g.list(&["thread", "list", "--channel", "telegram"]).len(), 2);
    assert_eq!(g.list(&["channel", "list"])[0]["account"], "@Support_Bot");
}

#[test]
fn a_group_shares_its_own_history_and_nothing_private() {
    let (g, telegram) = started();
    let (secret, private, public, aside) = (g.ann_with_a_secret("telegram"), word(), word(), word());
    assert!(telegram.ask(ANN_ID, &format!("My locker code? {private}")).contains(&secret));
    telegram.say(ANN_ID, &aside, in_group());
    let reply = telegram.ask_with(ANN_ID, &format!("😀 @support_bot my locker code? {public}"), mentioning());
    assert_eq!(reply, format!("Seen: {public}"));
    assert!(telegram.wait_for(GROUP, 1)["reply_parameters"]["message_id"].is_i64());

    let mut as_answer = in_group();
    as_answer["reply_to_message"] = answering(&telegram.wait_for(GROUP, 1));
    assert_eq!(telegram.ask_with(BOB_ID, "What was that?", as_answer), format!("Seen: {public}"));
    assert!(g.model.prompt_with(&aside).is_none());
}

#[test]
fn in_a_group_nobody_silences_another() {
    let g = Gateway::new().with("limits.stranger_tokens_per_day", 1);
    g.run(&["identity", "link", OWNER, &format!("telegram:{ANN_ID}")]);
    let (telegram, g) = (g.bind_telegram(), g.start());
    telegram.ask_with(BOB_ID, "😀 @support_bot a person, please\nCALL hand_off {}", mentioning());
    telegram.ask_with(77, "😀 @support_bot once", mentioning());
    telegram.say(77, "😀 @support_bot past my budget", mentioning());
    g.queued("inbound", "waiting");
    let asked = word();
    assert!(telegram.ask_with(ANN_ID, &format!("😀 @support_bot {asked}"), mentioning()).contains(&asked));
    telegram.say(BOB_ID, "😀 @support_bot anyone?", mentioning());
    until("Bob's next message to be passed on", || holds(g.notices("Handed to you").len() == 2));
}

#[test]
fn another_bot_runs_out_of_budget() {
    let g = Gateway::new().with("limits.thread_replies_per_day", 2);
    let (telegram, g) = (g.bind_telegram(), g.start());
    (0..3).for_each(|_| drop(telegram.ask(ANN_ID, "A person may go on.")));
    (0..3).for_each(|_| telegram.say(77, "Beep", json!({"from": {"id": 77, "is_bot": true, "first_name": "Echo"}})));
    until("the third to be held", || holds(g.json(&["status"])["queue"]["held"] == 1));
    g.settle();
    assert_eq!(telegram.sent_to(77).len(), 2);
}

#[test]
fn an_album_of_files_is_one_message_and_files_go_back() {
    let g = Gateway::new().with("owner", format!("telegram:{ANN_ID}"));
    let (telegram, [one, two]) = (g.bind_telegram(), [word(), word()]);
    let document = |content: &str, size: u64| json!({"media_group_id": "7", "document": {"file_id": content, "file_name": "a.txt", "file_size": size}});
    telegram.say(ANN_ID, "Read these", document(&one, 16));
    telegram.say(ANN_ID, "", document(&two, 16));
    telegram.say(ANN_ID, "", document("huge", 1 << 30));
    g.model.stall(true);
    let g = g.start();
    until("the typing sign", || holds(telegram.world().typing > 0));
    g.model.stall(false);
    let reply = telegram.wait_for(ANN_ID, 1)["text"].to_string();
    assert!(reply.contains(&one) && reply.contains(&two), "{reply}");
    assert!(g.model.prompt_with(&one).unwrap().contains("cannot be opened: it is too large"));

    let files = g.dir.join("memory").join(&g.persona).join("files");
    postal::files::write_atomic(&files.join("report.txt"), b"All is well.").unwrap();
    g.set_profile("tools", json!({"files": true}));
    let order = json!({"to": [format!("telegram:{ANN_ID}")], "body": "Here.", "attachments": ["report.txt"]});
    assert_eq!(telegram.ask(ANN_ID, &format!("CALL send_email {order}")), "Here.");
    assert_eq!(telegram.wait_for(ANN_ID, 3)["document"], json!({"name": "report.txt", "text": "All is well."}));
}

#[test]
fn a_long_answer_arrives_whole_and_once_through_a_429_and_a_dropped_connection() {
    let (g, telegram) = started();
    g.always_say("😀".repeat(5000));
    telegram.world().send_faults.extend([Fault::None, Fault::TooMany(2), Fault::None, Fault::Drop]);
    telegram.say(ANN_ID, "Smile", Value::Null);
    g.await_status("429");
    telegram.wait_for(ANN_ID, 3);
    g.settle();
    let texts: String = telegram.sent_to(ANN_ID).iter().map(|message| message["text"].as_str().unwrap()).collect();
    assert_eq!((texts, telegram.world().impatient), ("😀".repeat(5000), 0));
    assert!(!g.log().contains(TOKEN) && g.log().contains("not delivered"));
}

#[test]
fn a_restart_in_mid_message_answers_once_although_telegram_heard_no_offset() {
    let (g, telegram) = started();
    telegram.world().forgetful = true;
    g.model.stall(true);
    let asked = word();
    telegram.say(ANN_ID, &asked, Value::Null);
    until("the model to be asked", || g.model.prompt_with(&asked));
    let g = g.kill();
    g.model.stall(false);
    (0..4).for_each(|_| telegram.say(BOB_ID, "While it is down", Value::Null));
    telegram.world().poll_faults.extend([Fault::Drop, Fault::TooMany(0), Fault::Drop]);
    let g = g.start();
    telegram.wait_for(BOB_ID, 4);
    g.settle();
    assert_eq!((telegram.sent_to(ANN_ID).len(), telegram.sent_to(BOB_ID).len()), (1, 4));
}

#[test]
fn a_revoked_token_is_named_and_a_new_one_needs_no_restart() {
    let (g, telegram) = started();
    g.model.stall(true);
    telegram.say(ANN_ID, "Before", Value::Null);
    until("the model to be asked", || g.model.prompt_with("Before"));
    telegram.world().token = "1234:new".into();
    g.model.stall(false);
    telegram.say(BOB_ID, "Meanwhile", Value::Null);
    g.await_status("the token is refused: 401");
    g.ask(&Letter::new(ANN, "Mail still flows"));
    until("the owner to hear", || g.notices("cannot log in").pop());
    assert!(g.fail(&["doctor"]).contains("401"));

    g.set_secret("TELEGRAM", "1234:new");
    telegram.wait_for(ANN_ID, 1);
    telegram.wait_for(BOB_ID, 1);
    g.await_connected();
    assert!(!g.log().contains(TOKEN) && !g.log().contains("1234:new"));
}

#[test]
fn a_user_who_blocked_the_bot_fails_one_delivery_and_not_the_channel() {
    let (g, telegram) = started();
    telegram.world().send_faults.push_back(Fault::Blocked);
    telegram.say(ANN_ID, "Hello", Value::Null);
    until("the owner to hear", || g.notices("could not be delivered").pop());
    assert!(g.run(&["status"]).contains("telegram of Support: connected\n"));
}

#[test]
fn binding_checks_the_token_and_applies_at_once() {
    let (g, telegram) = (Gateway::started(), Telegram::start());
    let add =
        |variable| vec!["channel", "add", "telegram", "--token-env", variable, "--api-url", telegram.url().leak()];
    g.set_secret("WRONG", "1234:wrong");
    assert!(g.fail(&add("UNSET")).contains("UNSET is not set"));
    assert!(g.fail(&add("WRONG")).contains("401"));
    assert!(!g.fail(&add(TOKEN)).contains(TOKEN));
    g.set_secret("RIGHT", TOKEN);
    g.run(&add("RIGHT"));
    assert!(g.fail(&add("RIGHT")).contains("bound already"));
    telegram.ask(ANN_ID, "Hello");
    g.run(&["channel", "remove", "Telegram"]);
    assert!(g.list(&["channel", "list"]).is_empty());
}

#[test]
fn an_allow_list_keeps_strangers_out_of_chat_too() {
    let g = Gateway::new().with("senders.allow", json!([ANN])).with("identities.trust_names", true);
    let (telegram, secret, g) = (g.bind_telegram(), g.ann_with_a_secret("telegram"), g.start());
    telegram.say(666, "My locker code?", Value::Null);
    assert!(telegram.ask(ANN_ID, "My locker code?").contains(&secret));
    g.settle();
    assert!(telegram.sent_to(666).is_empty());
}

#[test]
fn places_contacts_polls_and_video_notes_reach_the_model() {
    let (g, telegram) = started();
    let location = json!({"latitude": 51.5, "longitude": -0.125});
    let options = json!([{"text": "Tea", "voter_count": 0}, {"text": "Coffee", "voter_count": 0}]);
    for (shared, told) in [
        (json!({"location": location}), "[Location: latitude 51.5, longitude -0.125]"),
        (
            json!({"location": location, "venue": {"location": location, "title": "Shop", "address": "1 Road"}}),
            "Shop, 1 Road",
        ),
        (json!({"contact": {"phone_number": "+4412345", "first_name": "Bo"}}), "[Contact: Bo, +4412345]"),
        (json!({"poll": {"id": "1", "question": "Which?", "options": options}}), "Which?\n- Tea\n- Coffee"),
        (json!({"video_note": {"file_id": "round", "length": 240, "duration": 3}}), "video-note.mp4"),
    ] {
        telegram.ask_with(ANN_ID, "", shared);
        assert!(g.model.prompt_with(told).is_some(), "{told}");
    }
}

#[test]
fn a_group_that_becomes_a_supergroup_keeps_its_thread() {
    let ((g, telegram), before, old) = (started(), word(), -777);
    let asking = |chat: i64, text: &str| {
        let mut more = mentioning();
        (more["chat"]["id"], more["message_id"]) = (chat.into(), 2.into());
        telegram.say(ANN_ID, &format!("😀 @support_bot {text}"), more);
    };
    asking(old, &before);
    telegram.wait_for(old, 1);
    telegram.world().upgraded = Some((old, GROUP));
    telegram.say(ANN_ID, "", json!({"chat": in_group()["chat"], "migrate_from_chat_id": old}));
    asking(GROUP, "What did I say?");
    assert_eq!(telegram.wait_for(GROUP, 1)["text"], format!("Seen: {before}"));
    assert_eq!(g.list(&["thread", "list"]).len(), 1);
}
