use super::discord_api::{BOT, BOTS_ROLE, LOBBY, Order, THREAD, TOKEN, direct};
use super::*;

fn started() -> (Gateway, Discord) {
    let g = Gateway::new();
    let (discord, g) = (g.bind_discord(), g.start());
    g.await_connected();
    (g, discord)
}

#[test]
fn direct_messages_mentions_and_threads_are_answered_each_for_its_audience() {
    let (g, discord) = started();
    let (secret, aside, in_lobby, in_thread, in_file) =
        (g.ann_with_a_secret("discord"), word(), word(), word(), word());
    assert!(discord.ask(ANN_ID, "My locker code?").contains(&secret));
    assert_eq!(
        discord.ask_in(ANN_ID, LOBBY, &format!("<@{BOT}> my locker code? {in_lobby}")),
        format!("Seen: {in_lobby}")
    );
    discord.say(BOB_ID, LOBBY, &aside, Value::Null);
    discord.ask_in(ANN_ID, THREAD, &format!("<@{BOT}> {in_thread}"));
    assert_eq!(discord.ask_in(BOB_ID, THREAD, "No mention is needed here"), format!("Seen: {in_thread}"));
    assert!(g.model.prompt_with(&aside).is_none());

    let file = json!({"filename": "a.txt", "size": 16, "content_type": "text/plain; charset=utf-8", "url": format!("{}/cdn/{in_file}", discord.url())});
    discord.say(BOB_ID, &direct(BOB_ID), "", json!({"attachments": [file]}));
    assert!(discord.wait_for(&direct(BOB_ID), 1).contains(&in_file));
    until("a heartbeat", || holds(discord.world().heartbeats > 0));
}

#[test]
fn a_long_answer_pings_nobody_and_survives_a_429_and_a_lost_response() {
    let (g, discord) = started();
    g.always_say(format!("@everyone\n```rust\n{}```", "let x = 1;\n".repeat(300)));
    discord.world().retry_afters.extend([Some(1.5), None]);
    discord.say(ANN_ID, LOBBY, &format!("<@{BOT}> code, please"), Value::Null);
    g.await_status("429");
    assert!(discord.wait_for(LOBBY, 2).starts_with("```rust\nlet x"));
    g.settle();
    assert_eq!(discord.sent_to(LOBBY).concat().matches("let x = 1;").count(), 300);
    let world = discord.world();
    assert!(world.sent.iter().all(|sent| sent["allowed_mentions"] == json!({"parse": [], "replied_user": false})));
    assert_eq!(world.impatient, 0);
}

#[test]
fn a_dropped_or_silent_socket_is_resumed() {
    let (g, discord) = started();
    for (nth, order) in [Order::Drop, Order::GoSilent, Order::Close(4000)].into_iter().enumerate() {
        discord.world().order = Some(order);
        until("the order to be carried out", || holds(discord.world().order.is_none()));
        discord.ask(100 + nth as i64, "Said while the socket is down");
    }
    g.settle();
    let world = discord.world();
    assert!(world.resumed >= 3);
    assert_eq!((world.identified, world.sent.len()), (1, 3));
}

#[test]
fn a_restart_resumes_and_a_lost_session_is_caught_up() {
    let (g, discord) = started();
    discord.ask_in(ANN_ID, LOBBY, &format!("<@{BOT}> hello"));
    g.model.stall(true);
    discord.say(ANN_ID, &direct(ANN_ID), "In mid-message", Value::Null);
    until("the model to be asked", || g.model.prompt_with("In mid-message"));
    let g = g.kill();
    g.model.stall(false);
    discord.say(BOB_ID, &direct(BOB_ID), "A newcomer", Value::Null);
    let g = g.start();
    discord.wait_for(&direct(BOB_ID), 1);
    g.settle();

    let g = g.kill();
    discord.world().session = None;
    discord.say(ANN_ID, &direct(ANN_ID), "During downtime", Value::Null);
    (0..130).for_each(|_| discord.say(BOB_ID, LOBBY, "Chatter", Value::Null));
    discord.say(BOB_ID, LOBBY, &format!("<@{BOT}> on the second page"), Value::Null);
    let g = g.start();
    g.await_connected();
    g.settle();
    assert_eq!([&direct(ANN_ID), &direct(BOB_ID), LOBBY].map(|channel| discord.sent_to(channel).len()), [2, 1, 2]);
}

#[test]
fn a_revoked_token_is_named_and_loses_nothing() {
    let (g, discord) = started();
    discord.ask(ANN_ID, "Before");
    discord.world().token = "new".into();
    discord.world().order = Some(Order::Close(4004));
    g.await_status("401");
    discord.say(ANN_ID, &direct(ANN_ID), "Meanwhile", Value::Null);
    g.ask(&Letter::new(ANN, "Mail still flows"));
    g.set_secret("DISCORD", "new");
    discord.wait_for(&direct(ANN_ID), 2);
    assert!(!g.log().contains(TOKEN));
}

#[test]
fn a_mention_of_the_bots_own_role_is_a_mention() {
    let ((g, discord), asked) = (started(), word());
    let mentioning = |role: &str, text: &str| {
        discord.say(ANN_ID, LOBBY, &format!("<@&{role}> {text}"), json!({"mention_roles": [role]}))
    };
    mentioning("50", "For the staff");
    mentioning(BOTS_ROLE, &asked);
    assert_eq!(discord.wait_for(LOBBY, 1), format!("Seen: {asked}"));
    assert!(g.model.prompt_with("<@").is_none());
}
