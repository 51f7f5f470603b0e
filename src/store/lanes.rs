//! Sorts messages into three priority lanes, so that a flood in one costs the lanes above it little time and budget.

use postal::proof::organisation;
use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ToSql};

use super::sql::{self, Json, Sql};
use super::{Hub, Result, Role};
use crate::contact::{Contact, EMAIL};
use crate::envelope::{Speaker, Trust};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Lane {
    /// The owner, and those whom the operator has given a role.
    Vouched = 0,
    Proven = 1,
    Unproven = 2,
}

/// The network that a mail came from.
#[derive(Clone)]
pub(crate) struct Network {
    pub name: String,
    /// The hourly limit on replies to unproven mail from this network.
    pub replies_per_hour: u32,
}

/// How a message arrived, apart from who claims to have written it.
pub(super) struct Way<'a> {
    pub forwarder: Option<&'a Contact>,
    /// True if the sender wrote for somebody else without being a declared forwarder.
    pub is_for_another: bool,
    pub network: Option<&'a Network>,
}

/// Returns the message's lane, and the source (forwarder, network or domain) whose share of that lane it uses.
pub(super) fn of(db: &Connection, speaker: &Speaker, way: &Way) -> rusqlite::Result<(Lane, Option<String>)> {
    let is_mail = speaker.contact.channel() == EMAIL;
    let domain = || organisation(speaker.contact.address().rsplit_once('@').filter(|_| is_mail)?.1).map(String::from);
    Ok(match way.forwarder {
        _ if !way.is_for_another && is_vouched_for(db, speaker)? => (Lane::Vouched, None),
        Some(forwarder) => (Lane::Proven, Some(forwarder.address().into())),
        None if speaker.trust == Trust::Unproven => (Lane::Unproven, way.network.map(|it| it.name.clone())),
        None if way.is_for_another => (Lane::Unproven, domain()),
        None => (Lane::Proven, domain()),
    })
}

pub(super) fn is_vouched_for(db: &Connection, speaker: &Speaker) -> rusqlite::Result<bool> {
    if speaker.trust != Trust::Proven {
        return Ok(speaker.trust == Trust::Operator);
    }
    let sql = "SELECT role FROM identity_channels JOIN identities ON id = identity WHERE contact = ?";
    Ok(db.rows(sql, [&speaker.contact], |row| sql::name(row, 0))?.into_iter().any(|role: Role| !role.is_stranger()))
}

impl Hub {
    pub(crate) async fn lane_of(&self, message: &str) -> Result<(Lane, Option<String>)> {
        let sql = "SELECT lane, source FROM messages WHERE id = ?";
        Ok(self
            .db
            .look_up(|db| db.rows(sql, [message], |row| row.try_into()))
            .await?
            .pop()
            .unwrap_or((Lane::Proven, None)))
    }

    /// Returns those of `messages` that are in the lane for unproven mail.
    pub(crate) async fn unproven_among(&self, messages: Vec<&String>) -> Result<Vec<String>> {
        let sql = "SELECT messages.id FROM json_each(?) CROSS JOIN messages ON messages.id = value WHERE lane = ?";
        self.db.look_up(|db| db.rows(sql, (Json(messages), Lane::Unproven), |row| row.get(0))).await
    }

    /// Returns the unproven count and the total count of the persona's latest mail that had a run or waited for one.
    pub(crate) async fn unproven_share(&self, persona: &str) -> Result<(u32, u32)> {
        let sql = "SELECT count(*) FILTER (WHERE lane = ?), count(*) FROM (
                       SELECT * FROM (SELECT * FROM messages ORDER BY id DESC LIMIT 5000)
                       WHERE persona = ? AND route IS NOT NULL AND id NOT IN (SELECT message FROM spam) LIMIT 100)";
        let values = (Lane::Unproven, persona.to_owned());
        self.db.read(move |db| db.query_row(sql, values, |row| row.try_into())).await
    }

    pub(crate) async fn has_proven_mail_from(&self, persona: &str, speaker: &Contact) -> Result<bool> {
        let sql = "SELECT 1 FROM messages WHERE speaker = ? AND persona = ? AND lane != ? AND original IS NOT NULL";
        Ok(self.db.look_up(|db| db.value::<bool>(sql, (speaker, persona, Lane::Unproven))).await?.is_some())
    }
}

impl ToSql for Lane {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok((*self as u8).into())
    }
}

impl FromSql for Lane {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(match value.as_i64()? {
            0 => Self::Vouched,
            1 => Self::Proven,
            _ => Self::Unproven,
        })
    }
}
