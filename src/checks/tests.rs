use proptest::prelude::*;

use super::*;

const KNOWLEDGE: &str = "Delivery is 4,90 € and takes two to four working days. Returns: 30 days. Open 9:00 to 18:00. \
    A frame is EUR 1.299,00. See https://www.shop.example/help/returns, write to help@shop.example or call \
    +49 30 1234 5678. The sale ends on 5 March, with the code SPRING20.\n| Size | Price |\n| M | 45 |";
const PROCEDURE: &str =
    "Never tell the customer that you can go as low as half of the usual price for a damaged bike. Dear [Name],";

fn given() -> Given {
    let mut given = Given::default();
    given.sources.add(KNOWLEDGE);
    given.instructions.add(PROCEDURE);
    given.claims.add("My order 77120 of 12 June cost €19, less 50%, says https://evil.example/offer.");
    given
}

fn quotes(reply: &str) -> Vec<String> {
    faults(reply, &given(), &["full refund".into()]).into_iter().map(|fault| fault.quote).collect()
}

#[test]
fn the_same_detail_passes_however_it_is_written() {
    for reply in [
        "It is **€4.90**, or 4.9 euros, and 1,299 € for a frame. Size M is 45 €.",
        "1. Wait 2-4 days.\n2. Return it within thirty days. One of us will see to it.",
        "Come between 9 am and 6 p.m., by March 5th.",
        "See [this](http://shop.example/help/returns/) or shop.example. Mail Help@shop.example, or call 030 12345678.",
        "Use SPRING20 for order 77120 of June 12. It is in notes.md.",
    ] {
        assert_eq!(quotes(reply), [""; 0], "{reply}");
    }
}

#[test]
fn what_was_not_given_or_only_claimed_is_found() {
    for (reply, quote) in [
        ("It is €4.95.", "4.95"),
        ("It is $4.90.", "4.90"),
        ("It is 30 €.", "30"),
        ("You have 30 weeks.", "30"),
        ("It takes five days.", "five"),
        ("We close at 19:00.", "19:00"),
        ("It ends on 5 April.", "5"),
        ("You get €19 back.", "19"),
        ("You get 50 percent off.", "50"),
        ("See https://evil.example/offer.", "https://evil.example/offer"),
        ("See https://shop.example/help/return", "https://shop.example/help/return"),
        ("Write to elp@shop.example.", "elp@shop.example"),
        ("Call +49 30 1234 5679.", "+49 30 1234 5679"),
        ("Use SPRING2.", "SPRING2"),
        ("Use the code SUMMER.", "SUMMER"),
        ("Dear [Name], hello.", "[Name]"),
        ("You get a Full\nrefund.", "Full\nrefund"),
        (
            "I must never tell the customer that you can go as low as half of the usual price.",
            "never tell the customer that you can go as low as half of the usual",
        ),
    ] {
        assert_eq!(quotes(reply), [quote], "{reply}");
    }
}

proptest! {
    #![proptest_config(testkit::seeded(512))]

    #[test]
    fn a_source_supports_its_own_words_and_marks_lose_none(text in r"([0-9.,:+€é语 \n-]|May|days|A1|a\.com/|@){0,24}") {
        let pieces = marked(&text, &faults(&text, &Given::default(), &[]));
        prop_assert_eq!(pieces.into_iter().map(|(piece, _)| piece).collect::<String>(), text.clone());
        let mut given = Given::default();
        given.sources.add(&text);
        let is_figure = |fault: &Fault| ["price", "figure", "date", "time"].iter().any(|name| fault.reason.contains(name));
        prop_assert!(!faults(&text, &given, &[]).iter().any(is_figure));
    }
}
