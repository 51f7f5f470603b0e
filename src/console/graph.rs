//! Draws a person's relationships as a graph with that person at the centre.

use std::f64::consts::TAU;

use maud::{Markup, html};

use crate::store::IdentityId;
use crate::store::identities::Identity;
use crate::store::memory::{Memory, Node};

pub const EDGES: u32 = 40;
/// The most nodes that fit without overlapping.
const NODES: usize = 11;
const RADII: (f64, f64) = (235.0, 135.0);
const LABEL_CHARS: usize = 20;

struct GraphNode<'a> {
    name: &'a str,
    identity: Option<IdentityId>,
}

impl<'a> From<&'a Node> for GraphNode<'a> {
    fn from(node: &'a Node) -> Self {
        Self { name: &node.name, identity: node.identity }
    }
}

/// Returns the node's index, adding the node if it is new, or `None` if the graph is full.
fn place<'a>(spots: &mut Vec<GraphNode<'a>>, spot: GraphNode<'a>) -> Option<usize> {
    let is_it = |known: &GraphNode| match (known.identity, spot.identity) {
        (Some(one), Some(other)) => one == other,
        _ => known.name.eq_ignore_ascii_case(spot.name),
    };
    spots.iter().position(is_it).or_else(|| {
        (spots.len() < NODES).then(|| spots.push(spot))?;
        Some(spots.len() - 1)
    })
}

/// Draws the edges of `memories`. Earlier memories take priority when not all of them fit.
pub fn draw(person: &Identity, memories: &[Memory]) -> Markup {
    let mut spots = vec![GraphNode { name: &person.name, identity: Some(person.id) }];
    let mut lines: Vec<(usize, usize, String)> = Vec::new();
    let mut drawn = 0;
    for Memory { note, owner_name, .. } in memories.iter().take(EDGES as usize) {
        let Some(edge) = &note.edge else { continue };
        let owner = GraphNode { name: owner_name.as_deref().unwrap_or("Anyone"), identity: note.owner };
        let Some(from) = place(&mut spots, edge.subject.as_ref().map_or(owner, GraphNode::from)) else { continue };
        let Some(to) = place(&mut spots, (&edge.object).into()) else { continue };
        drawn += 1;
        let predicate = edge.predicate.replace('_', " ");
        match lines.iter_mut().find(|line| (line.0, line.1) == (from, to)) {
            Some((.., label)) => *label += &format!(", {predicate}"),
            None => lines.push((from, to, predicate)),
        }
    }
    let at = |n: usize| {
        let angle = (n as f64 - 1.0) * TAU / (spots.len() - 1).max(1) as f64;
        if n == 0 { (0.0, 0.0) } else { ((angle.cos() * RADII.0).round(), (angle.sin() * RADII.1).round()) }
    };
    let height = if spots.len() > 3 { RADII.1 + 35.0 } else { 45.0 };
    html! {
        svg.graph viewBox={ "-330 " (-height) " 660 " (2.0 * height) } role="group" aria-label="Relationships" {
            @for (from, to, _) in &lines {
                @let ((x1, y1), (x2, y2)) = (at(*from), at(*to));
                line x1=(x1) y1=(y1) x2=(x2) y2=(y2) {}
            }
            @for (from, to, label) in &lines {
                @let ((x1, y1), (x2, y2)) = (at(*from), at(*to));
                text.predicate x=((x1 + x2) / 2.0) y=((y1 + y2) / 2.0) {
                    title { (spots[*from].name) " " (label) " " (spots[*to].name) }
                    @if x2 < x1 { "← " } (shortened(label)) @if x2 >= x1 { " →" }
                }
            }
            @for (n, spot) in spots.iter().enumerate() {
                @let ((x, y), label) = (at(n), shortened(spot.name));
                @let width = 22.0 + 7.0 * label.chars().count() as f64;
                a.node.centre[n == 0] href=[spot.identity.map(|id| format!("/people/{id}"))] {
                    title { (spot.name) }
                    rect x=(x - width / 2.0) y=(y - 14.0) width=(width) height="28" rx="14" {}
                    text x=(x) y=(y) { (label) }
                }
            }
        }
        @if drawn < memories.len() { p.more { "There are more than these " (drawn) ". The newest are drawn." } }
    }
}

fn shortened(text: &str) -> String {
    console::truncate_str(text, LABEL_CHARS, "…").into()
}
