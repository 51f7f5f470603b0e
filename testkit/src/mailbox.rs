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

    /// The decoded text body, with `\n` line ends.
    pub fn text(&self) -> String {
        self.message().body_text(0).unwrap_or_default().replace("\r\n", "\n")
    }

    /// Empty if the mail has no HTML part.
    pub fn html(&self) -> String {
        let html = |part: &mail_parser::MessagePart| match &part.body {
            PartType::Html(html) => Some(html.to_string()),
            _ => None,
        };
        self.message().parts.iter().find_map(html).unwrap_or_default()
    }

    /// The topmost header of that name, unfolded. Only the subject is decoded.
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
    closed: bool,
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
                    // Peers get killed on purpose.
                    let _ = converse(&stream, &state);
                    let _ = stream.shutdown(std::net::Shutdown::Both);
                });
            }
        });
        mailbox
    }

    /// The value for `outbound.smtp`.
    pub fn url(&self) -> String {
        format!("smtp://127.0.0.1:{}", self.port)
    }

    /// While down, MAIL gets 451.
    pub fn set_down(&self, down: bool) {
        self.state().down = down;
    }

    /// Answers RCPT for this address with `code`; 250 lifts the refusal.
    pub fn refuse(&self, address: &str, code: u16) {
        self.state().refusals.insert(address.to_lowercase(), code);
    }

    /// How often MAIL or RCPT was refused.
    pub fn refused(&self) -> usize {
        self.state().turned_away
    }

    /// Cuts every open connection.
    pub fn hang_up(&self) {
        self.state().connections.drain(..).for_each(|stream| drop(stream.shutdown(std::net::Shutdown::Both)));
    }

    /// Every command line so far, over all connections.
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

    /// The `nth` mail to an address, counting from 1.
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
                state.lock().unwrap().deliveries.push(delivery);
                "250 kept".into()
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
