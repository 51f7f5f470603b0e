//! The details of a text that a reader acts on: figures, links, mail addresses, phone numbers and codes.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::LazyLock;

use linkify::{LinkFinder, LinkKind};
use regex::Regex;

use super::numbers::{Figure, Unit, figures};

/// A name with no scheme or path is a link only if it ends in one of these, which rules out `notes.md` and `node.js`.
const COMMON_DOMAINS: &str = "com org net gov edu io co info app shop eu uk de fr nl es it ch at no se dk example test";

static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let phone = r"\+[0-9][0-9 ()./-]{6,}[0-9]|\(?(?-u:\b)[0-9]{2,5}\)?(?:[ /-][0-9]{2,8}){1,4}(?-u:\b)";
    let code = concat!(
        r"(?-u:\b)(?:(?:[A-Za-z0-9]+-)*[A-Z][A-Z-]*|[0-9]*[A-Za-z_]+)[0-9][A-Za-z0-9_-]*(?:\.[0-9]+)*(?-u:\b)",
        r"|(?-u:\b)(?:[0-9]+[A-Z]{4,}|[0-9]+\.[0-9]{1,2}\.[0-9])(?-u:\b)",
        r"|(?:[Cc]ode|[Cc]oupon|[Vv]oucher):? [*`'\x22]*([A-Z]{4,})(?-u:\b)",
    );
    let numbering = r"(?m)^[ \t>*#-]*[0-9]{1,2}[.)] |(?i:step) [0-9]{1,2}(?-u:\b)|[ :][0-9][.)] [A-Z*]|\[[0-9]{1,2}\]";
    [phone, code, numbering].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

pub enum Kind {
    Link,
    MailAddress,
    Phone,
    Code,
    Figure(Figure),
}

pub struct Detail {
    pub place: Range<usize>,
    pub kind: Kind,
}

/// Returns the details in `text`, in order. List numbering and a spelt-out number without a unit are skipped.
pub fn details(text: &str) -> Vec<Detail> {
    let [phone, code, numbering] = &*PATTERNS;
    let mut found = Vec::new();
    let mut finder = LinkFinder::new();
    for link in finder.url_must_have_scheme(false).links(text) {
        let ending = link.as_str().rsplit('.').next().unwrap_or_default();
        let kind = if *link.kind() == LinkKind::Email { Kind::MailAddress } else { Kind::Link };
        let is_real = link.as_str().contains(['/', '@']) || COMMON_DOMAINS.split(' ').any(|it| it == ending);
        let length = link.as_str().trim_end_matches(['*', '_']).len();
        found.extend(is_real.then_some(Detail { place: link.start()..link.start() + length, kind }));
    }
    let phones = phone
        .find_iter(text)
        .filter(|it| is_phone(it.as_str()))
        .map(|it| Detail { place: it.range(), kind: Kind::Phone });
    let codes = code.captures_iter(text).filter_map(|it| it.get(1).or(it.get(0))).filter(|it| !is_price(it.as_str()));
    found.extend(phones.chain(codes.map(|it| Detail { place: it.range(), kind: Kind::Code })));
    let mut is_taken = vec![false; text.len()];
    let mut take = |place: Range<usize>| {
        let is_free = !is_taken[place.clone()].contains(&true);
        is_taken[place].fill(true);
        is_free
    };
    found.retain(|detail| take(detail.place.clone()));
    numbering.find_iter(text).for_each(|it| _ = take(it.range()));
    let is_detail = |it: &Figure| {
        !is_taken[it.place.start] && (!it.is_spelt_out || !matches!(it.unit, Unit::None | Unit::Month(_)))
    };
    found.extend(
        figures(text)
            .into_iter()
            .filter(is_detail)
            .map(|it| Detail { place: it.place.clone(), kind: Kind::Figure(it) }),
    );
    found.sort_by_key(|detail| detail.place.start);
    found
}

/// Checks for a phone number. Dates and year ranges have as many digits, so a short number must not contain a year.
fn is_phone(text: &str) -> bool {
    let groups: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).filter(|group| !group.is_empty()).collect();
    let is_year = |group: &&str| group.parse().is_ok_and(|year: u32| (1000..2100).contains(&year));
    groups.concat().len() >= 7 && (text.starts_with('+') || groups.concat().len() > 8 || !groups.iter().any(is_year))
}

fn is_price(text: &str) -> bool {
    matches!(&figures(text)[..], [Figure { unit: Unit::Money(_), .. }])
}

/// Source text in which a reply's details are looked up. The parsed forms are computed lazily.
#[derive(Default)]
pub struct Material {
    text: String,
    lower: OnceCell<String>,
    figures: OnceCell<Vec<Figure>>,
    digits: OnceCell<String>,
}

impl Material {
    pub fn add(&mut self, text: &str) {
        *self = Self { text: std::mem::take(&mut self.text) + text + "\n\n", ..Self::default() };
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns whether the text contains the detail. `written` is the detail as the reply spells it.
    pub fn states(&self, kind: &Kind, written: &str) -> bool {
        let wanted = written.to_lowercase();
        match kind {
            Kind::Figure(figure) => {
                self.figures.get_or_init(|| figures(&self.text)).iter().any(|it| figure.is_stated_by(it))
            }
            Kind::Link => {
                let bare = wanted.split_once("://").map_or(&*wanted, |(_, rest)| rest);
                self.has_whole(bare.trim_start_matches("www.").trim_end_matches('/'), "-_")
            }
            Kind::MailAddress => self.has_whole(&wanted, "-_+"),
            Kind::Code => self.has_whole(&wanted, ""),
            Kind::Phone => {
                // Only the last eight digits are compared, because the country code may be left out.
                let digits = |text: &str| text.replace([' ', '(', ')', '.', '/', '-', '+'], "");
                let own = digits(written);
                self.digits
                    .get_or_init(|| digits(&self.text))
                    .contains(own.get(own.len().saturating_sub(8)..).unwrap_or_default())
            }
        }
    }

    /// Returns whether `wanted` occurs in the text other than as part of a longer word or name.
    pub fn has_whole(&self, wanted: &str, joiners: &str) -> bool {
        let text = self.lower.get_or_init(|| self.text.to_lowercase());
        let is_part = |c: char| c.is_ascii_alphanumeric() || joiners.contains(c);
        text.match_indices(wanted).any(|(at, _)| {
            let (before, after) =
                (text.get(..at).unwrap_or_default(), text.get(at + wanted.len()..).unwrap_or_default());
            !before.ends_with(is_part)
                && !after.starts_with(is_part)
                && !after.strip_prefix('.').is_some_and(|it| it.starts_with(is_part))
        })
    }
}
