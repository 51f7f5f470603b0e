//! A client that says exactly what a test tells it to.

use std::collections::VecDeque;
use std::net::TcpStream;
use std::time::Duration;

use postal::frame::control::{Challenge, Control, Outcome, Role, Status};
use postal::frame::letter::{Content, Letter};
use postal::frame::login::{Claim, Login, Scope, Verdict};
use postal::frame::stream::{Assembler, Stream, SubmissionStart};
use postal::frame::{Frame, Version, random_id};
use postal::key::{Passport, PublicKey};
use tokio_tungstenite::tungstenite::{Message, WebSocket, client};

use crate::support::{self, Relay, SUPPORT};

pub struct Peer {
    pub socket: WebSocket<TcpStream>,
    /// The key that it acts as.
    pub passport: Passport,
    pub relay_key: PublicKey,
    pub streams: VecDeque<Stream>,
    controls: VecDeque<Control>,
    assembler: Assembler,
}

impl Peer {
    pub fn connect(relay: &Relay, passport: &Passport) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", relay.http_port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        stream.set_nodelay(true).unwrap();
        let (socket, passport) = (client(relay.url(), stream).unwrap().0, passport.clone());
        let (streams, controls, assembler) = (VecDeque::new(), VecDeque::new(), Assembler::new(usize::MAX));
        Self { socket, passport, relay_key: PublicKey([0; 32]), streams, controls, assembler }
    }

    #[track_caller]
    pub fn logged_in(relay: &Relay, passport: &Passport, aliases: &[&str]) -> Self {
        let mut peer = Self::connect(relay, passport);
        assert_eq!(peer.log_in(aliases), "");
        peer
    }

    pub fn say(&mut self, control: &Control) {
        self.socket.send(Message::text(serde_json::to_string(control).unwrap())).unwrap();
    }

    pub fn send(&mut self, version: Version, stream: &Stream) {
        stream.frames(version).for_each(|frame| self.socket.send(Message::binary(frame.encode())).unwrap());
    }

    /// Reads one message. An error is the close code.
    pub fn read(&mut self) -> Result<(), u16> {
        match self.socket.read().unwrap() {
            Message::Text(text) => self.controls.push_back(serde_json::from_str(&text).unwrap()),
            Message::Binary(bytes) => self.streams.extend(self.assembler.push(Frame::decode(&bytes).unwrap()).unwrap()),
            Message::Close(close) => return Err(close.unwrap().code.into()),
            // Sends the pong that is due.
            _ => _ = self.socket.flush(),
        }
        Ok(())
    }

    fn next<T>(&mut self, take: fn(&mut Self) -> Option<T>) -> T {
        loop {
            match take(self) {
                Some(next) => return next,
                None => self.read().expect("an open socket"),
            }
        }
    }

    pub fn control(&mut self) -> Control {
        self.next(|peer| peer.controls.pop_front())
    }

    pub fn stream(&mut self) -> Stream {
        self.next(|peer| peer.streams.pop_front())
    }

    pub fn close_code(&mut self) -> u16 {
        std::iter::repeat_with(|| self.read()).find_map(Result::err).unwrap()
    }

    /// The code of the `auth_error` that comes next, and the close code.
    #[track_caller]
    pub fn refusal(&mut self) -> (String, u16) {
        let Control::AuthError { code } = self.control() else { panic!("not refused") };
        (code, self.close_code())
    }

    pub fn ask_for_challenge(&mut self, protocol_version: Option<u32>) -> Option<String> {
        let (public_key_base32, nonce) = (self.passport.public_key(), protocol_version.map(|_| random_id()));
        let (session_role, client_nonce) = (Role::Inbound, nonce.clone());
        self.say(&Control::AuthChallengeRequest { public_key_base32, session_role, protocol_version, client_nonce });
        nonce
    }

    pub fn challenge(&mut self, protocol_version: Option<u32>) -> Challenge {
        let nonce = self.ask_for_challenge(protocol_version);
        let Control::AuthChallenge(challenge) = self.control() else { panic!("no challenge") };
        if let Some(identity) = &challenge.relay {
            assert!(identity.answers(&nonce.unwrap()));
            self.relay_key = identity.key;
        }
        challenge
    }

    /// Gets a challenge, and makes the login that answers it.
    pub fn login(&mut self, claims: &[(&Passport, &[&str])]) -> Login {
        let (challenge_id, host) = (self.challenge(Some(2)).challenge_id, "127.0.0.1");
        let scope = Scope { host, relay: self.relay_key, challenge_id: &challenge_id };
        let owned = |aliases: &[&str]| aliases.iter().map(|alias| alias.to_string()).collect();
        let keys = claims.iter().map(|(passport, aliases)| Claim::sign(passport, owned(aliases), scope)).collect();
        let release_token = self.passport.public_key().to_string();
        Login { challenge_id, host: host.into(), keys, release_token, release: Vec::new(), invite: None }
    }

    /// Every code of refusal in the result, joined by spaces.
    pub fn present(&mut self, login: Login) -> String {
        self.say(&Control::Login(login));
        let Control::LoginResult { keys } = self.control() else { panic!("no login result") };
        let codes =
            |verdict: Verdict| verdict.error.into_iter().chain(verdict.refused_aliases.into_iter().map(|r| r.code));
        keys.into_iter().flat_map(codes).collect::<Vec<_>>().join(" ")
    }

    pub fn log_in(&mut self, aliases: &[&str]) -> String {
        let login = self.login(&[(&self.passport.clone(), aliases)]);
        self.present(login)
    }

    /// Logs a further key in, as a gateway does for a new persona.
    pub fn enrol(&mut self, passport: &Passport, invite: Option<&str>, aliases: &[&str]) -> String {
        let login = Login { invite: invite.map(Into::into), ..self.login(&[(passport, aliases)]) };
        self.present(login)
    }

    pub fn log_in_with_version_1(&mut self) {
        let Challenge { public_key_base32, challenge_id, challenge_text, .. } = self.challenge(None);
        let signature_base64 = self.passport.sign(challenge_text.as_bytes()).into();
        self.say(&Control::AuthChallengeResponse {
            public_key_base32,
            challenge_id,
            signature_base64,
            session_role: None,
        });
    }

    /// The next letter, acknowledged.
    pub fn take(&mut self) -> Letter {
        let stream = self.stream();
        let letter = Letter::open(&stream.body, &self.passport, self.relay_key).unwrap();
        self.say(&Control::Ack { id: stream.id });
        letter
    }

    pub fn report(&mut self) -> Vec<Outcome> {
        let Content::Report { results, .. } = self.take().content else { panic!("not a report") };
        results
    }

    pub fn submit(&mut self, id: &str, mail: &support::Letter) -> Vec<Outcome> {
        let recipients = mail.recipients.iter().map(|address| address.parse().unwrap()).collect();
        let start =
            SubmissionStart { key: self.passport.public_key(), mail_from: mail.mail_from.parse().unwrap(), recipients };
        self.send(Version::Two, &Stream::new(id, &start, mail.raw()));
        let Control::Receipt { id: answered, results } = self.control() else { panic!("no receipt") };
        assert_eq!(answered, id);
        results
    }

    pub fn offer(&mut self, mail: &support::Letter) -> Status {
        self.submit(&random_id(), mail)[0].status
    }

    /// Submits a mail from `support`.
    pub fn write_to(&mut self, recipient: &str) -> Status {
        self.offer(&support::Letter::new(SUPPORT, "Hello").to(&[recipient]))
    }
}
