//! Describes shared locations, contacts and polls as text for the model.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Shared {
    /// Telegram also sets this for a venue.
    location: Option<Location>,
    venue: Option<Venue>,
    contact: Option<Card>,
    poll: Option<Poll>,
}

#[derive(Deserialize)]
struct Location {
    latitude: f64,
    longitude: f64,
}

#[derive(Deserialize)]
struct Venue {
    title: String,
    address: String,
}

#[derive(Deserialize)]
struct Card {
    phone_number: String,
    first_name: String,
    #[serde(default)]
    last_name: String,
}

#[derive(Deserialize)]
struct Poll {
    question: String,
    options: Vec<PollOption>,
}

#[derive(Deserialize)]
struct PollOption {
    text: String,
}

impl Shared {
    pub fn describe(&self) -> Option<String> {
        let venue = self.venue.as_ref().map(|Venue { title, address }| format!("{title}, {address}, "));
        let place = |Location { latitude, longitude }: &Location| {
            format!("[Location: {}latitude {latitude}, longitude {longitude}]", venue.unwrap_or_default())
        };
        let card = |Card { phone_number, first_name, last_name }: &Card| {
            format!("[Contact: {}, {phone_number}]", format!("{first_name} {last_name}").trim())
        };
        let poll = |Poll { question, options }: &Poll| {
            format!(
                "[Poll: {question}{}]",
                options.iter().map(|option| format!("\n- {}", option.text)).collect::<String>()
            )
        };
        self.location.as_ref().map(place).or(self.contact.as_ref().map(card)).or(self.poll.as_ref().map(poll))
    }
}
