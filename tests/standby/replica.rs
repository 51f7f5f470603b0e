//! Litestream, with a folder as the replica.

use super::*;

fn replicated() -> Option<Gateway> {
    testkit::installed("litestream", &["version"]).then_some(())?;
    let g = Gateway::new();
    let replica = beside(&g, "replica");
    Some(g.with("standby.replica", replica))
}

fn replica(g: &Gateway) -> Value {
    g.json(&["status"])["standby"]["replica"].take()
}

/// Waits for a round that has begun after this call.
#[track_caller]
fn await_replica(g: &Gateway) {
    let now = chrono::Utc::now();
    fs::write(g.file("touched"), now.to_string()).unwrap();
    until("the replica to catch up", || {
        let status = replica(g);
        let at: chrono::DateTime<chrono::Utc> = status["completeAt"].as_str()?.parse().ok()?;
        holds(at > now && status["lagSeconds"] == 0)
    });
}

fn replace(g: Gateway) -> Gateway {
    let g = lose(g);
    assert_eq!(g.json(&["standby", "restore", &beside(&g, "replica")])["isAtCheckpoint"], true);
    g.start()
}

#[test]
fn a_standby_has_the_mail_the_files_and_the_waiting_work_and_can_be_lost_in_turn() {
    let Some(g) = replicated().map(Gateway::start) else { return };
    let [known, waiting] = [(); 2].map(|()| word());
    let reply = g.ask(&Letter::new(ANN, &known));
    let attachment = g.dir.join("memory").join(&g.persona).join("attachments/a.txt");
    postal::files::write_atomic(&attachment, b"Tea").unwrap();
    fs::write(g.file("outdated.md"), "Old").unwrap();
    await_replica(&g);
    fs::remove_file(g.file("outdated.md")).unwrap();
    let sales = g.create("Sales", "sales");
    g.model.stall(true);
    g.ask_stalled(&Letter::new(BOB, &waiting));
    await_replica(&g);
    assert!(g.run(&["status"]).contains("Replica   "));
    assert!(g.fail(&["standby", "restore", &beside(&g, "replica")]).contains("nothing is overwritten"));

    let g = replace(g);
    g.model.stall(false);
    assert!(g.mailbox.wait_for(BOB, 1).text().contains(&waiting));
    assert_eq!((fs::read(&attachment).unwrap(), g.file("outdated.md").exists()), (b"Tea".to_vec(), false));
    assert!(g.dir.join("personas").join(sales).join("passport.key").exists());
    g.settle();
    await_replica(&g);

    let g = replace(g);
    assert!(g.ask(&Letter::new(ANN, "Again").answering(&reply)).text().contains(&known));
    g.settle();
    assert_eq!(g.mailbox.to(BOB).len(), 1);
}

#[test]
fn no_commit_is_missed_when_a_long_write_ahead_log_is_started_afresh() {
    let Some(g) = replicated().map(Gateway::start) else { return };
    let file = g.dir.join("memory/hub.db");
    let hub = rusqlite::Connection::open(&file).unwrap();
    hub.execute_batch("CREATE TABLE filler (bytes BLOB)").unwrap();
    await_replica(&g);
    // The log's header holds a salt that changes whenever the log restarts.
    let salt = || {
        let mut header = [0; 24];
        std::io::Read::read_exact(&mut fs::File::open(file.with_extension("db-wal")).unwrap(), &mut header).unwrap();
        header
    };
    let mut rows = 0;
    for _ in 0..2 {
        let before = salt();
        rows += hub.execute("INSERT INTO filler VALUES (zeroblob(40000000))", []).unwrap();
        until("the log to restart", || {
            rows += hub.execute("INSERT INTO filler VALUES (randomblob(5000))", []).unwrap();
            holds(salt() != before)
        });
    }
    drop(hub);
    g.ask(&Letter::new(ANN, "Hello"));
    g.settle();
    await_replica(&g);
    assert!(!g.log().contains("the replica is not being written"), "{}", g.log());

    let g = lose(g);
    g.run(&["standby", "restore", &beside(&g, "replica")]);
    let count = "SELECT count(*) FROM filler";
    let restored: i64 = rusqlite::Connection::open(&file).unwrap().query_row(count, [], |row| row.get(0)).unwrap();
    assert_eq!((restored, g.last_thread().len()), (rows as i64, 2));
}

#[test]
fn erasure_works_beside_litestream_and_reaches_the_standby() {
    let (Some(g), secret) = (replicated().map(Gateway::start), word()) else { return };
    g.ask(&Letter::new(ANN, &secret));
    g.ask(&Letter::new(BOB, "Hello"));
    g.settle();
    await_replica(&g);
    g.run(&["identity", "forget", ANN, "--yes"]);
    await_replica(&g);
    let file = beside(&g, "backup.tgz");
    assert_eq!(g.json(&["backup", &file])["leftOut"], json!([]));
    let names = std::process::Command::new("tar").args(["tzf", &file]).output().unwrap().stdout;
    assert!(!String::from_utf8(names).unwrap().contains("/."));

    let g = lose(g);
    g.run(&["standby", "restore", &beside(&g, "replica")]);
    assert_eq!((g.files_holding(&secret), g.last_thread().len()), (Vec::new(), 2));
}

#[test]
fn the_replica_can_move_to_another_folder_after_an_erasure() {
    let Some(g) = replicated() else { return };
    let (first, second) = (beside(&g, "first"), beside(&g, "replica"));
    let g = g.with("standby.replica", first).start();
    g.ask(&Letter::new(ANN, "Hello"));
    g.settle();
    await_replica(&g);
    g.run(&["identity", "forget", ANN, "--yes"]);
    g.ask(&Letter::new(BOB, "Hello"));
    g.settle();
    await_replica(&g);

    let mut g = g.with("standby.replica", second);
    assert!(g.run(&["status"]).contains("has not been written"));
    assert!(g.process.take().unwrap().terminate().success());
    let g = g.start();
    await_replica(&g);
    assert_eq!(replace(g).last_thread().len(), 2);
}

#[test]
fn a_gateway_does_not_write_over_the_replica_of_another() {
    let Some(mut g) = replicated().map(Gateway::start) else { return };
    g.ask(&Letter::new(ANN, "Hello"));
    // An orderly stop leaves the replica complete.
    assert!(g.process.take().unwrap().terminate().success());
    let standby = lose(Gateway::empty());
    assert!(standby.fail(&["standby", "restore", &beside(&g, "elsewhere")]).contains("holds no replica"));
    standby.run(&["standby", "restore", &beside(&g, "replica")]);
    let mut standby = standby.start();
    standby.persona = g.persona.clone();
    assert_eq!(standby.last_thread().len(), 2);
    await_replica(&standby);
    assert!(g.fail(&["serve"]).contains("another gateway has written the replica"));
    assert!(g.fail(&["doctor"]).contains("a standby has taken over"));
}

#[test]
fn a_replica_that_cannot_be_written_holds_up_no_mail_and_is_reported() {
    let Some(g) = replicated() else { return };
    fs::write(beside(&g, "replica"), "A file is in the way").unwrap();
    let g = g.start();
    g.ask(&Letter::new(ANN, "Hello"));
    until("the notice", || g.notices("replica is falling behind").pop());
    assert!(g.fail(&["doctor"]).contains("FAULT   replica"));
    fs::remove_file(beside(&g, "replica")).unwrap();
    await_replica(&g);
    assert_eq!(replica(&g)["error"], Value::Null);
}
