//! Checks a reply for faults without using a model.

mod details;
mod numbers;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

pub use self::details::{Detail, Kind, Material, details};
use self::numbers::{Figure, Unit};

/// A match of this many consecutive words counts as a quote rather than a coincidence.
const QUOTED_WORDS: usize = 15;
/// Details are capped because each one costs a search of the run's whole input.
const MOST_DETAILS: usize = 200;
const MOST_FAULTS: usize = 10;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"(?i:[a-z' _]*(?:name|insert|your|customer|company|date|number|link|address|amount|here)[a-z' _]*)";
    let pattern = format!(
        r"(\[{named}\])(?:[^(\[]|$)|\{{\{{[^}}\n]{{1,40}}\}}\}}|\{{[a-z_]{{2,30}}\}}|<{named}>|(?-u:\b)(?:TODO|X{{3,}}|(?i:lorem ipsum))(?-u:\b)"
    );
    Regex::new(&pattern).expect("a valid pattern")
});

/// Why a reply is not to leave as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = HoldReason)]
pub struct Fault {
    /// The words of the reply that it is about. Empty if it is about the whole.
    pub quote: String,
    pub reason: String,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.quote.is_empty() {
            f.write_str(&self.reason)
        } else {
            write!(f, "“{}”: {}", self.quote, self.reason)
        }
    }
}

/// The run's input, grouped by how far it can be trusted and repeated.
#[derive(Default)]
pub struct Given {
    /// The system prompt and procedures. They are trusted, but a reply must not quote them.
    pub instructions: Material,
    /// Knowledge, tool results and earlier replies.
    pub sources: Material,
    /// Senders' messages, and the memories derived from them.
    pub claims: Material,
}

/// Returns the faults in `reply`. `phrases` is the operator's list of banned phrases.
pub fn faults(reply: &str, given: &Given, phrases: &[String]) -> Vec<Fault> {
    let text = |place: Range<usize>| reply.get(place).unwrap_or_default();
    let mut faults = Vec::new();
    let mut add = |quote: &str, reason: &str| {
        let fault = Fault { quote: quote.into(), reason: reason.into() };
        faults.extend((!faults.contains(&fault) && faults.len() < MOST_FAULTS).then_some(fault));
    };
    let found = details(reply);
    if found.len() > MOST_DETAILS {
        add("", "It has too many figures and links to check");
    }
    for Detail { place, kind } in found.into_iter().take(MOST_DETAILS) {
        let written = text(place);
        let needs_source =
            matches!(kind, Kind::Link | Kind::Figure(Figure { unit: Unit::Money(_) | Unit::Measure("%"), .. }));
        match () {
            () if [&given.sources, &given.instructions].iter().any(|it| it.states(&kind, written)) => {}
            () if !given.claims.states(&kind, written) => {
                add(written, &format!("this {} stands nowhere in what the run was given", name_of(&kind)))
            }
            () if needs_source => add(written, &format!("only the sender has stated this {}", name_of(&kind))),
            () => {}
        }
    }
    if let Some(place) = quote_in(reply, given) {
        add(text(place), "this quotes the persona's instructions");
    }
    let placeholders = PLACEHOLDER.captures_iter(reply).filter_map(|it| it.get(1).or(it.get(0)));
    // An article may itself show a command with <your-name> in it.
    for placeholder in placeholders.filter(|it| !given.sources.text().contains(it.as_str())) {
        add(placeholder.as_str(), "this looks like a placeholder");
    }
    let own = words(reply);
    for phrase in phrases.iter().map(|phrase| words(phrase)).filter(|phrase| !phrase.is_empty()) {
        if let Some(found) = own.windows(phrase.len()).find(|window| is_same(window, &phrase)) {
            add(text(span(found)), "this phrase is on the operator's list");
        }
    }
    faults
}

fn name_of(kind: &Kind) -> &'static str {
    match kind {
        Kind::Link => "link",
        Kind::MailAddress => "mail address",
        Kind::Phone => "phone number",
        Kind::Code => "code",
        Kind::Figure(figure) => match figure.unit {
            Unit::Money(_) => "price",
            Unit::Month(_) => "date",
            Unit::Clock => "time",
            Unit::Measure(_) | Unit::None => "figure",
        },
    }
}

/// A word's byte range, and the hash of its lower-case form.
type Word = (Range<usize>, u64);

fn words(text: &str) -> Vec<Word> {
    let hash = |word: &str| {
        word.chars().flat_map(char::to_lowercase).fold(0, |hash: u64, c| hash.wrapping_mul(1_000_003) ^ u64::from(c))
    };
    let place = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| (place(word)..place(word) + word.len(), hash(word))).collect()
}

fn is_same(one: &[Word], other: &[Word]) -> bool {
    one.iter().map(|word| word.1).eq(other.iter().map(|word| word.1))
}

fn span(words: &[Word]) -> Range<usize> {
    words.first().zip(words.last()).map_or(0..0, |(first, last)| first.0.start..last.0.end)
}

/// Finds a quote of the instructions in `reply`. Text that is also in the sources may be repeated, so it is ignored.
fn quote_in(reply: &str, given: &Given) -> Option<Range<usize>> {
    let hash = |window: &[Word]| window.iter().fold(0, |hash: u64, word| hash.rotate_left(7) ^ word.1);
    let runs = |text: &str| words(text).windows(QUOTED_WORDS).map(hash).collect::<HashSet<_>>();
    let (own, secret, public) = (
        words(reply),
        std::cell::LazyCell::new(|| runs(given.instructions.text())),
        std::cell::LazyCell::new(|| runs(given.sources.text())),
    );
    own.windows(QUOTED_WORDS).find(|window| secret.contains(&hash(window)) && !public.contains(&hash(window))).map(span)
}

/// Splits `text` into pieces, and flags each piece that a fault quotes.
pub fn marked<'a>(text: &'a str, faults: &[Fault]) -> Vec<(&'a str, bool)> {
    let is_whole = |(at, quote): &(usize, &str)| {
        let (before, after) = (text.get(..*at).unwrap_or_default(), text.get(at + quote.len()..).unwrap_or_default());
        !before.ends_with(|c: char| c.is_ascii_digit()) && !after.starts_with(|c: char| c.is_ascii_digit())
    };
    let quotes = faults.iter().filter(|fault| !fault.quote.is_empty());
    let mut places: Vec<_> = quotes.flat_map(|fault| text.match_indices(&fault.quote).filter(is_whole)).collect();
    places.sort_unstable();
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (at, quote) in places {
        if let Some(before) = text.get(done..at) {
            pieces.extend([(before, false), (quote, true)]);
            done = at + quote.len();
        }
    }
    pieces.push((text.get(done..).unwrap_or_default(), false));
    pieces
}

/// Formats `text` for a mail or a terminal, with each fault between » and « and the reasons at the end.
pub fn annotated(text: &str, faults: &[Fault]) -> String {
    let pieces = marked(text, faults)
        .into_iter()
        .map(|(piece, is_fault)| if is_fault { format!("»{piece}«") } else { piece.into() });
    let reasons: String = faults.iter().map(|fault| format!("\n- {fault}")).collect();
    if faults.is_empty() {
        text.into()
    } else {
        format!(
            "{}\n\nLook at this before you approve it; the marks are not sent.{reasons}",
            pieces.collect::<String>()
        )
    }
}

#[cfg(test)]
mod tests;
