//! Each domain's DNS, and its DMARC and TLS reports.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use maud::{Markup, html};
use relay::admin::{Advice, Domain, DomainDetail, Report};
use relay::records::Finding;

use super::{Result, Visit, accounts, table};
use crate::console::parts::{Tone, back, badge, heading, time};

const REPORTS_SHOWN: usize = 100;

pub fn routes() -> Router {
    Router::new().route("/console/domains", get(all)).route("/console/domains/{name}", get(one))
}

fn link(name: &str) -> Markup {
    html! { a href={ "/console/domains/" (name) } { (name) } }
}

fn proof(domain: &Domain) -> Markup {
    if domain.proven_at.is_some() { badge(Tone::Good, "Proven") } else { badge(Tone::Warn, "Awaits its proof") }
}

pub fn listed(domains: &[Domain]) -> Markup {
    let rows = html! {
        @for domain in domains {
            tr {
                th scope="row" { (link(&domain.name)) }
                td { a href=(accounts::path_of(&domain.account)) { (domain.account) } }
                td { (proof(domain)) }
                td { (domain.catch_all.as_deref().unwrap_or_default()) }
            }
        }
    };
    table(&["Domain", "Account", "State", "Catch-all"], rows)
}

async fn all(visit: Visit) -> Result<Markup> {
    let domains = visit.admin.domains(None).await?;
    let content = html! {
        (heading("Domains", html! { "Every account has addresses at " (link(&visit.admin.config.mail_domain)) "." }, html! {}))
        @if domains.is_empty() { p.muted { "No account has a domain of its own." } } @else { (listed(&domains)) }
    };
    Ok(visit.page("Domains", "Domains", content))
}

fn record(Advice { record, required, .. }: &Advice) -> Markup {
    let lacking = if *required { Tone::Bad } else { Tone::Plain };
    let (found, why) = match &record.finding {
        Finding::Ok => (badge(Tone::Good, "In place"), None),
        Finding::Missing => (badge(lacking, if *required { "Missing" } else { "Not published" }), None),
        Finding::Wrong(why) => (badge(Tone::Bad, "Wrong"), Some(why)),
        Finding::Unknown(why) => (badge(Tone::Warn, "Unknown"), Some(why)),
    };
    html! {
        div.padded.stack {
            div.line.wrap { b.grow.sentence { (record.purpose) } (found) }
            @if let Some(why) = why { p.muted.sentence { (why) } }
            p { (record.kind) " record at " code { (record.name) } }
            pre { (record.value) }
        }
    }
}

async fn one(visit: Visit, Path(name): Path<String>) -> Result<Markup> {
    let DomainDetail { domain, records, reports, .. } = visit.admin.check_domain(None, &name).await?;
    let about = html! {
        @if domain.account.is_empty() { "The shared domain." } @else { "Of " a href=(accounts::path_of(&domain.account)) { (domain.account) } "." }
        " Its records were looked up just now."
    };
    let reported = html! {
        @for Report { at, reporter, summary, .. } in reports.iter().take(REPORTS_SHOWN) {
            tr {
                td { (time(*at)) }
                th scope="row" { (reporter) }
                th { (summary.kind.to_uppercase()) }
                td.number { (summary.passed) }
                td.number { (summary.failed) }
                td.long { @for (cause, count) in &summary.causes { div { (cause) ": " (count) } } }
            }
        }
    };
    let content = html! {
        (back("/console/domains", "Domains"))
        (heading(&domain.name, about, proof(&domain)))
        h2 { "DNS" }
        div.card.rows { @for advice in &records { (record(advice)) } }
        h2 { "Reports of the last 30 days" }
        @if reports.is_empty() { p.muted { "None has come. Receivers send them to the address in the DMARC and TLS records." } } @else {
            (table(&["Received", "From", "Kind", "#Passed", "#Failed", "Failing sources and reasons"], reported))
        }
    };
    Ok(visit.page("Domains", &domain.name, content))
}
