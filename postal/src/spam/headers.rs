//! The verdicts that other filters leave in a mail. A sender who forges one only harms their own mail.

use crate::wire;

/// The header for a relay's verdict. It is part of the mail, so the relay's signature covers it like the sender proof.
const OURS: &str = "X-Protege-Spam";
/// Microsoft moves mail to Junk from this spam confidence level on.
const JUNK_LEVEL: u8 = 5;

type Test = fn(&str) -> bool;

const VERDICTS: [(&str, &str, Test); 9] = [
    ("X-Spam-Flag", "SpamAssassin", is_yes),
    ("X-Spam-Status", "SpamAssassin", is_yes),
    ("X-Spam", "Rspamd", is_yes),
    ("X-Rspamd-Action", "Rspamd", super::rspamd::means_spam),
    ("X-Spamd-Result", "Rspamd", |value| value.starts_with("default: true")),
    ("X-Gm-Spam", "Gmail", |value| value == "1"),
    ("X-Gm-Phishy", "Gmail", |value| value == "1"),
    ("X-MS-Exchange-Organization-SCL", "Microsoft", is_junk_level),
    ("X-Forefront-Antispam-Report", "Microsoft", |value| {
        value.split(';').filter_map(|field| field.trim().strip_prefix("scl:")).any(is_junk_level)
    }),
];

/// Returns a reason if some filter's header marks the mail as spam.
pub fn marked(raw: &[u8]) -> Option<String> {
    let values = |name| wire::values(raw, name).map(|value| String::from_utf8_lossy(value).trim().to_owned());
    // The sender may have forged this header too, so its text is not included in the reason.
    let by_relay = values(OURS).next().map(|_| "the relay's filter says so".into());
    let verdict = VERDICTS.iter().find(|(name, _, is_spam)| values(name).any(|value| is_spam(&value.to_lowercase())));
    by_relay.or(verdict.map(|(name, filter, _)| format!("{filter} says so in {name}")))
}

/// Returns the mail with our own spam verdict as its first header.
pub fn stamp(raw: &[u8], reason: &str) -> Vec<u8> {
    [format!("{OURS}: {}\r\n", reason.replace(char::is_control, " ")).as_bytes(), raw].concat()
}

fn is_yes(value: &str) -> bool {
    value.split([',', ';', ' ']).next().is_some_and(|word| ["yes", "true"].contains(&word))
}

fn is_junk_level(level: &str) -> bool {
    level.parse().is_ok_and(|level: u8| level >= JUNK_LEVEL)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_filter_is_read_in_its_own_words() {
        let mail = |header: &str| format!("From: a@a.test\r\n{header}\r\n\r\nX-Spam-Flag: YES\r\n");
        let spam = [
            "x-spam-flag:  YES ",
            "X-Spam-Status: Yes, score=9.1 required=5.0",
            "X-Spam: Yes",
            "X-Rspamd-Action: add header",
            "X-Spamd-Result: default: True [16.00 / 15.00];",
            "X-Gm-Spam: 1",
            "X-MS-Exchange-Organization-SCL: 5",
            "X-Forefront-Antispam-Report:\r\n CIP:192.0.2.1;CTRY:US;SCL:9;SFV:SPM;",
        ];
        let ham = ["X-Spam-Status: No, tests=BAYES_YES", "X-Gm-Spam: 0", "X-MS-Exchange-Organization-SCL: -1", "To: b"];
        spam.iter().for_each(|header| assert!(marked(mail(header).as_bytes()).is_some(), "{header}"));
        ham.iter().for_each(|header| assert_eq!(marked(mail(header).as_bytes()), None, "{header}"));
    }

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn a_stamp_is_one_field_and_hides_no_peer(reason in "[a-z\r\n:]{0,30}", helo in "[a-z(\\[\\])0-9.]{0,20}") {
            let mail = format!("Received: from {helo} ([192.0.2.7])\r\n\tby us\r\n\r\n");
            let stamped = stamp(mail.as_bytes(), &reason);
            prop_assert!(marked(&stamped).is_some() && wire::fields(&stamped).count() == 2);
            prop_assert_eq!(crate::spam::peer(&stamped), "192.0.2.7".parse().ok());
        }
    }
}
