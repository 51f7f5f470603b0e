//! What a smarthost's replies mean beyond their codes.

use crate::retry::Failure;

/// Shorter ids are ignored because they could be guessed, and we trust any bounce that cites a mail's id.
const SHORTEST_ID: usize = 20;
const LONGEST_ID: usize = 250;

/// Phrases that indicate a limit on the sender's account, and not a recipient's full mailbox or an oversized mail.
const SENDING_LIMITS: [&str; 12] = [
    "5.4.5 daily",                        // Gmail
    "submissionquotaexceeded",            // Microsoft, with 5.2.0
    "submission.exception:quotaexceeded", // Microsoft, with 5.2.2: the sender's own mailbox is full
    "unusual sending activity",           // Zoho
    "sending limit",
    "sending quota",
    "sending rate",
    "message quota",
    "rate limit",
    "too many messages",
    "too many emails",
    "throttl",
];

/// Makes a quota failure temporary, even if the server gave a permanent code, because quotas reset over time.
pub(super) fn defer_quota_failure(failure: Failure) -> Failure {
    match failure {
        Failure::Permanent { detail } if SENDING_LIMITS.iter().any(|words| detail.to_lowercase().contains(words)) => {
            Failure::temporary(detail)
        }
        other => other,
    }
}

/// Extracts the id from a `250` reply's text, up to any `@`. Microsoft writes `OK <id@host>`, and SES writes `Ok id`.
pub(super) fn given_id(acceptance: &str) -> Option<String> {
    let is_id = |word: &&str| {
        (SHORTEST_ID..=LONGEST_ID).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+=".contains(&byte))
            && word.bytes().any(|byte| byte.is_ascii_digit())
    };
    // Only the first word after the filler can be the id. A later word may be a host name or a time, which mails share.
    let is_filler = |word: &&str| {
        word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            || ["ok", "ok:", "queued", "as", "message"].contains(&word.to_lowercase().as_str())
    };
    let word = acceptance.split_whitespace().find(|word| !is_filler(word))?;
    word.trim_matches(['<', '>']).split('@').next().filter(is_id).map(Into::into)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_an_id_that_cannot_be_guessed_is_kept() {
        let ses = "0100019a5b3c7d2e-4f6a8b0c-1d2e-4f3a-9b8c-7d6e5f4a3b2c-000000";
        let microsoft = "AM0PR01MB12345678ABCDEF0123456789AB";
        for (text, id) in [
            (format!("Ok {ses}"), Some(ses)),
            (format!("2.0.0 OK <{microsoft}@AM0PR01.prod.outlook.com> [Hostname=AM0PR01]"), Some(microsoft)),
            ("2.0.0 Ok: queued as 4F2A1C0B7E".into(), None),
            ("Great success from smtp-out-17.eu-west.example.net".into(), None),
        ] {
            assert_eq!(given_id(&text).as_deref(), id, "{text}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded(512))]

        #[test]
        fn any_reply_gives_a_plain_id_or_none(text in "(Ok |2\\.0\\.0 |[<>@é\"]|[a-z0-9-]{1,30}){0,8}") {
            prop_assert!(given_id(&text).is_none_or(|id| text.contains(&id) && !id.contains(['<', '@', '"', ' '])));
        }
    }
}
