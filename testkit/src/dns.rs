//! A DNS server. Until told otherwise, every domain has SPF for 127.0.0.1 alone and DMARC `p=none`.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard};

const A: u16 = 1;
const PTR: u16 = 12;
const MX: u16 = 15;
const TXT: u16 = 16;
const AAAA: u16 = 28;
const TLSA: u16 = 52;
const AUTHENTIC_DATA: u8 = 0x20;
const SERVFAIL: u8 = 2;
const NXDOMAIN: u8 = 3;

#[derive(Default)]
struct Zone {
    records: HashMap<(String, u16), Vec<Vec<u8>>>,
    errors: HashMap<String, u8>,
    silent: HashSet<String>,
    signed: HashSet<String>,
    queries: Vec<String>,
    time_to_live: u16,
    closed: bool,
}

/// A DNS server on loopback. By default answers have a TTL of zero, so a change takes effect at once.
pub struct Dns {
    pub port: u16,
    zone: Arc<Mutex<Zone>>,
}

impl Dns {
    pub fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let dns = Self { port: socket.local_addr().unwrap().port(), zone: Arc::default() };
        let zone = dns.zone.clone();
        std::thread::spawn(move || {
            let mut query = [0; 1500];
            while let Ok((length, peer)) = socket.recv_from(&mut query) {
                let mut zone = zone.lock().unwrap();
                if zone.closed {
                    break;
                }
                if let Some(response) = zone.respond(&query[..length]) {
                    let _ = socket.send_to(&response, peer);
                }
            }
        });
        dns
    }

    /// Returns the address to put in `dns.servers`.
    pub fn address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    /// Replaces the name's TXT records. An empty list removes the default too.
    pub fn set_txt(&self, name: &str, texts: &[&str]) {
        self.set(name, TXT, texts.iter().map(|text| txt(text)));
    }

    /// Sets the name's MX records, each a preference and a host. The host `.` makes a null MX.
    pub fn set_mx(&self, name: &str, hosts: &[(u16, &str)]) {
        let record = |(preference, host): &(u16, &str)| [&preference.to_be_bytes()[..], &encoded(host)].concat();
        self.set(name, MX, hosts.iter().map(record));
    }

    /// Sets the name's A and AAAA records.
    pub fn set_addresses(&self, name: &str, addresses: &[&str]) {
        let octets = addresses.iter().map(|address| match address.parse().unwrap() {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        });
        self.set(name, A, octets.clone().filter(|octets| octets.len() == 4));
        self.set(name, AAAA, octets.filter(|octets| octets.len() == 16));
    }

    /// Sets the reverse DNS of an IPv4 address.
    pub fn set_ptr(&self, address: &str, host: &str) {
        let reversed = address.rsplit('.').collect::<Vec<_>>().join(".");
        self.set(&format!("{reversed}.in-addr.arpa"), PTR, [encoded(host)].into_iter());
    }

    /// Sets one TLSA record. `kind` is its usage, selector and matching type.
    pub fn set_tlsa(&self, name: &str, kind: [u8; 3], data: &[u8]) {
        self.set(name, TLSA, [[&kind, data].concat()].into_iter());
    }

    /// Marks this name and all below it as validated with DNSSEC: answers set the AD bit if the query did
    /// (RFC 6840 §5.8).
    pub fn set_signed(&self, name: &str) {
        self.zone().signed.insert(name.to_lowercase());
    }

    /// Makes queries for this name and all below it return NXDOMAIN.
    pub fn set_nxdomain(&self, name: &str) {
        self.zone().errors.insert(name.to_lowercase(), NXDOMAIN);
    }

    /// Makes queries for this name and all below it return SERVFAIL, a temporary error that needs no timeout.
    pub fn set_failing(&self, name: &str) {
        self.zone().errors.insert(name.to_lowercase(), SERVFAIL);
    }

    /// Makes queries for this name and all below it go unanswered.
    pub fn set_silent(&self, name: &str) {
        self.zone().silent.insert(name.to_lowercase());
    }

    pub fn set_time_to_live(&self, seconds: u16) {
        self.zone().time_to_live = seconds;
    }

    /// Returns every name that has been queried so far.
    pub fn queries(&self) -> Vec<String> {
        self.zone().queries.clone()
    }

    fn set(&self, name: &str, kind: u16, records: impl Iterator<Item = Vec<u8>>) {
        self.zone().records.insert((name.trim_end_matches('.').to_lowercase(), kind), records.collect());
    }

    fn zone(&self) -> MutexGuard<'_, Zone> {
        self.zone.lock().unwrap()
    }
}

impl Drop for Dns {
    fn drop(&mut self) {
        self.zone().closed = true;
        // Wakes the thread, which then ends.
        let _ = UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.send_to(&[0], self.address()));
    }
}

impl Zone {
    /// Builds the response to a query (RFC 1035 §4.1), or returns `None` to leave the query unanswered.
    fn respond(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let (mut at, mut labels) = (12, Vec::new());
        while let length @ 1.. = usize::from(*query.get(at)?) {
            labels.push(String::from_utf8_lossy(query.get(at + 1..=at + length)?).to_lowercase());
            at += length + 1;
        }
        let question = query.get(12..at + 5)?;
        let (name, kind) = (labels.join("."), u16::from_be_bytes([query[at + 1], query[at + 2]]));
        self.queries.push(name.clone());
        let mut ancestors = (0..labels.len()).map(|skipped| labels[skipped..].join("."));
        if ancestors.clone().any(|name| self.silent.contains(&name)) {
            return None;
        }
        let vouched =
            if ancestors.clone().any(|name| self.signed.contains(&name)) { query[3] & AUTHENTIC_DATA } else { 0 };
        let error = ancestors.find_map(|name| self.errors.get(&name).copied());
        let records = match self.records.get(&(name.clone(), kind)) {
            _ if error.is_some() => Vec::new(),
            Some(records) => records.clone(),
            None if kind != TXT || name.contains("_domainkey") => Vec::new(),
            None if name.starts_with("_dmarc.") => vec![txt("v=DMARC1; p=none")],
            None => vec![txt("v=spf1 ip4:127.0.0.1 -all")],
        };
        let counts = [0, 1, 0, records.len() as u8, 0, 0, 0, 0];
        let mut response = [&query[..2], &[0x85, 0x80 | vouched | error.unwrap_or(0)], &counts, question].concat();
        for data in records {
            let (same_name, class) = (0xc00c, 1);
            let head = [same_name, kind, class, 0, self.time_to_live, data.len() as u16];
            response.extend(head.into_iter().flat_map(u16::to_be_bytes).chain(data));
        }
        Some(response)
    }
}

fn encoded(host: &str) -> Vec<u8> {
    host.split('.').filter(|label| !label.is_empty()).map(str::as_bytes).flat_map(counted).chain([0]).collect()
}

fn txt(text: &str) -> Vec<u8> {
    text.as_bytes().chunks(255).flat_map(counted).collect()
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}
