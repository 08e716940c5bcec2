//! What the page's search box finds, and what it refuses.

use serde_json::Value;
use sherd_primitives::Address;

use crate::network::halted;

#[test]
fn a_mistyped_address_is_refused_in_the_words_of_the_command_line() {
    let (node, address) = (halted(Default::default()), Address([0xab; 20]));
    let spellings = [address.to_eip55(), address.to_zilliqa_checksum(), address.to_bech32()];
    for text in spellings.iter().chain([&address.to_plain(), &address.to_plain().to_uppercase()]) {
        assert_eq!(node.ask("sherd_search", [text])["bech32"], address.to_bech32());
    }
    for text in spellings.iter().flat_map(|text| [format!("{}0", &text[..41]), text[..41].to_owned()]) {
        let reason = text.parse::<Address>().unwrap_err().to_string();
        let error = node.rpc.call::<Value>("sherd_search", [&text]).unwrap_err();
        assert!(error.fault().unwrap().message.ends_with(&reason), "{text}: {error}");
    }
}
