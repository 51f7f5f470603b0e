//! The web console. Pages are rendered here; `assets/console.js` submits their forms and keeps them current.

mod access;
mod answers;
mod composer;
mod desk;
mod drafts;
mod editor;
mod erasing;
mod errands;
mod facts;
mod fields;
mod frame;
mod gaps;
mod gate;
mod graph;
mod inbox;
mod knowledge;
mod live;
mod merging;
mod originals;
mod overview;
mod parts;
mod people;
mod person;
mod personas;
mod place;
mod plot;
mod queue;
pub(crate) mod relay;
mod reports;
mod rules;
mod summaries;
mod team;
mod testing;
mod thread;
mod trust;
mod try_it;
mod versions;
mod why;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};

pub use self::access::login_link;
use self::answers::Failure;
use crate::gateway::Gateway;
use crate::operations::editing::LARGEST_FILE;
use crate::operations::not_found;

const STYLES: &str = concat!(
    include_str!("assets/frame.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/pages.css"),
    include_str!("assets/narrow.css")
);
const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/console.css", "text/css; charset=utf-8", STYLES),
    ("/assets/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

fn assets() -> Router {
    ASSETS.into_iter().fold(Router::new(), |routes, (path, media_type, content)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, media_type)], content)))
    })
}

pub fn routes(gateway: &Arc<Gateway>) -> Router {
    let pages = [
        composer::routes(gateway),
        desk::routes(),
        drafts::routes(),
        editor::routes(),
        erasing::routes(),
        errands::routes(),
        facts::routes(),
        fields::routes(),
        gaps::routes(),
        inbox::routes(),
        knowledge::routes(),
        live::routes(),
        merging::routes(),
        originals::routes(),
        overview::routes(),
        people::routes(),
        person::routes(),
        personas::routes(),
        queue::routes(),
        reports::routes(),
        rules::routes(),
        summaries::routes(),
        team::routes(),
        testing::routes(),
        thread::routes(),
        trust::routes(),
        try_it::routes(),
        versions::routes(),
        why::routes(),
    ];
    let private = pages.into_iter().fold(access::logout(), Router::merge);
    private
        // URL encoding can turn one byte of a file into three.
        .layer(DefaultBodyLimit::max(4 * LARGEST_FILE as usize))
        .route_layer(middleware::from_fn_with_state(gateway.clone(), access::admit))
        .merge(access::login(gateway))
        .merge(assets())
        .route_layer(middleware::from_fn_with_state(gateway.clone(), access::guard))
        .fallback(async || Failure::from(not_found("page")))
        .layer(middleware::from_fn_with_state(gateway.additions().desk.sign_in.is_some(), frame::dress))
}
