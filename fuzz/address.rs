//! An address that parses is safe in a header or a command, and parses to itself.

#![no_main]

use postal::address::Address;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Ok(address) = input.parse::<Address>() else { return };
    let text = address.as_str();
    assert!(text.len() <= 254 && !text.contains(|c: char| c.is_control() || "<>".contains(c)), "{text:?}");
    assert!(address.domain().is_ascii() && !address.domain().is_empty() && !address.local().is_empty());
    let again: Address = text.parse().expect("it parses again");
    assert_eq!((again.as_str(), again.name(), again.tag()), (text, address.name(), address.tag()));
});
