use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_file_is_written_edited_listed_searched_and_read() {
    let g = Gateway::started();
    let results = g.calls(
        &Letter::new(OWNER, "Plan"),
        &[
            ("write_file", json!({"path": "plans/may.md", "content": "one\ntwo (2)\ntwo\n"})),
            ("edit_file", json!({"path": "plans/may.md", "old_text": "two", "new_text": "2"})),
            ("edit_file", json!({"path": "plans/may.md", "old_text": "one", "new_text": "uno"})),
            ("glob", json!({"pattern": "**/*.md"})),
            ("glob", json!({"pattern": "*.md"})),
            ("search", json!({"query": "TWO (", "path": "plans"})),
            ("read_file", json!({"path": "./plans/may.md"})),
            ("write_file", json!({"path": "top", "content": "t"})),
        ],
    );
    assert_has(&results[1], "occurs 2 times");
    assert_eq!(results[3..7], ["plans/may.md", "No file matches.", "plans/may.md:2: two (2)", "uno\ntwo (2)\ntwo"]);
    assert_eq!(fs::read(g.own_file("top")).unwrap(), b"t");
}

#[test]
fn a_file_saved_on_windows_reads_the_same_and_keeps_its_line_ends() {
    let g = Gateway::started();
    fs::write(g.own_file("a.txt"), "\u{feff}one\r\ntwo\r\n").unwrap();
    assert_eq!(g.call(OWNER, "read_file", json!({"path": "a.txt"})), "one\ntwo");
    g.call(OWNER, "edit_file", json!({"path": "a.txt", "old_text": "one\ntwo", "new_text": "1\n2"}));
    assert_eq!(fs::read_to_string(g.own_file("a.txt")).unwrap(), "\u{feff}1\r\n2\r\n");
}

#[test]
fn no_path_or_link_leads_out_of_the_folder() {
    let (g, secret) = (Gateway::started(), word());
    let outside = g.scratch.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("secret"), &secret).unwrap();
    symlink(&outside, g.own_file("folder")).unwrap();
    symlink("../../../../outside/secret", g.own_file("link")).unwrap();
    let paths = ["../../../../outside/secret", "folder/secret", "link", outside.join("secret").to_str().unwrap()]
        .map(String::from);
    for path in paths {
        let results = g.calls(
            &Letter::new(OWNER, "Look"),
            &[
                ("read_file", json!({"path": path})),
                ("edit_file", json!({"path": path, "old_text": "W", "new_text": "w"})),
                ("send_email", json!({"to": [OWNER], "body": "Here", "attachments": [path]})),
                ("search", json!({"query": "W"})),
                ("glob", json!({"pattern": "**/*"})),
                ("write_file", json!({"path": path, "content": "x"})),
            ],
        );
        results[..3].iter().for_each(|result| assert_has(result, "Error"));
        assert_eq!(results[3], "No line matches.");
        assert!(!results[4].contains("secret"));
    }
    assert_eq!(fs::read_to_string(outside.join("secret")).unwrap(), secret);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert!(g.model.prompt_with(&secret).is_none());
}

#[test]
fn a_long_file_comes_in_pages_and_a_huge_one_is_refused() {
    let g = Gateway::new().with("tools.result_tokens", 300).start();
    fs::write(g.own_file("long"), format!("{}the end", "注文 word ".repeat(70))).unwrap();
    let first = g.call(OWNER, "read_file", json!({"path": "long"}));
    assert!(first.len() < 1200 && !first.contains("the end"));
    let offset = first.trim_end_matches(']').rsplit(' ').next().unwrap();
    assert!(g.call(OWNER, "read_file", json!({"path": "long", "offset": offset})).ends_with("the end"));
    fs::File::create(g.own_file("huge")).unwrap().set_len(1 << 32).unwrap();
    assert_has(&g.call(OWNER, "read_file", json!({"path": "huge"})), "at most 10 MiB");
}
