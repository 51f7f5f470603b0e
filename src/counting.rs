//! Counts in the sentences that the operator reads.

pub fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {one}"),
        count => format!("{} {many}", indicatif::HumanCount(count)),
    }
}
