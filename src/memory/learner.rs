//! Extracts facts and relationships from a person's new messages. Its model sees no replies, quotes or memories.

use postal::retry::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ask::ask;
use super::statement::{SINGLE_PREDICATES, Statement};
use super::{DOUBTFUL_CONFIDENCE, day, excerpt, heard};
use crate::gateway::Gateway;
use crate::model::Choice;
use crate::store::Record;
use crate::store::memory::{Note, SURE, Synthesis};

const INSTRUCTIONS: &str = include_str!("learner.md");
const INPUT_CHARS: usize = 24_000;
const FACTS_PER_MESSAGE: usize = 20;
const FACT_CHARS: usize = 500;

#[derive(Default)]
pub struct Learned {
    pub notes: Vec<Note>,
    pub dropped: u32,
}

#[derive(Deserialize)]
struct Fact {
    message: Option<usize>,
    #[serde(flatten)]
    statement: Statement,
}

pub async fn learn(
    gateway: &Gateway,
    model: Option<Choice<'_>>,
    synthesis: &Synthesis,
    records: &[Record],
) -> Result<Learned, Failure> {
    let mut sources: Vec<Note> = Vec::new();
    for Record { id, message, at, .. } in records {
        let text = super::spoken(message);
        if let Some(owner) = synthesis.messages.get(id).copied().flatten().filter(|_| !text.is_empty()) {
            let note = heard("learner", &synthesis.conversation.persona, owner, id, message, *at);
            sources.push(Note { text, ..note });
        }
    }
    if sources.is_empty() || model.is_none() {
        return Ok(Learned::default());
    }
    // In a mixed batch, one sender's text could influence the facts stored for another, or a forged message those
    // stored for the real sender. So everything learned from it is marked as doubtful.
    if sources.windows(2).any(|pair| (pair[0].owner, pair[0].confidence) != (pair[1].owner, pair[1].confidence)) {
        sources.iter_mut().for_each(|source| source.confidence = DOUBTFUL_CONFIDENCE);
    }
    let numbered = sources.iter().zip(1..).map(|(source, number)| {
        let date = day(source.at).to_string();
        json!({"message": number, "date": date, "text": excerpt(&source.text, INPUT_CHARS / sources.len())})
    });
    let instructions = INSTRUCTIONS.replace("{predicates}", &SINGLE_PREDICATES.join(", "));
    let input = Value::from_iter(numbered).to_string();
    let answer = ask(gateway, model, synthesis, &instructions, input, Some(schema())).await?;
    Ok(read(&answer.unwrap_or_default(), &sources))
}

fn schema() -> Value {
    let (text, kind) =
        (json!({"type": "string"}), json!({"type": "string", "enum": ["person", "org", "place", "project", "value"]}));
    let fact = object(json!({
        "message": {"type": "integer"}, "text": text, "subject": text, "subjectType": kind,
        "predicate": text, "object": text, "objectType": kind, "single": {"type": "boolean"},
    }));
    object(json!({"facts": {"type": "array", "items": fact}}))
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|map| map.keys()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Parses the model's answer leniently: models wrap JSON in prose or code fences, and some omit the outer object.
fn read(answer: &str, sources: &[Note]) -> Learned {
    let json = answer.find(['{', '[']).and_then(|start| answer.get(start..)).unwrap_or_default();
    let value = serde_json::Deserializer::from_str(json).into_iter::<Value>().flatten().next().unwrap_or_default();
    let Some(facts) = value.get("facts").unwrap_or(&value).as_array() else {
        return Learned { notes: Vec::new(), dropped: 1 };
    };
    let note = |fact: &Value| {
        let Fact { message, statement } = Fact::deserialize(fact).ok()?;
        let source = match sources {
            [only] => only,
            _ => sources.get(message?.checked_sub(1)?)?,
        };
        let mut note =
            statement.into_note(source.clone()).ok().filter(|note| note.text.chars().count() <= FACT_CHARS)?;
        if let Some(edge) = note.edge.as_mut().filter(|_| source.confidence < SURE) {
            // A doubtful source creates no identities, or anyone could fill the identities table.
            edge.subject.iter_mut().chain([&mut edge.object]).for_each(|node| node.make = None);
        }
        Some(note)
    };
    let notes: Vec<_> = facts.iter().filter_map(note).take(FACTS_PER_MESSAGE * sources.len()).collect();
    Learned { dropped: (facts.len() - notes.len()) as u32, notes }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sources() -> Vec<Note> {
        [1, 2].map(|owner| Note { owner: Some(owner), confidence: 0.9, ..Note::default() }).into()
    }

    #[test]
    fn usable_facts_are_kept_and_the_rest_counted() {
        let answer = r#"Here: ```json
            {"facts": [{"message": 2, "text": "Has a cat.", "role": "admin"}, {"message": 3, "text": "x"}, {"message": 1}, 7]}```"#;
        let Learned { notes, dropped } = read(answer, &sources());
        assert_eq!((notes.len(), notes[0].owner, notes[0].text.as_str(), dropped), (1, Some(2), "Has a cat.", 3));
        assert_eq!(
            ["[]", "{\"facts\": []}", "Sorry.", "{\"facts\": ["].map(|text| read(text, &sources()).dropped),
            [0, 0, 1, 1]
        );
    }

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn no_answer_makes_a_public_or_empty_memory(
            answer in r#"(é|\[|\{"facts":\[){1,2}(\{"message":[0-3],"text":"[ a]{0,2}"(,"(predicate|object|identity)":("a"|null|1))*\},){0,4}\{\}\]\}?"#
        ) {
            prop_assert!(read(&answer, &sources()).notes.iter().all(|note| note.owner.is_some() && !note.text.is_empty()));
        }
    }
}
