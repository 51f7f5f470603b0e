//! How conversations have gone, with the threads behind each figure.

use axum::Router;
use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use chrono::{TimeDelta, Utc};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::Result;
use super::frame::Section;
use super::originals::download;
use super::parts::*;
use super::plot::Plot;
use crate::gateway::Gateway;
use crate::operations::threads;
use crate::reports::{ALL, FIGURES, Grouping, Report};
use crate::store::ThreadFilter;

const PERIODS: [(&str, &str); 3] = [("7", "Last 7 days"), ("30", "Last 30 days"), ("90", "Last 90 days")];
const GROUPINGS: [(&str, &str); 3] = [("persona", "By persona"), ("label", "By label"), ("member", "By member")];
const PLOTTED: [&str; 4] = ["conversations", "resolvedByPersona", "resolvedByPerson", "firstReplyMillis"];
const COLUMNS_SHOWN: usize = 12;

pub fn routes() -> Router {
    Router::new()
        .route("/reports", get(page))
        .route("/reports/threads", get(behind))
        .route("/reports/export", get(export))
}

/// Renders the tabs of the pages that share the Overview section.
pub fn tabs(current: &str) -> Markup {
    html! {
        nav.tabs.views aria-label="Overview" {
            @for (path, name) in [("/overview", "Activity"), ("/reports", "Reports"), ("/gaps", "Gaps"), ("/trust", "Trust")] {
                a href=(path) aria-current=[(path == current).then_some("true")] { (name) }
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chosen {
    days: Option<u16>,
    by: Grouping,
    persona: String,
    figure: String,
    group: Option<String>,
    skip: usize,
}

impl Chosen {
    fn days(&self) -> i64 {
        self.days.unwrap_or(7).clamp(1, 366).into()
    }

    async fn report<'a>(&self, gateway: &'a Gateway) -> Result<Report<'a>> {
        let end = Utc::now() + TimeDelta::seconds(1);
        Ok(Report::of(gateway, (end - TimeDelta::days(self.days()), end), given(&self.persona)).await?)
    }

    fn link(&self, path: &str, more: &[(&str, &str)]) -> String {
        link(
            path,
            &[
                &[
                    ("days", &*self.days().to_string()),
                    ("by", GROUPINGS[self.by as usize].0),
                    ("persona", &self.persona),
                ],
                more,
            ]
            .concat(),
        )
    }
}

async fn page(visit: Visit, Query(chosen): Query<Chosen>) -> Result<Markup> {
    let gateway = &*visit.gateway;
    let report = chosen.report(gateway).await?;
    let columns = report.columns(chosen.by);
    let shown = &columns[..columns.len().min(COLUMNS_SHOWN)];
    let content = html! {
        (tabs("/reports"))
        (heading("Reports", "How the conversations that began in this time have gone.", html! {
            a.button href=(chosen.link("/reports/export", &[])) download { "CSV" }
        }))
        form.filters action="/reports" {
            select name="days" aria-label="Time" { (options(&chosen.days().to_string(), PERIODS)) }
            select name="by" aria-label="Groups" { (options(GROUPINGS[chosen.by as usize].0, GROUPINGS)) }
            select name="persona" aria-label="Persona" {
                option value="" { "All personas" }
                (options(&chosen.persona, gateway.personas.all().iter().map(|it| (it.id(), it.profile.name()))))
            }
        }
        h2 { "Day by day" }
        div.columns { @for plot in plots(gateway, &report, chosen.days()) { (plot.draw(report.period.0, TimeDelta::days(1))) } }
        h2 { "Figures" }
        div.card.report role="region" aria-label="Figures" tabindex="0" { table {
            thead { tr { th { "Figure" } @for (name, _) in shown { th dir="auto" { (for_people(name)) } } } }
            tbody { @for (n, figure) in FIGURES.iter().enumerate() { tr {
                th { (figure.title) }
                @for (name, values) in shown { td {
                    @if values[n].is_some_and(|value| value > 0.0) {
                        a href=(chosen.link("/reports/threads", &[("figure", figure.key), ("group", name)])) { (figure.in_words(values[n])) }
                    } @else { span.muted { (figure.in_words(values[n])) } }
                } }
            } } }
        } }
        (and_more(columns.len() - shown.len(), "groups are in the CSV."))
    };
    visit.page(Section::Overview, "Reports", content).await
}

fn plots(gateway: &Gateway, report: &Report<'_>, days: i64) -> Vec<Plot> {
    let (settings, start) = (&gateway.additions().reports, report.period.0.timestamp_millis());
    let all: Vec<_> = report.conversations.iter().collect();
    let before = |day: i64| all.partition_point(|it| it.started_at < start + TimeDelta::days(day).num_milliseconds());
    let plot = |figure: &crate::reports::Figure| Plot {
        title: figure.title,
        headline: figure.in_words(figure.over(&all, settings)),
        values: (0..days)
            .map(|day| figure.over(&all[before(day)..before(day + 1)], settings).unwrap_or_default() as i64)
            .collect(),
        in_words: if figure.key.ends_with("Millis") { duration } else { |count| count.to_string() },
        is_trouble: false,
    };
    FIGURES.iter().filter(|figure| PLOTTED.contains(&figure.key)).map(plot).collect()
}

async fn behind(visit: Visit, Query(chosen): Query<Chosen>) -> Result<Markup> {
    let (gateway, group) = (&*visit.gateway, chosen.group.as_deref().unwrap_or(ALL));
    let report = chosen.report(gateway).await?;
    let (figure, all) = report.behind(&chosen.figure, chosen.by, group)?;
    let page: Vec<_> = all.iter().skip(chosen.skip).take(PAGE as usize).collect();
    let mut personas: Vec<_> = page.iter().map(|it| it.persona.clone()).collect();
    personas.sort();
    personas.dedup();
    let filter =
        ThreadFilter { ids: Some(page.iter().map(|it| it.thread.clone()).collect()), ..ThreadFilter::default() };
    let next = chosen.skip.saturating_add(PAGE as usize);
    let content = html! {
        (back(&chosen.link("/reports", &[]), "Reports"))
        (heading(figure.title, format!("{} · {}", for_people(group), counted(all.len(), "thread", "threads")), html! {}))
        div.card.rows {
            @for listed in threads::list(gateway, &personas, filter, None, PAGE).await?.items { (super::inbox::row(gateway, &listed, html! {})) }
            @if next < all.len() {
                a.more href=(chosen.link("/reports/threads", &[("figure", figure.key), ("group", group), ("skip", &next.to_string())])) { "Show older" }
            }
        }
    };
    visit.page(Section::Overview, figure.title, content).await
}

async fn export(Visit { gateway, .. }: Visit, Query(chosen): Query<Chosen>) -> Result<Response> {
    Ok(download("report.csv", chosen.report(&gateway).await?.to_csv(chosen.by)?))
}
