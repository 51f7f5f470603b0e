//! Keeps only those sentences of an answer that the source passage supports.
//!
//! A model this small swaps times, drops conditions and says yes to anything, all in the passage's own words. So a
//! sentence must restate a whole sentence of the passage, or a whole clause of one, changing only filler words.

use super::questions::sentences;

const FILLER: [&str; 20] = [
    "a", "an", "the", "we", "our", "you", "your", "it", "its", "there", "is", "are", "be", "do", "does", "will", "can",
    "that", "also", "and",
];

/// Returns the sentences of `answer` that `passage` supports. The result may be empty.
pub fn supported(answer: &str, passage: &str) -> String {
    let facts = sentences(passage);
    let facts = facts.iter().filter(|fact| fact.ends_with(['.', '!']));
    // In "A, and B", clause A is also accepted alone. Clause B is not, because it may depend on A.
    let mut claims: Vec<_> = facts
        .flat_map(|fact| {
            [
                Some(fact.as_str()),
                fact.split_once(", and ").filter(|(first, _)| !first.contains(',')).map(|(first, _)| first),
            ]
        })
        .flatten()
        .map(substance)
        .filter(|claim| !claim.is_empty())
        .collect();
    let mut kept = Vec::new();
    for sentence in sentences(answer).iter().filter(|sentence| sentence.ends_with(['.', '!'])) {
        let (sentence, before) = (without_verdict(sentence), claims.len());
        let said = substance(sentence);
        claims.retain(|claim| *claim != said);
        if claims.len() < before {
            let mut letters = sentence.chars();
            kept.push(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>());
        }
    }
    kept.join(" ")
}

/// Strips a leading "Yes" or "No", which is the model's own claim and not the passage's.
fn without_verdict(sentence: &str) -> &str {
    ["yes, ", "Yes, ", "no, ", "No, "].iter().find_map(|verdict| sentence.strip_prefix(verdict)).unwrap_or(sentence)
}

fn substance(sentence: &str) -> Vec<String> {
    let words = sentence.split_whitespace().map(|word| word.trim_matches([',', '.', '!', ';', '*', '_', '"']));
    words.map(str::to_lowercase).filter(|word| !word.is_empty() && !FILLER.contains(&word.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::supported;

    const PASSAGE: &str = "We open on weekdays from 9:00 to 18:00, and on Saturday from 10:00 to 14:00.\n\
        Delivery is free for orders over $50. We do not ship abroad.";

    #[test]
    fn a_restatement_is_kept_once() {
        let answer =
            " yes, the delivery is free for orders over $50. We love you. Delivery is free for orders over $50.";
        assert_eq!(supported(answer, PASSAGE), "The delivery is free for orders over $50.");
        let clause = "We are open on weekdays from 9:00 to 18:00.";
        assert_eq!(supported(clause, PASSAGE), clause);
    }

    #[test]
    fn a_changed_fact_is_dropped() {
        for answer in [
            "We open on Saturday from 9:00 to 18:00.",
            "We open on weekdays from 10:00 to 14:00.",
            "Delivery is free.",
            "Delivery is free for orders over €50.",
            "We do ship abroad.",
            "Yes.",
            "We open on weekdays from 9:00 to",
        ] {
            assert_eq!(supported(answer, PASSAGE), "", "{answer}");
        }
    }
}
