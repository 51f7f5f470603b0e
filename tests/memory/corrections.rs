//! What the operator corrects or forgets leaves the episodes and summaries too.

use rand::prelude::*;

use super::synthesis::{learned, tell, with_learner};
use super::*;

impl Gateway {
    /// The prompt of a new thread.
    pub(super) fn prompt_for(&self, from: &str, text: &str) -> String {
        self.run(&["prompt", text, "--from", from])
    }

    fn add_fact(&self, text: &str, whose: &[&str]) -> String {
        self.json(&[&["memory", "add", text], whose].concat())["id"].to_string()
    }
}

fn learned_id(g: &Gateway, text: &str) -> String {
    learned(g).iter().find(|fact| fact["text"].as_str().unwrap().contains(text)).unwrap()["id"].to_string()
}

#[test]
fn a_correction_leaves_the_new_words_alone_and_overrides_the_old_mail() {
    let (g, [old, new, order]) = (with_learner(remembering()).start(), [(); 3].map(|()| word()));
    let first = g.ask(&Letter::new(ANN, format!("I live in {old}. My order is {order}.")));
    g.synthesised();
    tell(&g, Letter::new(ANN, "Where will it go?"));
    let said = g.run(&["memory", "correct", &learned_id(&g, &old), &format!("lives_in {new}")]);
    assert!(said.contains("1 other memory") && said.contains("2 summaries"), "{said}");
    let is_corrected = |prompt: String| !prompt.contains(&old) && prompt.contains(&new) && prompt.contains(&order);
    assert!(is_corrected(g.prompt_for(ANN, "Where do I live, and what is my order?")));
    g.synthesised();

    let marker = word();
    tell(&g, Letter::new(ANN, &marker).answering(&first));
    let continued = g.model.prompt_with(&marker).unwrap();
    assert!(continued.contains(&old) && continued.contains("has since corrected or withdrawn"), "{continued}");
    assert!(continued.lines().any(|line| line.contains("correction, which overrides") && line.contains(&new)));
    assert!(is_corrected(g.prompt_for(ANN, "Where do I live, and what is my order?")));
    assert!(!fs::read_to_string(g.active_file()).unwrap().contains(&old));
    tell(&g, Letter::new(ANN, format!("After all: {old}")).answering(&first));
    assert!(g.prompt_for(ANN, "After all").contains(&old), "what she says again counts");
}

#[test]
fn a_corrected_fact_is_superseded_later_and_a_forgotten_one_restores_what_it_had_superseded() {
    let g = with_learner(remembering()).start();
    tell(&g, Letter::new(ANN, "I live in Oslo"));
    let bergen = g.json(&["memory", "correct", &learned_id(&g, "Oslo"), "lives_in Bergen"]);
    assert_eq!(
        (&bergen["edge"]["predicate"], &bergen["edge"]["object"]["name"]),
        (&json!("lives_in"), &json!("Bergen"))
    );
    assert_eq!(g.list(&["identity", "list", "--type", "place"])[0]["name"], "Bergen");
    for _ in 0..2 {
        tell(&g, Letter::new(ANN, "I live in Rome"));
    }
    assert!(!g.prompt_for(ANN, "live").contains("): lives_in Bergen"));

    let rome = learned_id(&g, "Rome");
    assert!(g.run(&["memory", "forget", &rome, "--dry-run"]).contains("“lives_in Bergen” stands again"));
    assert!(g.prompt_for(ANN, "live").contains("Rome"));
    g.run(&["memory", "forget", &rome]);
    let prompt = g.prompt_for(ANN, "I live in");
    assert!(prompt.contains("): lives_in Bergen") && !prompt.contains("Rome"), "{prompt}");
}

#[test]
fn a_fact_in_other_words_takes_its_whole_message_along() {
    let (g, secret) = (remembering(), word());
    g.model.script(|request| {
        is_learner(request).then(|| saying(json!({"facts": [{"text": "Has a heart condition"}]})))?
    });
    let g = g.start();
    tell(&g, Letter::new(ANN, format!("Ich bin herzkrank, {secret}")));
    g.run(&["memory", "forget", &learned_id(&g, "heart")]);
    assert!(!g.prompt_for(ANN, "Ich bin").contains("herzkrank"));
}

#[test]
fn a_run_that_read_a_fact_before_it_was_forgotten_leaves_it_in_no_summary() {
    let (g, secret) = (remembering().start(), word());
    let fact = g.add_fact(&secret, &["--identity", &g.introduce("Ann", ANN)]);
    g.model.stall(true);
    g.ask_stalled(&Letter::new(ANN, "Hello"));
    g.run(&["memory", "forget", &fact]);
    g.model.stall(false);
    assert!(g.mailbox.wait_for(ANN, 1).text().contains(&secret));
    g.synthesised();
    assert_eq!(g.list(&["memory", "summary", "list"]).len(), 1);
    assert!(!g.prompt_for(ANN, "Hello").contains(&secret));
}

#[test]
fn a_summary_that_is_edited_or_removed_stays_so() {
    let (g, [first, second, third, own]) = (remembering(), [(); 4].map(|()| word()));
    // Its replies repeat nothing, so a summary has only what it was made from.
    g.model.script(|request| (!is_summariser(request)).then(|| saying("Noted."))?);
    let g = g.start();
    let reply = g.ask(&Letter::new(ANN, &first));
    g.synthesised();
    let id = g.list(&["memory", "summary", "list", "--identity", ANN])[0]["id"].to_string();
    let holds_now = |text: &String| {
        tell(&g, Letter::new(ANN, text).answering(&reply));
        let summary = g.list(&["memory", "summary", "list"])[0]["text"].to_string();
        [&first, &own, &second, &third].map(|word| summary.contains(word))
    };
    g.run(&["memory", "summary", "edit", &id, &own]);
    assert_eq!(holds_now(&second), [false, true, true, false]);
    g.run(&["memory", "summary", "remove", &id]);
    assert!(g.list(&["memory", "summary", "list"]).is_empty());
    assert_eq!(holds_now(&third), [false, false, false, true]);
}

#[test]
fn a_dropped_reply_is_nothing_that_the_persona_said() {
    let (g, unsent) = (remembering().with("retry.first_delay", "1h").start(), word());
    let promise = unsent.clone();
    g.model.script(move |request| (!is_summariser(request) && !is_learner(request)).then(|| saying(&promise))?);
    g.mailbox.refuse(ANN, 451);
    g.send(&Letter::new(ANN, "Hello"));
    g.await_failed_attempt();
    g.synthesised();
    let thread = g.list(&["thread", "list"])[0]["id"].as_str().unwrap().to_owned();
    let prompt = || g.run(&["prompt", "--thread", &thread, "--from", ANN]);
    assert_eq!(prompt().matches(&unsent).count(), 2);
    g.run(&["queue", "drop", &g.queued("outbound", "waiting")]);
    assert!(!prompt().contains(&unsent));
    g.synthesised();
    assert!(prompt().contains("this thread so far") && !prompt().contains(&unsent));
}

#[test]
fn an_attribute_is_known_when_the_reply_goes_to_that_person_alone() {
    let g = Gateway::new();
    g.run(&["identity", "add", "Ann", "--channel", ANN, "--attribute", "plan=gold"]);
    assert!(g.prompt_for(ANN, "").contains(r#"{"plan":"gold"}"#));
    assert!(!g.run(&["prompt", "--from", ANN, "--cc", BOB]).contains("gold"));
}

/// Facts of each kind are added, used in new and old threads and by tools, corrected and forgotten, in any order.
#[test]
fn no_sequence_brings_a_withdrawn_word_back() {
    const PEOPLE: [&str; 3] = [ANN, BOB, OWNER];
    for seed in 0..2 {
        let (g, mut random) =
            (with_learner(remembering().with("limits.enabled", false)).start(), StdRng::seed_from_u64(seed));
        for person in [ANN, BOB] {
            g.introduce(person.split('@').next().unwrap(), person);
        }
        let (mut standing, mut withdrawn, mut replies) = (Vec::<(String, String)>::new(), Vec::new(), Vec::new());
        for step in 0..40 {
            let (person, new) = (*PEOPLE.choose(&mut random).unwrap(), word());
            match random.random_range(0..9) {
                0 => standing.push((g.add_fact(&format!("Code {new}"), &["--identity", person]), new)),
                1 => standing.push((g.add_fact(&format!("Hello {new}"), &["--public"]), new)),
                2 => {
                    tell(&g, Letter::new(person, format!("I live in {new}")));
                    standing.push((learned_id(&g, &new), new));
                }
                3 if !replies.is_empty() => {
                    let (person, reply): &(&str, _) = replies.choose(&mut random).unwrap();
                    g.ask(&Letter::new(person, "Hello again").answering(reply));
                }
                4 => {
                    let tool = ["recall", "search_email"].choose(&mut random).unwrap();
                    g.ask(&Letter::new(person, format!("CALL {tool} {}", json!({"query": "seen code live"}))));
                }
                choice @ (5 | 6) if !standing.is_empty() => {
                    let (id, old) = standing.swap_remove(random.random_range(0..standing.len()));
                    match choice {
                        5 => drop(g.run(&["memory", "forget", &id])),
                        _ => standing.push((g.json(&["memory", "correct", &id, &new])["id"].to_string(), new)),
                    }
                    withdrawn.push(old);
                }
                _ => replies.push((person, g.ask(&Letter::new(person, "Hello, what code, and where do I live?")))),
            }
            if random.random_bool(0.5) {
                g.synthesised();
            }
            for reader in [person, OWNER] {
                let prompt = g.prompt_for(reader, "Hello, what code, and where do I live?");
                assert!(
                    withdrawn.iter().all(|word| !prompt.contains(word)),
                    "{seed}, step {step}: {withdrawn:?}\n{prompt}"
                );
            }
        }
        assert!(withdrawn.len() > 3);
    }
}

#[test]
fn what_else_a_mail_or_the_operator_has_said_is_kept() {
    let g = remembering();
    let facts = ["Lives in Oslo", "Is allergic to almonds", "Is allergic to eggs"].map(|text| json!({"text": text}));
    g.model.script(move |request| is_learner(request).then(|| saying(json!({"facts": facts})))?);
    let g = g.start();
    let text =
        "I live in Oslo and am allergic to almonds. I am allergic to eggs too. Send the cake to the Oslo office.";
    tell(&g, Letter::new(ANN, text));
    let summary = g.list(&["memory", "summary", "list"])[0]["id"].to_string();
    g.run(&["memory", "summary", "edit", &summary, "The Oslo cake is paid in full."]);
    g.run(&["memory", "correct", &learned_id(&g, "Oslo"), "Lives in Bergen"]);
    g.run(&["memory", "forget", &learned_id(&g, "almonds")]);
    g.synthesised();
    let prompt = g.prompt_for(ANN, "My cake");
    assert!(
        ["allergic to eggs too", "the […] office", "cake is paid in full"].iter().all(|kept| prompt.contains(kept)),
        "{prompt}"
    );
    assert!(!prompt.contains("Oslo") && !prompt.contains("almond"), "{prompt}");
}
