//! The overview page: activity charts, and the health of the gateway's components.

use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use chrono::{DateTime, TimeDelta};
use indicatif::HumanCount;
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use super::plot::Plot;
use crate::channels::relay;
use crate::gateway::Gateway;
use crate::model::Health;
use crate::operations::{channels, models, outages};
use crate::standby::ReplicaStatus;
use crate::store::{Activity, Direction, HOUR, now};

/// Each time span as its name, the hours per bar, and the number of bars.
const SPANS: [(&str, i64, i64); 3] = [("Day", 1, 24), ("Week", 6, 28), ("Month", 24, 30)];

pub fn routes() -> Router {
    Router::new().route("/overview", get(page)).route("/personas/{id}/test-model", post(test_model))
}

#[derive(Deserialize)]
struct Chosen {
    span: Option<String>,
}

async fn page(visit: Visit, Query(Chosen { span }): Query<Chosen>) -> Result<Markup> {
    let (chosen, hours, bars) = SPANS.into_iter().find(|(name, ..)| Some(*name) == span.as_deref()).unwrap_or(SPANS[0]);
    let (hub, start) = (&visit.gateway.hub, (now() / HOUR + 1 - hours * bars) * HOUR);
    let (activity, notices) =
        tokio::try_join!(hub.activity(start, hours, bars as usize), hub.recent_notices(PAGE + 1))?;
    let waits = hub.waits(start, hours, bars as usize).await?;
    let content = html! {
        (super::reports::tabs("/overview"))
        (heading("Overview", "All personas and channels together.", html! {
            nav.tabs aria-label="Time" {
                @for (name, ..) in SPANS {
                    a href={ "?span=" (name) } aria-current=[(name == chosen).then_some("true")] { (name) }
                }
            }
        }))
        div.columns #plots data-live {
            @for plot in plots(&activity, &waits) {
                (plot.draw(DateTime::from_timestamp_millis(start).unwrap_or_default(), TimeDelta::hours(hours)))
            }
        }
        h2 { "Health" }
        div.card.rows #health data-live { (health(&visit.gateway).await?) }
        h2 { "Notices of the last day" }
        div.card.rows #notices data-live {
            @for notice in notices.iter().take(PAGE as usize) {
                div.row { span.grow { (explanation(&notice.subject)) } span.muted.when { (time(notice.at)) } }
            }
            @if notices.len() > PAGE as usize { p.more { "Older ones are in the log." } }
            @if notices.is_empty() { p.row.muted { "Nothing has needed the owner." } }
        }
    };
    visit.page(Section::Overview, "Overview", content).await
}

fn plots(activity: &[Activity], waits: &[(i64, i64)]) -> [Plot; 4] {
    let series = |value: fn(&Activity) -> i64| activity.iter().map(value).collect::<Vec<_>>();
    let total = |value| series(value).iter().sum::<i64>();
    let in_words: fn(i64) -> String = |count| HumanCount(count.unsigned_abs()).to_string();
    let sums = |title, value| Plot {
        title,
        headline: in_words(total(value)),
        values: series(value),
        in_words,
        is_trouble: false,
    };
    let mean =
        waits.iter().map(|(_, millis)| millis).sum::<i64>().checked_div(waits.iter().map(|(count, _)| count).sum());
    [
        sums("Messages", |it| it.received),
        Plot {
            headline: mean.map_or("–".into(), duration),
            in_words: duration,
            values: waits.iter().map(|(count, millis)| millis.checked_div(*count).unwrap_or(0)).collect(),
            title: "Mean time to reply",
            is_trouble: false,
        },
        sums("Tokens", |it| it.input_tokens + it.output_tokens),
        Plot { is_trouble: true, ..sums("Failures for good", |it| it.failures) },
    ]
}

async fn health(gateway: &Gateway) -> Result<Markup> {
    let mut parts = Vec::new();
    for persona in models::users(gateway) {
        let (model, test) =
            (gateway.choice_of(&persona), action(&format!("/personas/{}/test-model", persona.id()), "Test"));
        let fault = outages::of_model(gateway, model);
        parts.push(match gateway.models.health(model) {
            Health::NotCalledYet if fault.is_none() => {
                row("Model", badge(Tone::Plain, "Not called yet"), html! { (model.describe()) }, None, Some(test))
            }
            Health::Answering(at) => row(
                "Model",
                badge(Tone::Good, "OK"),
                html! { (model.describe()) " · answered " (time(at)) },
                None,
                Some(test),
            ),
            _ => part("Model", &model.describe(), fault, Some(test)),
        });
    }
    parts.extend(
        outages::in_queue(gateway, Direction::Inbound).await?.map(|why| part("Waiting mail", "", Some(why), None)),
    );
    if let Some((url, relay)) = gateway.config.relay.url.as_ref().zip(relay::RelayStatus::read(gateway).await?) {
        let down = (!relay.connected).then(|| relay.error.unwrap_or("not connected yet".into()));
        parts.push(part("Relay", url.as_str(), down.or(relay.refused.first().map(ToString::to_string)), None));
    }
    let filter = gateway.additions().spam.problems(&gateway.config.dns.servers).await;
    parts.extend(filter.into_iter().map(|problem| part("Spam filter", "", Some(problem), None)));
    parts.extend(
        relay::allowance::problem(gateway).await?.map(|problem| part("Relay's allowance", "", Some(problem), None)),
    );
    let undelivered = outages::in_queue(gateway, Direction::Outbound).await?;
    parts.push(part("Replies", &capitalised(&channels::way_out(gateway)), undelivered, None));
    for channel in channels::list(gateway).await? {
        let fault = (!channel.is_well()).then(|| channel.describe());
        parts.push(part(&capitalised(&channel.name), &channel.persona_name, fault, None));
    }
    let full = (!gateway.hub.is_writable().await).then(|| "It cannot commit, so senders are told to try later.".into());
    parts.push(part("Store", &gateway.workspace.memory().display().to_string(), full, None));
    if let Some(replica) = ReplicaStatus::read(&gateway.workspace) {
        let fault = replica.is_failing().then(|| replica.to_string());
        parts.push(part("Replica", &replica.progress.at, fault, None));
    }
    parts.extend(gateway.personas.problems().iter().map(|it| part("Persona files", "", Some(it.to_string()), None)));
    Ok(html! { @for part in parts { (part) } })
}

fn part(name: &str, detail: &str, fault: Option<String>, control: Option<Markup>) -> Markup {
    let verdict = if fault.is_some() { badge(Tone::Bad, "Trouble") } else { badge(Tone::Good, "OK") };
    row(name, verdict, html! { (detail) }, fault, control)
}

fn row(name: &str, verdict: Markup, detail: Markup, fault: Option<String>, control: Option<Markup>) -> Markup {
    html! {
        div.row {
            div.grow {
                div.line.wrap { b { (name) } (verdict) }
                div.muted.small { (detail) }
                @if let Some(fault) = fault { div.plain { (explanation(&fault)) } }
            }
            (control.unwrap_or_default())
        }
    }
}

async fn test_model(Visit { gateway, .. }: Visit, Path(id): Path<String>) -> Result<Done> {
    let persona = gateway.personas.select(&id)?;
    let tools = crate::harness::tools::overview::specs(&gateway, &persona).await;
    let models::Trial { summary, shortfalls } = models::try_out(&gateway, gateway.choice_of(&persona), tools).await?;
    Ok(Done::say(shortfalls.iter().fold(summary, |text, (shortfall, _)| format!("{text}. But {shortfall}"))))
}
