//! The tools for meetings.

pub mod answer;
pub mod free_times;
pub mod invite;

use super::{Error, outage};
use crate::calendar::{self, Busy, Span};
use crate::harness::Context;

const GROUP: Option<&str> = Some("calendar");

/// Returns the calendar's events and the persona's own meetings that overlap `window`, earliest first.
async fn busy_times(run: &Context<'_>, window: Span) -> Result<Vec<Busy>, Error> {
    let mut busy = match calendar::busy_times(run.persona, window).await {
        Ok(busy) => busy,
        Err(error) => {
            return Err(outage(run, free_times::NAME, &error.context("the calendar cannot be read")).await);
        }
    };
    // The persona's own records win:
    // the calendar lists a meeting only once it is accepted, and may lag behind a change.
    let booked = run.booked_times().await?;
    busy.retain(|event| booked.iter().all(|(uid, _)| *uid != event.uid));
    let booked = booked.into_iter().filter(|(_, span)| span.0 < window.1 && span.1 > window.0);
    busy.extend(booked.map(|(uid, span)| Busy { span, uid, title: String::new() }));
    busy.sort_by_key(|event| event.span);
    Ok(busy)
}
