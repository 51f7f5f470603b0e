//! How the gateway has been doing, and whether its parts are well.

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
use crate::operations::{channels, models};
use crate::store::{Activity, Direction, HOUR, now};

/// A name, the hours of one bar, and the number of bars.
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
    let (activity, notices) = tokio::try_join!(hub.activity(start, hours, bars as usize), hub.recent_notices(10))?;
    let content = html! {
        (heading("Overview", "All personas and channels together.", html! {
            nav.tabs aria-label="Time" {
                @for (name, ..) in SPANS {
                    a href={ "?span=" (name) } aria-current=[(name == chosen).then_some("true")] { (name) }
                }
            }
        }))
        div.columns #plots data-live {
            @for plot in plots(&activity) {
                (plot.draw(DateTime::from_timestamp_millis(start).unwrap_or_default(), TimeDelta::hours(hours)))
            }
        }
        h2 { "Health" }
        div.card.rows #health data-live { (health(&visit.gateway).await?) }
        h2 { "Notices of the last day" }
        div.card.rows #notices data-live {
            @for notice in &notices { div.row { span.grow { (notice.subject) } span.muted.when { (time(notice.at)) } } }
            @if notices.is_empty() { p.row.muted { "Nothing has needed the owner." } }
        }
    };
    visit.page(Section::Overview, "Overview", content).await
}

fn plots(activity: &[Activity]) -> [Plot; 4] {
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
    let mean = total(|it| it.reply_millis).checked_div(total(|it| it.runs));
    [
        sums("Messages", |it| it.received),
        Plot {
            headline: mean.map_or("–".into(), duration),
            in_words: duration,
            ..sums("Mean time to reply", |it| it.reply_millis.checked_div(it.runs).unwrap_or(0))
        },
        sums("Tokens", |it| it.input_tokens + it.output_tokens),
        Plot { is_trouble: true, ..sums("Failures", |it| it.failures) },
    ]
}

async fn health(gateway: &Gateway) -> Result<Markup> {
    let queue = gateway.hub.queue_by_urgency(PAGE).await?;
    let stuck = |way| queue.iter().filter(move |entry| entry.direction == way && entry.state == "waiting");
    let mut parts = Vec::new();
    for persona in models::users(gateway) {
        let model = gateway.choice_of(&persona);
        let uses_it = |id: &str| gateway.personas.get(id).is_some_and(|other| gateway.choice_of(&other) == model);
        let retried = stuck(Direction::Inbound).find(|entry| entry.attempts > 0 && uses_it(&entry.persona));
        let fault = model.check().err().or(retried.and_then(|entry| entry.detail.clone()));
        let test = action(&format!("/personas/{}/test-model", persona.id()), "Test");
        parts.push(part("Model", &model.describe(), fault, Some(test)));
    }
    if let Some((url, relay)) = gateway.config.relay.url.as_ref().zip(relay::Standing::read(gateway).await?) {
        let down = (!relay.connected).then(|| relay.error.unwrap_or("not connected yet".into()));
        parts.push(part("Relay", url.as_str(), down.or(relay.refused.first().map(ToString::to_string)), None));
    }
    let filter = gateway.additions().spam.problems(&gateway.config.dns.servers).await;
    parts.extend(filter.into_iter().map(|problem| part("Spam filter", "", Some(problem), None)));
    parts.extend(
        relay::allowance::problem(gateway).await?.map(|problem| part("Relay's allowance", "", Some(problem), None)),
    );
    let undelivered = stuck(Direction::Outbound).find_map(|entry| entry.detail.clone());
    parts.push(part("Replies", &capitalised(&channels::way_out(gateway)), undelivered, None));
    for channel in channels::list(gateway).await? {
        let fault = (!channel.is_well()).then(|| channel.describe());
        parts.push(part(&capitalised(&channel.name), &channel.persona_name, fault, None));
    }
    let full = (!gateway.hub.is_writable().await).then(|| "It cannot commit, so senders are told to try later.".into());
    parts.push(part("Store", &gateway.workspace.memory().display().to_string(), full, None));
    parts.extend(gateway.personas.problems().iter().map(|it| part("Persona files", "", Some(it.to_string()), None)));
    Ok(html! { @for part in parts { (part) } })
}

fn part(name: &str, detail: &str, fault: Option<String>, control: Option<Markup>) -> Markup {
    let verdict = if fault.is_some() { badge(Tone::Bad, "Trouble") } else { badge(Tone::Good, "OK") };
    html! {
        div.row {
            div.grow {
                div.line.wrap { b { (name) } (verdict) }
                div.muted.small { (detail) }
                @if let Some(fault) = fault { (plain(&fault)) }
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
