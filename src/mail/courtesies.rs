//! Separates the substance of a mail from its greeting and signature.

use std::sync::LazyLock;

use regex::Regex;

const MAX_BYTES: usize = 24_000;
const SALUTE_WORDS: usize = 6;
const SIGNATURE_LINES: usize = 12;

/// Returns `text` without greeting, good wishes and signature. They are found mostly by shape, in any language.
pub fn substance(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let greeting = r"^(hi|hello|hey|dear|good (morning|afternoon|evening|day)|greetings|hallo|guten|sehr geehrte\w*|liebe\w?|bonjour|hola|estimad\w+|buen\w+|ciao|salve|olá|hej|hei|здравствуйте|добрый)\b";
        let closing = r"\b(regards|thanks|thank you|cheers|sincerely|best|wishes|yours|grü(ß|ss)en?|gruß|cordialement|saludos?|gracias|saluti|groet\w*|hilsen|уважением)\b|^sent from|^get outlook|gesendet$|^envoyé de|^enviado de";
        let wish = r"\b(I |we )?(hope|trust) (that )?(you are|you're|you’re|all is|this \w+ finds you|this finds you)( doing| keeping)? (well|fine|good)[.!]|\b(many )?(thanks|thank you)( very much)? (in advance|for your (help|time))[.!]";
        [greeting, closing, wish].map(|pattern| Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid"))
    });
    let [greeting, closing, wish] = &*PATTERNS;
    let text = text.get(..text.floor_char_boundary(MAX_BYTES)).unwrap_or_default().trim();
    let mut lines: Vec<_> = text.lines().map(str::trim).take_while(|line| *line != "--").collect();
    let is_salute = |line: &str, words: &Regex| {
        let is_short = line.split_whitespace().count() <= SALUTE_WORDS && line.chars().count() < 50;
        is_short && !line.contains('?') && (line.ends_with([',', '，']) || words.is_match(line))
    };
    if lines.len() > 1 && is_salute(lines[0], greeting) {
        lines.remove(0);
    }
    let signs_off = |&n: &usize| {
        let (above, below) = lines.split_at(n);
        let is_said = above.iter().any(|line| !line.is_empty()) && !above[n - 1].ends_with([',', ':']);
        let is_signature = below.len() <= SIGNATURE_LINES && !below.iter().any(|line| line.ends_with('?'));
        let is_prose = |line: &&str| line.ends_with('.') && line.split_whitespace().count() > SALUTE_WORDS;
        is_said && is_signature && is_salute(lines[n], closing) && !below.iter().take(2).any(is_prose)
    };
    let end = (1..lines.len()).find(signs_off).unwrap_or(lines.len());
    wish.replace_all(&lines[..end].join("\n"), "").trim().into()
}

#[cfg(test)]
mod tests {
    use super::substance;

    #[test]
    fn only_the_courtesies_go() {
        for mail in [
            "Hi team,\n\nDo you ship to Oslo?\n\nBest wishes\nAnn Archer\nHead of Returns, Lamps Ltd",
            "Szanowni Państwo,\nDo you ship to Oslo?\nPozdrawiam,\nAnna",
            "Hope you're doing well! Do you ship to Oslo?\n-- \nAnn",
            "Do you ship to Oslo?\n\nSent from my iPad",
        ] {
            assert_eq!(substance(mail), "Do you ship to Oslo?");
        }
        for whole in ["Thanks!", "I ordered:\nlamps,\nand a desk", "It broke.\nThanks to you,\nwho pays for that?"] {
            assert_eq!(substance(whole), whole);
        }
    }
}
