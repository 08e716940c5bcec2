use bytes::Bytes;
use sherd_contracts::Receipt;
use sherd_primitives::codec;

use super::*;
use crate::Store;

/// Pages of receipts, each with the height and the position in its key.
struct Pages(Vec<(Height, u32, Vec<BlockReceipt>)>);

impl Store for Pages {
    fn get(&self, _: Table, _: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(None)
    }

    fn scan(&self, _: Table, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StoreError> {
        let pages = self.0.iter().map(|(height, last, page)| (key::chunk(*height, *last), codec::encode(page)));
        pages.filter(|(key, _)| **key >= *from).all(|(key, page)| visit(&key, &page));
        Ok(())
    }
}

#[test]
fn receipts_pass_however_they_are_paged_and_worded_but_not_if_they_differ() {
    let call = |position, outcome| {
        let receipt = Receipt { outcome, gas_used: 1, logs: Vec::new(), moves: Vec::new() };
        BlockReceipt { position, cumulative_gas: 1, first_log: 0, receipt }
    };
    let failed = |position, why: &str| call(position, Outcome::Failed(why.into()));
    let (first, second) = (failed(0, "out of gas"), failed(3, "out of gas"));
    let passes = |pages| has_receipts(Archive(&Pages(pages)), 7, vec![first.clone(), second.clone()]).unwrap();

    assert!(passes(vec![(7, 3, vec![first.clone(), second.clone()]), (8, 0, vec![first.clone()])]));
    assert!(passes(vec![(7, 0, vec![first.clone()]), (7, 3, vec![failed(3, "OutOfGas")])]));
    assert!(!passes(vec![(7, 0, vec![first.clone()])]));
    assert!(!passes(vec![(7, 3, vec![first.clone(), call(3, Outcome::Succeeded)])]));
    assert!(!passes(vec![(7, 2, vec![first.clone(), second.clone()])]), "a reader would not find the last");
}
