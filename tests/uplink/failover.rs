//! A gateway that knows several nodes of its relay.

use testkit::Postgres;

use super::*;

#[test]
fn a_gateway_moves_to_the_next_node_and_to_no_other_relay() {
    let Some(database) = Postgres::start() else { return };
    let gateway = Gateway::new().with("outbound.smtp", Value::Null);
    let [first, second] = [(); 2].map(|()| relay_for(&gateway).with("database.url", database.url()).start());
    let stranger = relay_for(&gateway).start();
    let (home, fallback, elsewhere) = (first.url(), second.url(), stranger.url());
    let bootstrap = |url| ["relay", "bootstrap", "--relay-ws-url", &home, "--relay-ws-url", url];
    assert!(gateway.fail(&bootstrap(&elsewhere)).contains("only nodes of the relay"));
    gateway.run(&bootstrap(&fallback));
    assert!(std::fs::read_to_string(gateway.dir.join("protege.toml")).unwrap().contains(&fallback));

    let gateway = join(gateway.with("relay.fallback_urls", json!([elsewhere, fallback])), &home);
    ask(&gateway, &second, &Letter::new(ANN, "Hello"));
    gateway.settle();
    drop(first);
    let text = word();
    assert!(ask(&gateway, &second, &Letter::new(BOB, &text)).text().contains(&text));
    assert_eq!(link(&gateway)["fallback"], fallback);
    assert_eq!(stranger.json(&["status"])["keys"], 0);
}
