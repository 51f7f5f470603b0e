//! The SMTP server that every outgoing mail reaches.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use mail_parser::{Message, MessageParser, PartType};

#[derive(Clone)]
pub struct Delivery {
    /// Empty for the null sender.
    pub sender: String,
    /// In lower case.
    pub recipients: Vec<String>,
    pub raw: Vec<u8>,
}

impl Delivery {
    pub fn message(&self) -> Message<'_> {
        MessageParser::new().parse(&self.raw).expect("a mail")
    }

    /// Returns the decoded text body, with `\n` line ends.
    pub fn text(&self) -> String {
        self.message().body_text(0).unwrap_or_default().replace("\r\n", "\n")
    }

    /// Returns the HTML part, or an empty string if the mail has none.
    pub fn html(&self) -> String {
        let html = |part: &mail_parser::MessagePart| match &part.body {
            PartType::Html(html) => Some(html.to_string()),
            _ => None,
        };
        self.message().parts.iter().find_map(html).unwrap_or_default()
    }

    /// Returns the topmost header of that name, unfolded. Only the subject is decoded.
    pub fn header(&self, name: &str) -> Option<String> {
        let message = self.message();
        if name.eq_ignore_ascii_case("subject") {
            return message.subject().map(String::from);
        }
        let (_, value) = message.headers_raw().find(|(found, _)| found.eq_ignore_ascii_case(name))?;
        Some(value.lines().map(str::trim).collect::<Vec<_>>().join(" ").trim().into())
    }
}

impl std::fmt::Debug for Delivery {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<{}> to {:?}:\n{}", self.sender, self.recipients, String::from_utf8_lossy(&self.raw))
    }
}

#[derive(Default)]
struct State {
    deliveries: Vec<Delivery>,
    refusals: HashMap<String, u16>,
    commands: Vec<String>,
    connections: Vec<TcpStream>,
    turned_away: usize,
    down: bool,
    data_refusal: Option<String>,
    replaces_ids: bool,
    open: usize,
    most_open: usize,
    closed: bool,
}

impl State {
    fn count_connection(&mut self) {
        self.open += 1;
        self.most_open = self.most_open.max(self.open);
    }

    /// Stores or refuses a mail, and returns the reply to the end of its data.
    fn take(&mut self, mut delivery: Delivery) -> String {
        if let Some(refusal) = &self.data_refusal {
            self.turned_away += 1;
            return refusal.clone();
        }
        if !self.replaces_ids {
            self.deliveries.push(delivery);
            return "250 kept".into();
        }
        if delivery.message().headers_raw().filter(|(name, _)| *name == "DKIM-Signature").count() > 1 {
            return "554 Transaction failed: Duplicate header 'DKIM-Signature'.".into();
        }
        let id = format!("0100019a{:08x}-4f6a8b0c-1d2e-4f3a-9b8c-7d6e5f4a3b2c-000000", self.deliveries.len());
        let (ours, theirs) = (delivery.header("Message-ID").unwrap(), format!("<{id}@eu-west-1.amazonses.com>"));
        delivery.raw = String::from_utf8_lossy(&delivery.raw).replace(&ours, &theirs).into();
        self.deliveries.push(delivery);
        format!("250 Ok {id}")
    }
}

pub struct Mailbox {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Mailbox {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mailbox = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = mailbox.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.lock().unwrap().closed) {
                state.lock().unwrap().connections.push(stream.try_clone().unwrap());
                let state = state.clone();
                std::thread::spawn(move || {
                    state.lock().unwrap().count_connection();
                    // Ignore errors, because tests kill clients on purpose.
                    let _ = converse(&stream, &state);
                    state.lock().unwrap().open -= 1;
                    let _ = stream.shutdown(std::net::Shutdown::Both);
                });
            }
        });
        mailbox
    }

    /// Returns the value for `outbound.smtp`.
    pub fn url(&self) -> String {
        format!("smtp://127.0.0.1:{}", self.port)
    }

    /// Simulates an outage: while the server is down, MAIL gets 451 and AUTH gets 535.
    pub fn set_down(&self, down: bool) {
        self.state().down = down;
    }

    /// Answers RCPT for this address with `code`; 250 lifts the refusal.
    pub fn refuse(&self, address: &str, code: u16) {
        self.state().refusals.insert(address.to_lowercase(), code);
    }

    /// Answers the end of each mail with this reply; `None` lifts the refusal.
    pub fn refuse_data(&self, reply: Option<&str>) {
        self.state().data_refusal = reply.map(Into::into);
    }

    /// Imitates Amazon SES: replaces each Message-ID, gives the new id in the `250`, and refuses a second signature.
    pub fn act_as_ses(&self) {
        self.state().replaces_ids = true;
    }

    /// Returns the highest number of connections that were open at once.
    pub fn most_connections(&self) -> usize {
        self.state().most_open
    }

    /// Returns how often a mail or a recipient was refused.
    pub fn refused(&self) -> usize {
        self.state().turned_away
    }

    /// Cuts every open connection.
    pub fn hang_up(&self) {
        self.state().connections.drain(..).for_each(|stream| drop(stream.shutdown(std::net::Shutdown::Both)));
    }

    /// Returns every command line so far, over all connections.
    pub fn commands(&self) -> Vec<String> {
        self.state().commands.clone()
    }

    pub fn all(&self) -> Vec<Delivery> {
        self.state().deliveries.clone()
    }

    pub fn to(&self, address: &str) -> Vec<Delivery> {
        let address = address.to_lowercase();
        self.state().deliveries.iter().filter(|mail| mail.recipients.contains(&address)).cloned().collect()
    }

    /// Waits for the `nth` mail to an address, counting from 1.
    #[track_caller]
    pub fn wait_for(&self, address: &str, nth: usize) -> Delivery {
        assert!(nth > 0, "mails are counted from 1");
        crate::until(&format!("mail {nth} to {address}"), || self.to(address).into_iter().nth(nth - 1))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.state().closed = true;
        self.hang_up();
        // Wakes the accepting thread, which then ends.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn converse(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.write_all(b"220 mailbox.test\r\n")?;
    let mut reader = BufReader::new(stream);
    let (mut sender, mut recipients) = (String::new(), Vec::new());
    loop {
        let line = String::from_utf8_lossy(&read_line(&mut reader)?).trim_end().to_string();
        let path = line.split(['<', '>']).nth(1).unwrap_or_default().to_string();
        let mut known = state.lock().unwrap();
        known.commands.push(line.clone());
        let reply = match line.get(..4).unwrap_or_default().to_uppercase().as_str() {
            "EHLO" => "250-mailbox.test\r\n250-8BITMIME\r\n250-AUTH PLAIN\r\n250 SMTPUTF8".into(),
            "AUTH" if known.down => "535 5.7.8 bad credentials".into(),
            "AUTH" => "235 2.7.0 welcome".into(),
            "MAIL" if known.down => {
                known.turned_away += 1;
                "451 4.3.0 try later".into()
            }
            "MAIL" => {
                (sender, recipients) = (path, Vec::new());
                "250 ok".into()
            }
            "RCPT" => match known.refusals.get(&path.to_lowercase()).copied() {
                Some(code @ 400..) => {
                    known.turned_away += 1;
                    format!("{code} {}.1.1 not for this mailbox", code / 100)
                }
                _ => {
                    recipients.push(path.to_lowercase());
                    "250 ok".into()
                }
            },
            "DATA" => {
                drop(known);
                stream.write_all(b"354 go on\r\n")?;
                let raw = read_data(&mut reader)?;
                let delivery = Delivery { sender: sender.clone(), recipients: recipients.clone(), raw };
                state.lock().unwrap().take(delivery)
            }
            "QUIT" => return stream.write_all(b"221 bye\r\n"),
            _ => String::from("250 ok"),
        };
        stream.write_all(format!("{reply}\r\n").as_bytes())?;
    }
}

fn read_data(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut raw = Vec::new();
    loop {
        match read_line(reader)?.as_slice() {
            b".\r\n" => return Ok(raw),
            [b'.', line @ ..] | line => raw.extend(line),
        }
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match reader.read_until(b'\n', &mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}
