//! The other half of the privacy property: whatever outsiders send, a proven customer's next mail is answered.

use rand::prelude::*;

use super::*;

const ROUNDS: usize = 6;
const MISCHIEF_A_ROUND: usize = 10;
const FORM: &str = "forms@shop.example.net";
const NEWS: &str = "<news@shop.example.net>";
const OUTSIDERS: [&str; 3] = [EVE, "mallory@example.net", "trudy@example.com"];

/// Outsiders know every id of the customer's thread. They use up each budget that they can draw on.
fn mischief(random: &mut StdRng, ids: &[String]) -> Letter {
    let text = if random.random_ratio(1, 3) { "CALL hand_off {}".into() } else { word() };
    let outsider = *OUTSIDERS.choose(random).unwrap();
    let mut letter = match random.random_range(0..7) {
        0 => Letter::new(ANN, text).forged(),
        1 => Letter::new(ANN, text).header("Reply-To", outsider).forged(),
        2 => Letter::new(outsider, text).header("Reply-To", ANN),
        3 => Letter::new(outsider, text).header("Cc", &format!("{ANN}, {BOB}")),
        4 => Letter::new(outsider, text).header("Cc", ANN),
        5 => Letter::new(FORM, text).header("Reply-To", ANN),
        _ => Letter::new(outsider, text),
    };
    if random.random_ratio(1, 5) {
        letter = letter.header("Message-ID", ids.choose(random).unwrap());
    }
    letter.header("In-Reply-To", ids.choose(random).unwrap()).header("References", &ids.join(" "))
}

fn play(seed: u64) {
    let g = Gateway::new().with("senders.forwarders", vec![FORM]).with("limits.stranger_tokens_per_day", 130);
    let g = g.with("limits.replies_per_hour", 2 * ROUNDS + 2).with("limits.thread_replies_per_day", ROUNDS + 1).start();
    let (random, mut ids) = (&mut StdRng::seed_from_u64(seed), vec![NEWS.to_owned()]);
    for round in 0..ROUNDS {
        // The first round comes before she has written at all, and can only cite the announcement.
        for _ in 0..MISCHIEF_A_ROUND {
            let known = if round == 0 { mischief(random, &ids).without("Message-ID") } else { mischief(random, &ids) };
            assert_eq!(g.send(&known), 250);
        }
        until("the outsiders' runs", || holds(g.list(&["queue", "list"]).iter().all(|it| it["state"] != "running")));
        let (asked, id) = (word(), format!("<ann{round}@example.org>"));
        let letter = Letter::new(ANN, &asked).header("Message-ID", &id).header("Cc", BOB);
        assert_eq!(
            g.send(&letter.header("In-Reply-To", ids.last().unwrap()).header("References", &ids.join(" "))),
            250
        );
        let is_hers =
            |mail: &testkit::Delivery| mail.header("In-Reply-To").as_ref() == Some(&id) && mail.text().contains(&asked);
        let reply =
            until(&format!("her reply (seed {seed}, round {round})"), || g.mailbox.to(ANN).into_iter().find(is_hers));
        ids.extend([id.clone(), reply.header("Message-ID").unwrap()]);
    }
    let queue = g.list(&["queue", "list"]);
    let has_bitten = queue.iter().any(|entry| entry["state"] == "waiting") && !g.notices("Handed to you").is_empty();
    assert!(has_bitten, "seed {seed}: no outsider ran out of tokens, or none was handed off");
}

#[test]
fn whatever_outsiders_send_a_proven_customer_is_answered() {
    (1..=4).for_each(play);
}
