//! Traits and sliders in plain words, since a model makes little of "formality: 0.8".

use crate::persona::Profile;
use crate::store::Role;
use crate::store::identities::{Identity, Level, Slider, Style, Trait, Traits};

const LINK_HINT: &str = "If the sender says that you know them under another address, they can prove it: they send a \
                         message that reads `/link` and that address.";

/// Describes the persona's traits and style for the prompt. Returns an empty string if none is set.
pub fn persona_guidance(profile: &Profile) -> String {
    let lines = [sentence("You are", traits(&profile.traits)), sentence("In your replies:", style(&profile.style))];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// Describes the speaker for the prompt. `role` is their effective role in this run. Their name is included only if the
/// operator has vouched for them.
pub(super) fn speaker(identity: &Identity, role: Role, has_pending_link: bool) -> String {
    let lines = [
        (!role.is_stranger()).then(|| format!("You know the sender as {:?} (role: {role}).", identity.name)),
        (!identity.attributes.is_empty())
            .then(|| format!("Your operator has noted about the sender: {}", serde_json::json!(identity.attributes))),
        has_pending_link.then(|| LINK_HINT.into()),
        sentence("The sender is", traits(&identity.traits)),
        sentence(
            "This is how the sender likes to be addressed, and it goes before your own style:",
            style(&identity.style),
        ),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn sentence(opening: &str, phrases: Vec<&str>) -> Option<String> {
    (!phrases.is_empty()).then(|| format!("{opening} {}.", phrases.join("; ")))
}

/// Picks the phrase for `level`. `phrases` go from very low to very high, and a middling level gets no phrase.
fn pick(level: Level, phrases: [&'static str; 4]) -> Option<&'static str> {
    let [lowest, low, high, highest] = phrases;
    match level.get() {
        ..=0.15 => Some(lowest),
        ..=0.4 => Some(low),
        ..0.6 => None,
        ..0.85 => Some(high),
        _ => Some(highest),
    }
}

fn traits(traits: &Traits) -> Vec<&'static str> {
    let phrases = |name: Trait| match name {
        Trait::Openness => ["firmly attached to the tried and tested", "practical", "curious", "highly inventive"],
        Trait::Conscientiousness => ["very spontaneous", "easy-going", "organised", "meticulous"],
        Trait::Extraversion => ["very reserved", "quiet", "outgoing", "exuberant"],
        Trait::Agreeableness => ["quick to challenge", "sceptical", "cooperative", "very accommodating"],
        Trait::Neuroticism => ["unshakeably calm", "even-tempered", "alert to what could go wrong", "easily worried"],
    };
    traits.iter().filter_map(|(name, level)| pick(*level, phrases(*name))).collect()
}

fn style(style: &Style) -> Vec<&'static str> {
    let phrases = |slider: Slider| match slider {
        Slider::Formality => ["be very casual", "be informal", "be professional", "be strictly formal"],
        Slider::Verbosity => {
            ["use as few words as will do", "be brief", "give detail", "explain in full, with examples"]
        }
        Slider::Warmth => ["leave out pleasantries", "be matter-of-fact", "be friendly", "be very warm and personal"],
        Slider::Directness => ["put things very gently", "be tactful", "come straight to the point", "be blunt"],
        Slider::Humor => ["make no jokes", "stay mostly serious", "allow some light humour", "be playful"],
        Slider::Technicality => {
            ["use no jargon", "explain technical terms", "use technical terms", "write for an expert"]
        }
        Slider::Emoji => ["use no emoji", "use emoji rarely", "use an emoji now and then", "use emoji freely"],
    };
    style.iter().filter_map(|(slider, level)| pick(*level, phrases(*slider))).collect()
}
