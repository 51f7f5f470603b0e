//! Version 2: all keys share one socket, and their claims are updated whenever the personas change.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use postal::frame::control::{Control, Role};
use postal::frame::link::Incoming;
use postal::frame::{Version, random_id};
use postal::rate::Limiter;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::claims::Claims;
use super::dial::{self, PATIENCE, Socket};
use super::inbound::Arrived;
use super::{Pauses, RelayStatus, Uplink};

/// This is well below the rate at which a relay closes the socket. Faster edits are batched into fewer logins.
const LOGINS_A_MINUTE: u32 = 20;
const GATHER: Duration = Duration::from_secs(3);
const LONGEST_BEFORE_ASKING_AGAIN: Duration = Duration::from_secs(300);

/// What the timer is set for.
enum Timer {
    /// The deadline for the answer to a login that is under way.
    Answer,
    /// The next check for changed claims, after the rate limit has delayed a login.
    News,
    /// The next retry of refused claims.
    Refusals,
    Off,
}

pub async fn serve(
    uplink: &Uplink,
    intake: &mpsc::Sender<Arrived>,
    Socket { writer, mut reader, challenge, identity }: Socket,
    pauses: &mut Pauses,
) -> Result<Infallible> {
    let (gateway, identity) = (&*uplink.gateway, identity.context("the relay did not name itself")?);
    let (mut personas, logins) = (gateway.personas.subscribe(), Limiter::new(LOGINS_A_MINUTE, Duration::from_secs(60)));
    let mut claims = Claims::load(gateway, uplink.url(), identity.key, &identity.mail_domain).await?;
    let line = uplink.lines.open(Version::Two, writer.clone(), identity.max_message_bytes);
    writer.control(&claims.login(&challenge.challenge_id).await?).await;
    let (mut timer, mut due, mut times_refused) = (Timer::Answer, Instant::now() + PATIENCE, 0);
    loop {
        let incoming = tokio::select! {
            incoming = reader.next() => Some(incoming?),
            _ = personas.changed(), if !matches!(timer, Timer::Answer) => None,
            () = sleep_until(due), if !matches!(timer, Timer::Off) => match timer {
                Timer::Answer => bail!("the relay does not answer the login"),
                Timer::Refusals => {
                    claims.doubt_refusals();
                    times_refused += 1;
                    None
                }
                Timer::News | Timer::Off => None,
            },
        };
        match incoming {
            Some(Incoming::Stream(stream)) => {
                intake.send(Arrived::Letter { stream, relay: identity.key, writer: writer.clone() }).await.ok();
                // Extend the deadline, because the login's answer may be queued behind a backlog of letters.
                if matches!(timer, Timer::Answer) {
                    due = Instant::now() + PATIENCE;
                }
                continue;
            }
            Some(Incoming::Control(Control::AuthChallenge(challenge))) if matches!(timer, Timer::Answer) => {
                writer.control(&claims.login(&challenge.challenge_id).await?).await;
                continue;
            }
            Some(Incoming::Control(Control::LoginResult { keys })) => {
                claims.settle(keys).await?;
                line.carry(claims.admitted());
            }
            Some(Incoming::Control(Control::AuthError { code })) => return Err(dial::refused(&code)),
            Some(Incoming::Control(receipt)) => {
                line.answer(receipt);
                continue;
            }
            Some(Incoming::Read(_)) => continue,
            None => {}
        }

        let (connected, refused) = (claims.admitted().next().is_some(), claims.refusals());
        let (news, any_refused) = (claims.news(), !refused.is_empty());
        let status = RelayStatus {
            connected,
            version: Some(Version::Two),
            key: Some(identity.key),
            refused,
            ..Default::default()
        };
        uplink.report_up(status).await;
        gateway.personas.known_to_relay.send_replace(claims.judged().collect());
        ensure!(connected || news.is_some(), "no persona is logged in");
        if connected {
            pauses.reset();
        }
        let wait;
        (timer, wait) = match news {
            Some(key) if logins.allow(()) => {
                writer.control(&dial::challenge_request(key, Role::Inbound, random_id())).await;
                (Timer::Answer, PATIENCE)
            }
            Some(_) => (Timer::News, GATHER),
            None if any_refused => {
                (Timer::Refusals, gateway.config.retry.delay(times_refused + 1).min(LONGEST_BEFORE_ASKING_AGAIN))
            }
            None => (Timer::Off, Duration::ZERO),
        };
        due = Instant::now() + wait;
    }
}
