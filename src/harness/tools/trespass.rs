//! What a tool must not be able to do. `tests/audience/types.rs` compiles this, and expects each line's error.

use super::Invocation;
use crate::store::{Audience, Hub};

fn reach_the_hub(call: &Invocation<'_>) {
    let _ = &call.run.gateway.hub; // E0616
}

fn open_the_whole_history(call: &Invocation<'_>) {
    let _ = call.run.history(); // E0624
}

fn swap_the_audience(call: &Invocation<'_>) {
    let _ = call.run.standing; // E0616
}

fn search_for_another_audience(call: &Invocation<'_>, other: &Audience) {
    let _ = call.run.search_mail(Default::default(), other); // E0061
}

fn make_the_audience_that_reads_everything() {
    let _ = Hub::admins(); // E0061
}

fn make_an_empty_audience() {
    let _ = Audience::of(Vec::new()); // deprecated
}
