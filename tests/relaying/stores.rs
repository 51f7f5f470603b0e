//! What the relay's store promises. Every test runs on SQLite and on PostgreSQL.

use std::sync::Arc;

use futures_util::future::join_all;
use postal::address::Address;
use postal::db::now;
use postal::frame::Version;
use postal::frame::control::Status::{Deferred, Failed, Queued, Sent};
use postal::frame::control::{Outcome, Status};
use postal::key::{Passport, PublicKey};
use relay::config::{AliasPolicy, Database, Enrolment, Limits};
use relay::store::*;
use tempfile::TempDir;
use testkit::Postgres;

use crate::support::{ANN, BOB, SUPPORT};

const NETWORK: &str = "192.0.2.1";
const LATER: i64 = 4_000_000_000_000;

fn opened(url: Option<String>) -> (Arc<dyn Store>, TempDir) {
    let dir = TempDir::new().unwrap();
    (open_configured(dir.path(), &Database { url, ..Database::default() }).unwrap(), dir)
}

macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&*super::opened(None).0).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                let Some(server) = super::Postgres::start() else { return };
                super::$test(&*super::opened(Some(server.url())).0).await;
            })*
        }
    };
}

on_both_engines![
    keys_enrol_by_the_rules,
    an_alias_has_one_holder,
    letters_wait_in_order_until_removed,
    a_submission_is_queued_once_and_within_its_allowance,
    only_the_latest_attempt_settles,
    orders_reach_the_queue,
];

fn key(n: u8) -> PublicKey {
    Passport::from_seed(&[n; 32]).public_key()
}

fn address(text: &str) -> Address {
    text.parse().unwrap()
}

fn login(n: u8, aliases: &[&str]) -> Login {
    Login {
        version: Version::Two,
        claims: vec![(key(n), aliases.iter().map(ToString::to_string).collect())],
        release: Vec::new(),
        release_token: Some(format!("token {n}")),
        invite: None,
        network: NETWORK.into(),
        enrolment: Enrolment::Open,
        aliases: AliasPolicy::FirstCome,
        limits: Limits { aliases_per_key: 2, ..Limits::default() },
    }
}

/// Every code of refusal, joined by spaces.
async fn refusals(store: &dyn Store, login: Login) -> String {
    let verdicts = store.log_in(login).await.unwrap().into_iter();
    let codes = verdicts.flat_map(|it| it.error.into_iter().chain(it.refused_aliases.into_iter().map(|it| it.code)));
    codes.collect::<Vec<_>>().join(" ")
}

async fn holder(store: &dyn Store, name: &str) -> Option<PublicKey> {
    store.mailbox(name).await.unwrap().map(|mailbox| mailbox.key)
}

fn letter(sealed: &[u8]) -> NewLetter {
    let (key, sealed) = (key(1), sealed.into());
    NewLetter { key, sealed, for_version_1: false, bounce: None, correspondent: None, expires_at: LATER }
}

fn mail(id: &str, to: &[&str]) -> Submission {
    Submission {
        key: key(1),
        id: id.into(),
        mail_from: address(SUPPORT),
        senders: vec![address(SUPPORT)],
        recipients: to.iter().copied().map(address).collect(),
        raw: b"0123456789".into(),
        network: NETWORK.into(),
        limits: Limits { unsolicited_per_key: 3, ..Limits::default() },
    }
}

async fn submit(store: &dyn Store, mail: Submission) -> Vec<Status> {
    store.submit(mail).await.unwrap().iter().map(|outcome| outcome.status).collect()
}

async fn lease(store: &dyn Store, per_domain: usize) -> Vec<Delivery> {
    store.lease(Room { deliveries: 100, bytes: 1000, per_domain, busy: Default::default() }).await.unwrap().0
}

fn settlement(delivery: &Delivery, status: Status) -> Settlement {
    let Delivery { id, attempts, origin, recipients, .. } = delivery;
    let retry = Retry { recipients: recipients.clone(), due_at: LATER, error: "451 not\0now".into() };
    let finished = recipients.iter().filter(|_| status != Deferred).map(|to| Outcome::new(to, status, "")).collect();
    let (report, retry) = if status == Deferred { (None, Some(retry)) } else { (Some(letter(b"report")), None) };
    Settlement { delivery: *id, attempts: *attempts, origin: origin.clone(), finished, report, retry }
}

async fn total_bytes(store: &dyn Store) -> u64 {
    store.mailbox("support").await.unwrap().unwrap().total_bytes
}

async fn keys_enrol_by_the_rules(store: &dyn Store) {
    let invited = |n| Login { enrolment: Enrolment::Invite, invite: Some("code".into()), ..login(n, &[]) };
    assert_eq!(refusals(store, invited(1)).await, "invite_required");
    store.order(Order::Invite { code: "code".into(), keys: 1 }).await.unwrap();
    store.order(Order::InviteKey(key(3))).await.unwrap();
    for (n, expected) in [(1, ""), (1, ""), (2, "invite_required"), (3, "")] {
        assert_eq!(refusals(store, invited(n)).await, expected, "key {n}");
    }
    assert_eq!(refusals(store, Login { version: Version::One, ..login(1, &[]) }).await, "downgrade_refused");

    let limited = |n| Login { limits: Limits { new_keys_per_address: 2, ..Limits::default() }, ..login(n, &[]) };
    let verdicts = join_all((10..16).map(|n| refusals(store, limited(n)))).await;
    assert_eq!(verdicts.iter().filter(|code| *code == "too_many_new_keys").count(), 4, "{verdicts:?}");

    store.order(Order::Block { target: key(1).to_string(), reason: "spam".into() }).await.unwrap();
    assert_eq!(refusals(store, login(1, &[])).await, "blocked");
    assert!(store.mailbox(&key(1).to_string()).await.unwrap().unwrap().blocked);
    assert_eq!(store.blocks().await.unwrap()[0].reason, "spam");
    assert!(store.order(Order::Unblock { target: key(1).to_string() }).await.unwrap());
    assert!(!store.is_blocked(vec![key(1).to_string()]).await.unwrap());
    assert_eq!(store.overview().await.unwrap().keys, 4);
}

async fn an_alias_has_one_holder(store: &dyn Store) {
    let verdicts = join_all((10..18).map(|n| refusals(store, login(n, &["contested"])))).await;
    assert_eq!(verdicts.iter().filter(|code| *code == "taken").count(), 7, "{verdicts:?}");
    assert_eq!(refusals(store, login(1, &["a", "b", "c"])).await, "too_many");
    assert_eq!(refusals(store, login(1, &["b"])).await, "");
    assert_eq!((holder(store, "a").await, holder(store, "b").await), (None, Some(key(1))));

    assert_eq!(refusals(store, Login { release: vec![key(1)], ..login(2, &["b"]) }).await, "taken");
    let with_token = Login { release: vec![key(1)], release_token: Some("token 1".into()), ..login(2, &["b"]) };
    assert_eq!(refusals(store, with_token).await, "");
    assert_eq!(holder(store, &key(1).to_string()).await, None);

    store.order(Order::Approve { alias: "b".into(), key: key(10) }).await.unwrap();
    store.resume(AliasPolicy::Approved).await.unwrap();
    assert_eq!((holder(store, "b").await, holder(store, "contested").await), (Some(key(10)), None));
    assert_eq!(store.keys().await.unwrap().iter().find(|row| row.key == key(10)).unwrap().aliases, ["b"]);
    assert!(store.order(Order::Revoke { alias: "b".into() }).await.unwrap());
    assert_eq!(refusals(store, Login { aliases: AliasPolicy::Approved, ..login(10, &["b"]) }).await, "not_approved");
}

async fn letters_wait_in_order_until_removed(store: &dyn Store) {
    refusals(store, login(1, &["support"])).await;
    let bounce = Some(ReturnPath { sender: address(ANN), recipient: address(SUPPORT) });
    for letter in [letter(b"one"), letter(b"two"), NewLetter { expires_at: 1, bounce, ..letter(b"old") }] {
        store.spool(letter).await.unwrap();
    }
    let waiting = async |except: &[i64], count, bytes| {
        let Waiting { letters, more_at } = store.waiting(key(1), except.into(), count, bytes).await.unwrap();
        (letters.into_iter().map(|it| String::from_utf8(it.sealed).unwrap()).collect::<Vec<_>>().join(" "), more_at)
    };
    let first = store.waiting(key(1), Vec::new(), 1, 1).await.unwrap().letters[0].label.id;
    assert_eq!(waiting(&[], 9, 99).await, ("one two old".into(), None));
    assert_eq!(waiting(&[], 9, 4).await, ("one two".into(), Some(0)));
    assert_eq!(waiting(&[first], 1, 99).await, ("two".into(), Some(0)));
    store.postpone(first, LATER).await.unwrap();
    assert_eq!(waiting(&[], 9, 99).await, ("two old".into(), Some(LATER)));
    assert_eq!(total_bytes(store).await, 9);

    let [expired] = store.expired().await.unwrap().0.try_into().ok().unwrap();
    let bounce = || OwnMail { recipient: expired.bounce.clone().unwrap().sender, raw: b"bounce".into() };
    for removed in join_all((0..3).map(|_| store.remove(expired.id, Some(bounce())))).await {
        removed.unwrap();
    }
    assert_eq!((store.overview().await.unwrap().queued, total_bytes(store).await), (1, 12));
    assert!(!store.enqueue(bounce(), 6).await.unwrap() && store.enqueue(bounce(), 7).await.unwrap());
    store.hasten().await.unwrap();
    store.sweep().await.unwrap();
    assert_eq!(waiting(&[], 9, 99).await, ("one two".into(), None));
}

async fn a_submission_is_queued_once_and_within_its_allowance(store: &dyn Store) {
    refusals(store, login(1, &["support"])).await;
    assert_eq!(join_all((0..4).map(|_| submit(store, mail("same\0", &[ANN])))).await, [[Queued]; 4]);
    assert_eq!(store.overview().await.unwrap().queued, 1);
    let forged = Submission { senders: vec![address("sales@example.test")], ..mail("forged", &[ANN]) };
    assert_eq!(submit(store, forged).await, [Failed]);
    let crowded = Submission { limits: Limits { bytes_per_key: 10, ..Limits::default() }, ..mail("full", &[ANN]) };
    assert_eq!(submit(store, crowded).await, [Deferred]);

    let statuses = join_all((0..6).map(|n| submit(store, mail(&n.to_string(), &[BOB])))).await.concat();
    assert_eq!(statuses.iter().filter(|status| **status == Queued).count(), 2, "{statuses:?}");
    store.spool(NewLetter { correspondent: Some(address(BOB)), ..letter(b"hello") }).await.unwrap();
    assert_eq!(submit(store, mail("reply", &[ANN, BOB])).await, [Deferred, Queued]);
    assert_eq!(store.keys().await.unwrap()[0].sent_today, 4);
}

async fn only_the_latest_attempt_settles(store: &dyn Store) {
    refusals(store, login(1, &["support"])).await;
    let both = || mail("m", &["a@one.test", "b@two.test"]);
    submit(store, both()).await;
    let mut leased: Vec<_> = join_all((0..4).map(|_| lease(store, 9))).await.into_iter().flatten().collect();
    leased.sort_by_key(|delivery| delivery.id);
    let [one, two] = leased.try_into().ok().unwrap();
    store.settle(settlement(&one, Deferred)).await.unwrap();
    assert!(lease(store, 9).await.is_empty());
    assert!(store.queue().await.unwrap()[0].last_error.as_ref().unwrap().starts_with("451 not"));

    assert!(store.order(Order::Retry { delivery: Some(one.id) }).await.unwrap());
    let [again] = lease(store, 9).await.try_into().ok().unwrap();
    store.settle(settlement(&one, Sent)).await.unwrap();
    assert_eq!((again.attempts, submit(store, both()).await), (2, vec![Queued, Queued]));

    let last = [settlement(&again, Sent), settlement(&two, Sent), settlement(&two, Sent)];
    assert!(join_all(last.map(|settlement| store.settle(settlement))).await.iter().all(Result::is_ok));
    assert_eq!(submit(store, both()).await, [Sent, Sent]);
    let Overview { spooled, queued, .. } = store.overview().await.unwrap();
    assert_eq!((spooled, queued, total_bytes(store).await), (2, 0, 12), "two reports, and no mail left over");
}

async fn orders_reach_the_queue(store: &dyn Store) {
    refusals(store, login(1, &["support"])).await;
    for (id, to) in [("1", "a@slow.test"), ("2", "b@slow.test"), ("3", "c@other.test")] {
        submit(store, mail(id, &[to])).await;
    }
    let [slow, other] = lease(store, 1).await.try_into().ok().unwrap();
    assert_eq!((slow.domain.as_str(), other.domain.as_str(), slow.stopped), ("slow.test", "other.test", false));
    assert!(slow.queued_at <= now() && slow.raw == b"0123456789");
    assert!(!store.order(Order::Retry { delivery: Some(slow.id) }).await.unwrap(), "it is under way");

    assert!(store.order(Order::Drop { delivery: other.id }).await.unwrap());
    for delivery in [&slow, &other] {
        store.settle(settlement(delivery, Deferred)).await.unwrap();
    }
    store.order(Order::Block { target: "slow.test".into(), reason: String::new() }).await.unwrap();
    assert_eq!(lease(store, 9).await.iter().map(|delivery| delivery.stopped).collect::<Vec<_>>(), [true; 3]);
    assert_eq!(submit(store, mail("4", &["d@slow.test"])).await, [Failed]);
    assert!(store.is_writable().await);
}
