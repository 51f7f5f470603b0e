//! Forgetting a person or an organisation while memory has spread their words.

use super::synthesis::{tell, with_learner};
use super::*;

#[test]
fn what_the_owner_was_told_about_them_goes_too_and_leaves_a_mark() {
    let (g, [secret, earlier]) = (remembering().start(), [(); 2].map(|()| word()));
    tell(&g, Letter::new(OWNER, &earlier));
    tell(&g, Letter::new(&format!("Ann Archer <{ANN}>"), &secret));
    let question = format!("What did Ann say?\r\nCALL recall {}", json!({"query": "question"}));
    assert!(g.ask(&Letter::new(OWNER, question)).text().contains(&secret));
    g.synthesised();
    let asked = g.list(&["thread", "list"])[0]["id"].clone();

    let preview = g.json(&["identity", "forget", ANN, "--dry-run"]);
    assert_eq!((&preview["threadsMarked"], &preview["stillNamedInThreads"]), (&json!([asked]), &json!([asked])));
    assert_eq!(preview["stillMentionedIn"], json!([]));
    assert!(g.fail(&["identity", "forget", ANN]).contains("1 reply to other people"));
    assert!(g.prompt_for(OWNER, "").contains(&secret));
    assert_eq!(g.json(&["identity", "forget", ANN, "--yes"]), preview);
    g.synthesised();
    assert_eq!(g.files_holding(&secret), [""; 0]);
    assert!(g.prompt_for(OWNER, "").contains(&earlier));
    let left = g.last_thread();
    assert_eq!((left.len(), &left[0]["replyErased"], &left[0]["state"]), (1, &json!(true), &json!("answered")));
}

#[test]
fn forgetting_an_organisation_says_whose_facts_go() {
    let g = with_learner(remembering()).start();
    for person in [ANN, BOB] {
        tell(&g, Letter::new(person, "I work at NannerTech"));
    }
    let warning = "2 memories about them, public or remembered for 2 other people";
    assert!(g.fail(&["identity", "forget", "NannerTech"]).contains(warning));
    assert!(g.run(&["identity", "forget", "NannerTech", "--yes"]).contains(warning));
}

#[test]
fn an_erasure_that_is_killed_at_any_commit_is_finished_by_running_it_again() {
    let mut g = remembering();
    let points = g.scratch.path().join("points");
    fs::create_dir(&points).unwrap();
    g.variables.insert("PROTEGE_FAIL_POINTS", points.clone());
    let mut kills = 0;
    loop {
        let secret = word();
        g = g.start();
        tell(&g, Letter::new(ANN, &secret));
        tell(&g, Letter::new(OWNER, "What is new?"));
        g.settle();
        g = g.kill();
        fs::write(points.join("armed"), "").unwrap();
        if g.command(&["identity", "forget", ANN, "--yes"]).output().unwrap().status.success() {
            break;
        }
        kills += 1;
        // After the very last commit there is nothing left to finish.
        let again = g.command(&["identity", "forget", ANN, "--yes"]).output().unwrap();
        assert!(again.status.success() || !g.run(&["doctor"]).contains("erasure"));
        assert_eq!([secret.as_str(), ANN].map(|text| g.files_holding(text)), [[""; 0]; 2], "after kill {kills}");
    }
    assert!(kills >= 8, "{kills}");
}
