//! Mails last week's report to the admins.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Days, NaiveDate, Utc, Weekday};
use tokio_util::sync::CancellationToken;

use super::{FIGURES, Grouping, Report};
use crate::gateway::Gateway;
use crate::store;
use crate::team::{self, mail};
use crate::zone::Zone;

const PERSONAS_SHOWN: usize = 4;

pub async fn keep_mailing(gateway: Arc<Gateway>, stop: CancellationToken) {
    let mut mailed = None;
    let work = async {
        loop {
            if let Err(error) = mail_weekly(&gateway, Utc::now(), &mut mailed).await {
                tracing::warn!(%error, "cannot mail the weekly report");
            }
            tokio::time::sleep(Duration::from_mins(10)).await;
        }
    };
    stop.run_until_cancelled(work).await;
}

/// Mails the report once a week.
/// `mailed` is the Monday of this process's last report; the store prevents a duplicate after a restart.
async fn mail_weekly(gateway: &Gateway, now: DateTime<Utc>, mailed: &mut Option<NaiveDate>) -> store::Result<()> {
    let monday = Zone::System.wall_time(now).date().week(Weekday::Mon).first_day();
    let [start, end] = [monday - Days::new(7), monday].map(|day| Zone::System.first_reaches(day.into()).unwrap_or(now));
    if !gateway.additions().reports.weekly || *mailed == Some(monday) {
        return Ok(());
    }
    let report = Report::of(gateway, (start, end), None).await?;
    let sender = report.conversations.iter().find_map(|it| gateway.personas.get(&it.persona));
    let subject = format!("The week from {}", (monday - Days::new(7)).format("%-d %B %Y"));
    for admin in team::all(gateway).await?.iter().filter(|member| member.is_admin()) {
        let Some(parcel) =
            sender.as_ref().and_then(|it| mail::notice(gateway, it, admin, &subject, text(gateway, &report)))
        else {
            continue;
        };
        let topic = format!("report of {monday} for {}", admin.address);
        gateway.hub.notice(topic, Duration::MAX, subject.clone(), Some(parcel)).await?;
    }
    *mailed = Some(monday);
    Ok(())
}

fn text(gateway: &Gateway, report: &Report<'_>) -> String {
    let mut columns = report.columns(Grouping::Persona);
    columns.truncate(if columns.len() > 2 { 1 + PERSONAS_SHOWN } else { 1 });
    let row = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let mut text =
        row("", columns.iter().map(|(name, _)| name.replace(|c: char| c.is_ascii_punctuation(), " ")).collect());
    text += &row("---", vec!["---:".into(); columns.len()]);
    for (n, figure) in FIGURES.iter().enumerate() {
        text += &row(figure.title, columns.iter().map(|(_, values)| figure.in_words(values[n])).collect());
    }
    let link = mail::console_url(gateway).and_then(|url| url.join("/reports").ok());
    text + &link
        .map(|link| format!("\nThe threads behind each figure, and what could not be answered: <{link}>"))
        .unwrap_or_default()
}
