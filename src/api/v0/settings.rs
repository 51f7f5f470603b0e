//! The routes for inboxes, keys and webhooks.

use axum::http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Call, Nothing, Table};
use crate::operations::inboxes::listing::{Paging, Search};
use crate::operations::inboxes::{inbox, keys, webhooks};
use crate::store::Webhook;

/// The two route prefixes: one for all of a key's inboxes, and one for a single inbox.
pub const SCOPES: [&str; 2] = ["", "/inboxes/{inbox_id}"];

#[derive(Serialize, JsonSchema)]
struct HeaderNames {
    header_names: Vec<String>,
}

pub fn add_routes(table: &mut Table) {
    table.add(Method::GET, "/auth/me", |call, Nothing {}, Nothing {}| async move { Ok(keys::holder(&call.agent)) });
    add_inboxes(table);
    for scope in SCOPES {
        add_keys(table, &format!("{scope}/api-keys"));
        add_webhooks(table, &format!("{scope}/webhooks"));
    }
}

fn add_inboxes(table: &mut Table) {
    let one = "/inboxes/{inbox_id}";
    table.add(Method::POST, "/inboxes", |call, Nothing {}, new| async move { inbox::create(&call.agent, new).await });
    table.add(Method::GET, "/inboxes", |call, paging: Paging, Nothing {}| async move {
        inbox::list(&call.agent, "", &paging)
    });
    table.add(Method::GET, "/inboxes/search", |call, Search { q, paging }, Nothing {}| async move {
        inbox::list(&call.agent, &q, &paging)
    });
    table.add(Method::GET, one, |call, Nothing {}, Nothing {}| async move { Ok(inbox::view(&*call.inbox()?)) });
    table.add(Method::PATCH, one, |call, Nothing {}, change| async move {
        inbox::change(&call.agent, call.inbox()?, change).await
    });
    table.add(Method::DELETE, one, |call, Nothing {}, Nothing {}| async move {
        inbox::delete(&call.agent, call.inbox()?).await
    });
}

fn add_keys(table: &mut Table, all: &str) {
    let one = &format!("{all}/{{api_key_id}}");
    table.add(Method::POST, all, |call, Nothing {}, request| async move {
        keys::create(&call.agent, call.scope()?.as_deref(), request).await
    });
    table.add(Method::GET, all, |call, paging: Paging, Nothing {}| async move {
        keys::list(&call.agent, call.scope()?.as_deref(), &paging).await
    });
    table.add(Method::GET, one, |call, Nothing {}, Nothing {}| async move {
        keys::get(&call.agent, call.scope()?.as_deref(), call.id("api_key_id")).await
    });
    table.add(Method::PATCH, one, |call, Nothing {}, request| async move {
        keys::rename(&call.agent, call.scope()?.as_deref(), call.id("api_key_id"), request).await
    });
    table.add(Method::DELETE, one, |call, Nothing {}, Nothing {}| async move {
        keys::revoke(&call.agent, call.scope()?.as_deref(), call.id("api_key_id")).await
    });
}

async fn webhook(call: &Call) -> anyhow::Result<Webhook> {
    webhooks::find(&call.agent, call.scope()?.as_deref(), call.id("webhook_id")).await
}

fn add_webhooks(table: &mut Table, all: &str) {
    let (one, headers) = (&format!("{all}/{{webhook_id}}"), &format!("{all}/{{webhook_id}}/headers"));
    table.add(Method::POST, all, |call, Nothing {}, new| async move {
        webhooks::create(&call.agent, call.scope()?.as_deref(), new).await
    });
    table.add(Method::GET, all, |call, paging: Paging, Nothing {}| async move {
        webhooks::list(&call.agent, call.scope()?.as_deref(), &paging).await
    });
    table.add(Method::GET, one, |call, Nothing {}, Nothing {}| async move {
        Ok(webhooks::view(&call.agent, webhook(&call).await?))
    });
    table.add(Method::PATCH, one, |call, Nothing {}, change| async move {
        webhooks::change(&call.agent, webhook(&call).await?, change).await
    });
    table.add(Method::DELETE, one, |call, Nothing {}, Nothing {}| async move {
        Ok(call.gateway().hub.delete_webhook(webhook(&call).await?.id).await?)
    });
    table.add(Method::GET, headers, |call, Nothing {}, Nothing {}| async move {
        Ok(HeaderNames { header_names: webhook(&call).await?.headers.into_keys().collect() })
    });
    table.add(Method::PATCH, headers, |call, Nothing {}, change| async move {
        webhooks::change(&call.agent, webhook(&call).await?, change).await.map(drop)
    });
}
