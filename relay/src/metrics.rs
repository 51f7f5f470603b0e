//! Counters since the start, in the Prometheus text format.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::store::Overview;

#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count, Relaxed);
    }
}

#[derive(Default)]
pub struct Metrics {
    pub logins: Counter,
    pub logins_refused: Counter,
    pub inbound: Counter,
    pub inbound_refused: Counter,
    pub letters_taken: Counter,
    pub letters_dropped: Counter,
    pub submissions_refused: Counter,
    pub sent: Counter,
    pub deferred: Counter,
    pub failed: Counter,
}

impl Metrics {
    pub fn render(&self, stored: &Overview, sockets: usize, keys_online: usize) -> String {
        let counters = [
            ("logins_total", "Keys logged in", &self.logins),
            ("logins_refused_total", "Logins refused", &self.logins_refused),
            ("inbound_total", "Messages accepted over SMTP", &self.inbound),
            ("inbound_refused_total", "Recipients and messages refused over SMTP", &self.inbound_refused),
            ("letters_taken_total", "Mail and reports that gateways acknowledged", &self.letters_taken),
            ("letters_dropped_total", "Mail and reports that expired or that gateways refused", &self.letters_dropped),
            ("submissions_refused_total", "Outbound recipients that were not queued", &self.submissions_refused),
            ("sent_total", "Outbound recipients delivered to", &self.sent),
            ("deferred_total", "Outbound recipients put off to a later attempt", &self.deferred),
            ("failed_total", "Outbound recipients given up on", &self.failed),
        ];
        let gauges = [
            ("sockets", "Open connections to the HTTP listener", sockets as i64),
            ("keys_online", "Keys that are logged in", keys_online as i64),
            ("keys", "Enrolled keys", stored.keys),
            ("spool_letters", "Mail and reports that wait for a gateway", stored.spooled),
            ("spool_bytes", "Size of the spool", stored.spooled_bytes),
            ("queue_deliveries", "Outbound deliveries that wait or are under way", stored.queued),
        ];
        let counters =
            counters.map(|(name, help, counter)| family(name, help, "counter", counter.0.load(Relaxed) as i64));
        counters.concat() + &gauges.map(|(name, help, value)| family(name, help, "gauge", value)).concat()
    }
}

fn family(name: &str, help: &str, kind: &str, value: i64) -> String {
    postal::prometheus::family(&format!("protege_relay_{name}"), help, kind, [(String::new(), value)])
}
