//! The list of accounts, and each account's page with its usage charts.

use axum::extract::{Path, Query};
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Form, Router};
use chrono::TimeDelta;
use maud::{Markup, html};
use relay::admin::{Account, AccountDetail, AccountRow, NewAccount, State, Usage};
use serde::Deserialize;

use super::{Result, Visit, table};
use crate::console::parts::{Tone, and_more, back, badge, empty, given, heading, time};
use crate::console::plot::Plot;

const ROWS: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    q: String,
    name: String,
    domain: String,
    reason: String,
}

pub fn routes() -> Router {
    let suspend = async |visit: Visit, Path(name): Path<String>, fields: Form<Fields>| -> Result<_> {
        visit.admin.suspend(&name, &fields.reason).await?;
        Ok(Redirect::to(&path_of(&visit.admin.account(&name).await?.account.name)))
    };
    let resume = async |visit: Visit, Path(name): Path<String>| -> Result<_> {
        visit.admin.resume(&name).await?;
        Ok(Redirect::to(&path_of(&visit.admin.account(&name).await?.account.name)))
    };
    Router::new()
        .route("/console", get(all))
        .route("/console/accounts", get(all).post(add))
        .route("/console/accounts/{name}", get(one))
        .route("/console/accounts/{name}/suspend", post(suspend))
        .route("/console/accounts/{name}/resume", post(resume))
}

pub fn path_of(name: &str) -> String {
    format!("/console/accounts/{name}")
}

fn state(account: &Account) -> Markup {
    badge(if account.state == State::Active { Tone::Good } else { Tone::Bad }, format!("{:?}", account.state))
}

async fn all(visit: Visit, Query(Fields { q, .. }): Query<Fields>) -> Result<Markup> {
    let (mut rows, problems, wanted) =
        (visit.admin.accounts().await?, visit.admin.problems().await?, q.trim().to_lowercase());
    rows.retain(|row| row.domains.iter().chain([&row.account.name]).any(|name| name.contains(&wanted)));
    rows.sort_by_key(|AccountRow { account, usage, .. }| {
        (account.state == State::Active, -(usage.sent + usage.received))
    });
    let listed = html! {
        @for AccountRow { account, domains, usage, .. } in rows.iter().take(ROWS) {
            tr {
                th scope="row" { a href=(path_of(&account.name)) { (account.name) } }
                td { (state(account)) }
                td.long { (domains.join(", ")) }
                @for count in [usage.received, usage.sent, usage.cold, usage.bounced, usage.complaints] { td.number { (count) } }
            }
        }
    };
    let content = html! {
        (heading("Accounts", "With their mail of today and yesterday. Those that may not send come first.", html! {}))
        @for problem in problems.iter().take(5) { p.notice.alert { (problem) } }
        form.filters action="/console" role="search" {
            input type="search" name="q" value=(q) placeholder="A name or a domain" aria-label="A name or a domain";
            button { "Search" }
        }
        @if rows.is_empty() {
            div.card { (empty("No accounts", if wanted.is_empty() { "Add one for each customer." } else { "None has that in its name or its domains." })) }
        } @else {
            (table(&["Account", "State", "Domains", "#Received", "#Sent", "#Cold", "#Bounced", "#Complaints"], listed))
            @if rows.len() > ROWS { (and_more(rows.len() - ROWS, "are not shown. Search for one by its name.")) }
        }
        h2 { "Add an account" }
        (visit.form("/console/accounts", html! {
            input.grow name="name" required placeholder="Name" aria-label="Name";
            input.grow name="domain" placeholder="Its own domain, if any" aria-label="Its own domain, if any";
            button.primary { "Add" }
        }))
    };
    Ok(visit.page("Accounts", "Accounts", content))
}

async fn add(visit: Visit, Form(Fields { name, domain, .. }): Form<Fields>) -> Result<Markup> {
    let mut new = NewAccount::default();
    (new.name, new.domains) = (name.clone(), given(domain.trim()).into_iter().map(Into::into).collect());
    let (invite, account) = (visit.admin.add_account(new).await?, visit.admin.account(&name).await?.account);
    let content = html! {
        (heading(&account.name, "The account has been added. Its invite is shown only now.", html! {}))
        div.card.padded.stack {
            p { "The customer gives this to " code { "protege relay bootstrap --invite" } ":" }
            pre { (invite) }
            p { a href=(path_of(&account.name)) { "Go to the account" } }
        }
    };
    Ok(visit.page("Accounts", &account.name, content))
}

fn plots(usage: &[Usage]) -> Markup {
    let plot = |title, count: fn(&Usage) -> i64, is_trouble| {
        let values: Vec<_> = usage.iter().map(count).collect();
        let headline = values.iter().sum::<i64>().to_string();
        let plot = Plot { title, headline, values, in_words: |count| format!("{count} a day"), is_trouble };
        plot.draw(usage.first().map(|day| day.from).unwrap_or_default(), TimeDelta::days(1))
    };
    html! {
        div.columns {
            (plot("Received", |day| day.received, false))
            (plot("Sent", |day| day.sent, false))
            (plot("Cold mail", |day| day.cold, false))
            (plot("Bounces", |day| day.bounced, true))
            (plot("Complaints", |day| day.complaints, true))
            (plot("Refused as spam", |day| day.spam, true))
        }
    }
}

async fn one(visit: Visit, Path(name): Path<String>) -> Result<Markup> {
    let AccountDetail { account, allowances, keys, domains, invites, usage, .. } = visit.admin.account(&name).await?;
    let (path, megabytes) = (path_of(&account.name), |bytes: f64| format!("{:.1} MB", bytes / 1e6));
    let content = html! {
        (back("/console", "Accounts"))
        (heading(&account.name, account.contact.as_ref().map_or("It has no contact address.", |it| it.as_str()), state(&account)))
        @if let Some(why) = account.stoppage() { p.notice.alert.sentence { (why) @if let Some(since) = account.since { ", since " (time(since)) } } }
        dl.figures {
            div { dt { "Recipients a day" } dd { (allowances.mail_per_day) @if allowances.is_warming_up { ", rising" } } }
            div { dt { "Of them cold" } dd { (allowances.cold_per_day) } }
            div { dt { "Waiting for its gateways" } dd { (megabytes(account.spool_bytes as f64)) } }
            div { dt { "Waiting to leave" } dd { (megabytes(account.queue_bytes as f64)) } }
            div { dt { "Quota, each way" } dd { (megabytes(allowances.quota_bytes as f64)) } }
            div { dt { "Open invites" } dd { (invites.len()) } }
        }
        div.stack {
            @if account.state != State::Active { (visit.form(&format!("{path}/resume"), html! { button.primary { "Resume, and send what is held" } })) }
            @if account.state != State::Suspended {
                (visit.form(&format!("{path}/suspend"), html! {
                    input.grow name="reason" placeholder="A reason, which the customer is shown" aria-label="A reason, which the customer is shown";
                    button.danger { "Suspend" }
                }))
            }
        }
        h2 { "The last " (usage.len()) " days" }
        (plots(&usage))
        @if !domains.is_empty() { h2 { "Domains" } (super::domains::listed(&domains)) }
        h2 { "Keys" }
        @if keys.is_empty() { p.muted { "No gateway has joined it yet." } } @else {
            (table(&["Key", "Aliases"], html! { @for (key, aliases) in keys.iter().take(ROWS) { tr { td.long { code { (key) } } td.long { (aliases.join(", ")) } } } }))
            @if keys.len() > ROWS { (and_more(keys.len() - ROWS, "are shown by the command line.")) }
        }
    };
    Ok(visit.page("Accounts", &account.name, content))
}
