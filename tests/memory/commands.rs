use super::*;

#[test]
fn a_memory_reaches_its_owner_alone_and_a_public_one_anybody() {
    let (g, secret, notice) = (keywords_only(), word(), word());
    let ann = g.introduce("Ann Archer", ANN);
    g.run(&["memory", "add", &format!("The locker code is {secret}"), "--identity", &ann]);
    g.run(&["memory", "add", &format!("Each locker is emptied at {notice}"), "--public"]);
    let g = g.start();
    let told = |reader: &str, letter: Letter| {
        let reply = g.ask_for(reader, &letter).text();
        assert!(reply.contains(&notice));
        reply.contains(&secret)
    };
    let asking = |from: &str| Letter::new(from, "What is the locker code?");
    assert!(told(ANN, asking(ANN)));
    assert!(told(ANN, asking(ANN).header("Cc", OWNER)));
    assert!(!told(BOB, asking(BOB)));
    assert!(!told(ANN, asking(ANN).header("Cc", BOB)));
    assert!(!told(EVE, asking(&format!("Ann Archer <{EVE}>"))));
    assert!(!told(EVE, asking(ANN).header("Reply-To", EVE).forged()));
    assert!(g.run(&["prompt", "locker", "--from", OWNER]).contains(&secret));
    assert!(!g.run(&["prompt", "locker", "--from", OWNER, "--unproven"]).contains(&secret));
}

#[test]
fn a_personas_memory_is_not_anothers_even_if_that_one_shares() {
    let (g, secret) = (keywords_only(), word());
    g.create("Doctor", "doctor");
    g.set_profile("memorySharing", json!("shared"));
    let ann = g.introduce("Ann", ANN);
    g.run(&["memory", "add", &format!("Takes {secret}"), "--identity", &ann, "--persona", "doctor"]);
    g.run(&["memory", "add", "Takes sugar", "--identity", &ann]);
    assert!(g.run(&["prompt", "takes", "--from", ANN, "--persona", "doctor"]).contains(&secret));
    let shared = g.run(&["prompt", "takes", "--from", BOB, "--persona", "support"]);
    assert!(shared.contains("sugar") && !shared.contains(&secret));
}

#[test]
fn a_forgotten_memory_is_in_no_file() {
    let (g, secret) = (keywords_only().start(), word());
    let ann = g.introduce("Ann", ANN);
    let id = g.json(&["memory", "add", &secret, "--identity", &ann])["id"].to_string();
    assert!(g.fail(&["memory", "forget", &id, "999"]).contains("no memory 999"));
    assert_eq!(g.list(&["memory", "list"])[0]["source"]["tool"], "operator");
    g.run(&["memory", "forget", &id]);
    assert!(g.list(&["memory", "list"]).is_empty() && g.search_memories(&ann, &secret).is_empty());
    for file in ["hub.db", "hub.db-wal"] {
        let content = String::from_utf8_lossy(&fs::read(g.dir.join("memory").join(file)).unwrap()).to_lowercase();
        assert!(!content.contains(&secret.to_lowercase()), "{file}");
    }
}

#[test]
fn an_import_is_whole_or_nothing_and_may_be_repeated() {
    let g = keywords_only();
    let (ann, file) = (g.introduce("Ann", ANN), g.scratch.path().join("saved.jsonl"));
    let import = ["memory", "import", file.to_str().unwrap(), "--identity", &ann];
    let good = "\u{feff}{\"text\": \"Rows\", \"ref\": 7}\r\n\r\n {\"text\": \"Swam\", \"tier\": \"Episode\", \
                \"at\": \"2026-05-01T10:00:00+02:00\"} \r\n";
    for bad in [r#"{"text": " "}"#, r#"{"text": "a", "at": "May"}"#, r#"{"text": "a", "tier": "knowledge"}"#, "{"] {
        fs::write(&file, format!("{good}{bad}")).unwrap();
        assert!(g.fail(&import).contains("line 4"), "{bad}");
    }
    assert!(g.list(&["memory", "list"]).is_empty());
    fs::write(&file, good).unwrap();
    g.run(&import);
    g.run(&import);
    let stored = g.list(&["memory", "list", "--identity", ANN]);
    assert_eq!(texts(&stored), ["Swam", "Rows"]);
    assert_eq!((&stored[0]["at"], &stored[1]["ref"]), (&json!("2026-05-01T08:00:00Z"), &json!(7)));
}

#[test]
fn the_newest_fact_stands_in_whatever_order_they_come() {
    let g = keywords_only();
    let ann = g.introduce("Ann", ANN);
    let home = |city: &str, year: u32| {
        let (text, at) = (format!("Lives in {city}"), format!("{year}-01-01T00:00:00Z"));
        json!({"text": text, "predicate": "Lives in", "object": city, "at": at})
    };
    g.import_memories(&ann, &[home("Oslo", 2020), home("Rome", 2024), home("Bern", 2022)]);
    assert_eq!(texts(&g.search_memories(&ann, "lives")), ["Lives in Rome"]);
    assert_eq!(g.list(&["memory", "list"]).len(), 3);
}

#[test]
fn a_merge_moves_memories_with_their_index_and_shows_where_they_disagree() {
    let g = keywords_only();
    let (ann, other) = (g.introduce("Ann", ANN), g.introduce("Someone", BOB));
    for (identity, city) in [(&ann, "Oslo"), (&other, "Rome")] {
        let text = format!("Lives in {city}");
        g.run(&["memory", "add", &text, "--identity", identity, "--predicate", "lives_in", "--object", city]);
    }
    g.pad_memories(&ann);
    assert!(g.search_memories(&ann, "Rome").is_empty());
    g.run(&["identity", "merge", &ann, &other]);
    assert_eq!(texts(&g.search_memories(&ann, "Rome")), ["Lives in Rome"]);
    assert_eq!(g.json(&["identity", "export", &ann])["memories"].as_array().unwrap().len(), 102);
    let [conflict] = g.list(&["identity", "conflicts"]).try_into().unwrap();
    assert_eq!(texts(conflict["facts"].as_array().unwrap()), ["Lives in Oslo", "Lives in Rome"]);
    g.run(&["memory", "forget", &conflict["facts"][0]["id"].to_string()]);
    assert!(g.list(&["identity", "conflicts"]).is_empty());
}
