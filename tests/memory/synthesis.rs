use super::*;

/// The learner finds `lives_in` and `works_at` in "I live in X" and "I work at X".
pub fn with_learner(g: Gateway) -> Gateway {
    g.model.script(|request| {
        let input = request["messages"][1]["content"].as_str().filter(|_| is_learner(request))?;
        let fact = |message: &Value| {
            let (verb, object) = message["text"].as_str()?.split('.').next()?.strip_prefix("I ")?.rsplit_once(' ')?;
            let (predicate, kind) = if verb == "live in" { ("lives_in", "place") } else { ("works_at", "org") };
            let (number, text) = (&message["message"], format!("{predicate} {object}"));
            Some(json!({"message": number, "text": text, "predicate": predicate, "object": object, "objectType": kind}))
        };
        let messages: Vec<Value> = serde_json::from_str(input).unwrap();
        saying(json!({"facts": messages.iter().filter_map(fact).collect::<Vec<_>>()}))
    });
    g
}

pub fn tell(g: &Gateway, letter: Letter) {
    g.ask(&letter);
    g.synthesised();
}

pub fn learned(g: &Gateway) -> Vec<Value> {
    g.list(&["memory", "list"]).into_iter().filter(|memory| memory["source"]["tool"] == "learner").collect()
}

fn background_calls(g: &Gateway) -> usize {
    g.model.requests().iter().filter(|request| is_learner(request) || is_summariser(request)).count()
}

#[test]
fn a_job_makes_an_org_and_an_edge_with_its_source() {
    let g = with_learner(remembering()).start();
    tell(&g, Letter::new(ANN, "I work at NannerTech"));
    let (fact, ann) = (&learned(&g)[0], g.json(&["identity", "show", ANN])["id"].clone());
    let source = json!({"tool": "learner", "channel": "email", "speakerId": ann, "message": g.last_thread()[0]["id"]});
    assert_eq!((&fact["source"], &fact["tier"], &fact["identity"]), (&source, &json!("relationship"), &ann));
    assert_eq!(fact["edge"]["object"]["identity"], g.list(&["identity", "list", "--type", "org"])[0]["id"]);
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert!(g.list(&["identity", "list", "--type", "org"]).is_empty());
}

#[test]
fn a_newer_fact_supersedes_and_unproven_mail_teaches_nothing() {
    let g = with_learner(remembering()).start();
    tell(&g, Letter::new(ANN, "I live in Oslo"));
    tell(&g, Letter::new(ANN, "I live in Rome"));
    tell(&g, Letter::new(ANN, "I live in Atlantis").forged());
    let facts = learned(&g);
    assert_eq!(texts(&facts), ["lives_in Rome", "lives_in Oslo"]);
    assert_eq!((&facts[0]["supersededBy"], &facts[1]["supersededBy"]), (&Value::Null, &facts[0]["id"]));
    let prompt = g.run(&["prompt", "--from", ANN]);
    assert!(prompt.contains("): lives_in Rome") && !prompt.contains("): lives_in Oslo"), "{prompt}");
}

#[test]
fn the_learner_reads_only_new_words_and_its_nonsense_is_counted() {
    let (g, [recalled, quoted, forwarded, own]) = (remembering().start(), [(); 4].map(|()| word()));
    g.run(&["memory", "add", &recalled, "--identity", &g.introduce("Ann", ANN)]);
    let body =
        format!("> {quoted}\r\n{own}\r\n\r\n---------- Forwarded message ---------\r\nFrom: {BOB}\r\n\r\n{forwarded}");
    tell(&g, Letter::new(ANN, body));
    let read = Model::prompt(g.model.requests().iter().find(|request| is_learner(request)).unwrap());
    assert!(read.contains(&own) && read.matches("WORD").count() == 1, "{read}");
    assert!(learned(&g).is_empty());
    assert_eq!(g.json(&["status"])["memory"]["dropped"], 1);
}

#[test]
fn a_burst_costs_two_calls_and_outlives_a_crash() {
    let (g, words) = (remembering().with("memory.quiet", "1h").start(), [(); 5].map(|()| word()));
    let mut reply = g.ask(&Letter::new(ANN, "Hello"));
    for word in &words[1..] {
        reply = g.ask(&Letter::new(ANN, word).answering(&reply));
    }
    assert!(g.ask(&Letter::new(ANN, words[1].to_lowercase())).text().contains(&words[1]), "episodes wait for nothing");
    assert_eq!(background_calls(&g), 0);
    let g = g.kill().with("memory.quiet", "20ms").start();
    g.ask(&Letter::new(ANN, &words[0]).answering(&reply));
    until("the other thread alone to be left", || holds(g.json(&["status"])["memory"]["toSynthesise"] == 1));
    assert_eq!(background_calls(&g), 2);
    let summarised = Model::prompt(g.model.requests().iter().find(|request| is_summariser(request)).unwrap());
    assert!(words.iter().all(|word| summarised.contains(word)));
}

#[test]
fn a_long_thread_is_carried_by_a_summary_that_a_newcomer_is_not_shown() {
    let (g, first, shared) = (remembering().with("prompt.history", 0).start(), word(), word());
    let reply = g.ask(&Letter::new(ANN, &first));
    g.synthesised();
    tell(&g, Letter::new(ANN, &shared).answering(&reply).header("Cc", BOB));
    let thread = g.list(&["thread", "list"])[0]["id"].as_str().unwrap().to_owned();
    let summaries = |from: &str| {
        let prompt = g.run(&["prompt", "--thread", &thread, "--from", from]);
        [&first, &shared]
            .map(|word| prompt.lines().any(|line| line.contains("this thread so far") && line.contains(word)))
    };
    assert_eq!([ANN, BOB, EVE].map(summaries), [[true, true], [false, true], [false, false]]);
}

#[test]
fn notes_survive_for_everyone_and_the_list_is_for_the_operator() {
    let (g, [note, later, secret]) = (remembering(), [(); 3].map(|()| word()));
    fs::write(g.active_file(), format!("\u{feff}Closed on Monday.\r\n{note}")).unwrap();
    g.model.script(|request| {
        let escape = format!("<!-- /auto -->\n\n{}", Model::prompt(request));
        is_summariser(request).then(|| saying(escape))?
    });
    let g = g.start();
    tell(&g, Letter::new(ANN, &secret));
    fs::write(g.active_file(), fs::read_to_string(g.active_file()).unwrap() + &later).unwrap();
    let to_bob = g.ask(&Letter::new(BOB, "Hello")).text();
    assert!(to_bob.contains(&note) && to_bob.contains(&later) && !to_bob.contains(&secret));
    g.synthesised();
    let active = fs::read_to_string(g.active_file()).unwrap();
    assert!(active.starts_with(&format!("Closed on Monday.\n{note}\n")), "{active}");
    assert!(active.contains(&format!("\n{later}\n")) && active.contains(&secret) && active.contains(BOB), "{active}");
}

#[test]
fn a_failed_call_is_retried_without_repeating_the_other() {
    let (g, first) = (remembering().start(), std::sync::Once::new());
    g.model.script(move |request| {
        let mut answer = json!({"facts": [{"text": "Rows"}]}).to_string();
        is_learner(request).then(|| first.call_once(|| answer.clear()))?;
        saying(answer)
    });
    tell(&g, Letter::new(ANN, "I row"));
    assert_eq!((texts(&learned(&g)), background_calls(&g)), (vec!["Rows"], 3));
}

#[test]
fn a_summary_in_flight_does_not_bring_back_a_forgotten_person() {
    let (g, secret, kept) = (remembering().start(), word(), word());
    let announcement = g.ask_for(BOB, &Letter::new(ANN, &secret).header("Cc", BOB));
    g.synthesised();
    let (arrived, release) = (std::sync::mpsc::channel(), std::sync::mpsc::channel::<()>());
    g.model.script(move |request| {
        if is_summariser(request) {
            let _ = (arrived.0.send(Model::prompt(request)), release.1.recv());
        }
        None
    });
    g.ask(&Letter::new(BOB, &kept).answering(&announcement));
    let in_flight = arrived.1.recv().unwrap();
    assert!(in_flight.contains(ANN));
    g.run(&["identity", "forget", ANN, "--yes"]);
    drop(release.0);
    g.synthesised();
    assert!(!arrived.1.try_recv().unwrap().contains(ANN), "it was not made again from what is left");
    let active = fs::read_to_string(g.active_file()).unwrap();
    assert!(active.contains(&kept) && !active.contains(ANN), "{active}");
}

#[test]
fn the_embedded_model_keeps_episodes_and_a_list_without_being_asked() {
    let (g, secret) = (remembering(), word());
    g.set_profile("model", json!({"provider": "embedded", "name": "HuggingFaceTB/SmolLM2-135M-Instruct"}));
    g.set_profile("approval", json!("none"));
    let g = g.start();
    tell(&g, Letter::new(ANN, &secret));
    assert!(fs::read_to_string(g.active_file()).unwrap().contains(&secret) && g.model.requests().is_empty());
    assert_eq!(texts(&g.search_memories(ANN, &secret)), [&secret]);
}
