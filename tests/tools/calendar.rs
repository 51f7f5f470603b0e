//! Meetings, with Radicale as the calendar and Python's `icalendar` as the reader of what is sent.

use std::io::Write;
use std::process::{Command, Stdio};

use chrono::{Datelike, Days, NaiveDate, Utc, Weekday};
use testkit::Delivery;

use super::errands::give;
use super::*;
use crate::support::http::{Served, fetch};

const PYTHON: &str = "/usr/bin/python3";
const READER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/read_invitation.py");

fn has_reader() -> bool {
    testkit::installed(PYTHON, &["-c", "import icalendar"])
}

fn read(mail: &Delivery) -> Value {
    let mut reader = Command::new(PYTHON).arg(READER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    reader.stdin.take().unwrap().write_all(&mail.raw).unwrap();
    serde_json::from_slice(&reader.wait_with_output().unwrap().stdout).unwrap()
}

fn a_tuesday() -> NaiveDate {
    (Utc::now().date_naive() + Days::new(3)).iter_days().find(|day| day.weekday() == Weekday::Tue).unwrap()
}

fn calendar(method: &str, event: &str) -> String {
    format!("BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:test\n{method}BEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n")
        .replace('\n', "\r\n")
}

/// Every Tuesday from nine to twelve in Tokyo, since long ago.
fn weekly(title: &str) -> String {
    let times = "DTSTART:20200107T000000Z\nDTEND:20200107T030000Z\nRRULE:FREQ=WEEKLY";
    calendar("", &format!("UID:weekly\nDTSTAMP:20200101T000000Z\n{times}\nSUMMARY:{title} & more"))
}

fn in_tokyo(source: Value) -> Gateway {
    let g = Gateway::new();
    g.set_profile("timezone", json!("Asia/Tokyo"));
    g.set_profile("calendar", source);
    g
}

fn radicale(folder: &std::path::Path, title: &str) -> (Process, String) {
    let (port, users) = (testkit::free_port(), folder.join("users"));
    fs::write(&users, "olga:secret").unwrap();
    let mut command = Command::new("radicale");
    command.args(["--config", "", "--hosts", &format!("127.0.0.1:{port}"), "--auth-type", "htpasswd"]);
    command.args(["--auth-htpasswd-encryption", "plain", "--auth-htpasswd-filename"]).arg(users);
    let process = Process(command.arg("--storage-filesystem-folder").arg(folder.join("collections")).spawn().unwrap());
    until("radicale to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    let (url, login) = (format!("http://127.0.0.1:{port}/olga/work/"), [("Authorization", "Basic b2xnYTpzZWNyZXQ=")]);
    assert_eq!(fetch("MKCALENDAR", &url, &login, String::new()).status, 201);
    assert_eq!(fetch("PUT", &format!("{url}weekly.ics"), &login, weekly(title)).status, 201);
    (process, url)
}

#[test]
fn a_meeting_is_arranged_with_an_outsider_across_a_kill_and_ends_in_an_invitation() {
    if !has_reader() || !testkit::installed("radicale", &["--version"]) {
        return;
    }
    let (folder, title, day) = (tempfile::tempdir().unwrap(), word(), a_tuesday());
    let (_radicale, url) = radicale(folder.path(), &title);
    let g = in_tokyo(json!({"url": url, "caldav": true, "user": "olga", "passwordEnv": "CALENDAR_PASSWORD"}));
    g.set_secret("CALENDAR_PASSWORD", "secret");
    let g = g.start();
    let look = order("free_times", json!({"from": day, "days": 1}));
    assert_has(&g.result_of(&Letter::new(OWNER, &look)), &format!("{title} & more"));
    assert_has(&g.result_of(&Letter::new(OWNER, &look).header("Cc", EVE)), "only within an errand");

    let errand = json!({"with": [BOB], "brief": "Find us an hour", "tools": ["free_times", "invite"]});
    let first = g.ask_for(BOB, &give(OWNER, errand).header("To", BOB).header("Cc", SUPPORT));
    let from_bob = |text: String| Letter::new(BOB, text).answering(&first).header("Cc", OWNER);
    let slots = g.result_of(&from_bob(look));
    assert!(
        slots.ends_with(&format!(":\nTue {day} 12:00 to 17:00")) && !Model::prompt(&g.last_request()).contains(&title),
        "{slots}"
    );
    let invite = |time: &str| {
        order(
            "invite",
            json!({"title": "Tea, and cake", "start": format!("{day} {time}"), "minutes": 60, "with": [EVE]}),
        )
    };
    assert_has(&g.result_of(&from_bob(invite("11:30"))), "not free");
    assert_has(&g.result_of(&from_bob(invite("22:00"))), "outside working hours");

    // The gateway dies after both calls, before it has written its reply.
    let (before, outcome) = (g.mailbox.to(BOB).len(), order("end_errand", json!({"outcome": "Tuesday at two"})));
    g.model.script(|request| {
        results_in(request).last()?.contains("errand has ended").then(|| json!({"role": "assistant", "content": ""}))
    });
    g.send(&from_bob(invite("14:00") + &outcome));
    let invitation = read(&g.await_mail(BOB, "Invitation: Tea"));
    g.await_mail(OWNER, "has ended");
    g.await_failed_attempt();
    let g = g.kill();
    g.model.script(|_| None);
    let g = g.start();
    g.settle();
    assert_eq!(
        (g.mailbox.to(BOB).len(), g.notices("Invitation").len(), g.notices("has ended").len()),
        (before + 2, 1, 1)
    );
    let expected = json!({
        "method": "REQUEST", "uid": invitation["uid"], "sequence": 0, "summary": "Tea, and cake", "zones": ["Asia/Tokyo"],
        "start": format!("{day}T14:00:00+09:00"), "end": format!("{day}T15:00:00+09:00"), "organizer": format!("mailto:{SUPPORT}"),
        "attendees": {format!("mailto:{BOB}"): "NEEDS-ACTION", format!("mailto:{OWNER}"): "NEEDS-ACTION"},
    });
    assert_eq!(invitation, expected);

    let uid = invitation["uid"].as_str().unwrap();
    let answer = calendar("METHOD:REPLY\n", &format!("UID:{uid}\nATTENDEE;PARTSTAT=ACCEPTED:mailto:{BOB}"));
    let accepted = with_file(BOB, "Accepted", ("invite.ics", "text/calendar"), &answer);
    assert_has(&g.ask_for(OWNER, &accepted).header("Subject").unwrap(), "accepted");
    g.settle();
    assert_eq!(g.mailbox.to(BOB).len(), before + 2);

    g.call(OWNER, "invite", json!({"id": uid, "start": format!("{day} 15:00")}));
    let meetings = || g.json(&["identity", "forget", BOB, "--dry-run"])["meetingsForgotten"].clone();
    assert_eq!(meetings(), 1);
    g.call(OWNER, "invite", json!({"id": uid, "cancel": true}));
    assert_eq!(meetings(), 0);
    let [moved, cancelled] = ["Updated invitation", "Cancelled"].map(|subject| read(&g.await_mail(BOB, subject)));
    assert_eq!(
        json!([moved["uid"], moved["sequence"], moved["end"]]),
        json!([uid, 1, format!("{day}T16:00:00+09:00")])
    );
    assert_eq!(json!([cancelled["uid"], cancelled["sequence"], cancelled["method"]]), json!([uid, 2, "CANCEL"]));
}

#[test]
fn a_published_calendar_is_read_and_a_page_in_its_place_is_no_free_week() {
    let (title, day) = (word(), a_tuesday());
    let routes =
        axum::Router::new().route("/a.ics", axum::routing::get(weekly(&title))).fallback("<html>Log in</html>");
    let (site, look) = (Served::start(routes), json!({"from": day, "days": 1}));
    for (path, expected) in [("a.ics", "12:00 to 17:00"), ("b.ics", "not working")] {
        let g = in_tokyo(json!({"url": format!("{}/{path}", site.url())})).start();
        assert_has(&g.call(OWNER, "free_times", look.clone()), expected);
        assert_has(&g.call(ANN, "free_times", look.clone()), NOT_GRANTED);
    }
}

#[test]
fn a_forwarded_invitation_is_answered_in_the_owner_s_name() {
    let Some(g) = has_reader().then(Gateway::started) else { return };
    let event = format!(
        "UID:theirs\nSEQUENCE:3\nSUMMARY:Lunch\nDTSTART:20400101T110000Z\nDTEND:20400101T120000Z\nORGANIZER:mailto:{BOB}\n\
         ATTENDEE:mailto:{OWNER}\nATTENDEE:mailto:{ANN}"
    );
    let (accept, request) =
        (order("answer_invitation", json!({"answer": "accepted"})), calendar("METHOD:REQUEST\n", &event));
    let answer = read(&g.ask_for(BOB, &with_file(OWNER, &accept, ("invite.ics", "text/calendar"), &request)));
    assert_eq!(json!([answer["method"], answer["uid"], answer["sequence"]]), json!(["REPLY", "theirs", 3]));
    assert_eq!(answer["attendees"], json!({format!("mailto:{OWNER}"): "ACCEPTED"}));
}
