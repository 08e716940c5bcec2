//! `sherd bench` fills a real chain. `sherd audit` passes it, and names each thing that is then changed on its disk.

mod disk;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use serde_json::Value;
use sherd_contracts::Leaves;
use sherd_core::{Archive, AuditError, Head, Table, Write};
use sherd_directory::{FullBlock, Genesis};
use sherd_primitives::{
    BlsKey, BlsSecret, BlsSignature, Crypto, Hash, RealCrypto, Refusal, Transfer, TransferRules, codec,
};

use self::disk::{AUDIT, Disk, LOOKUP};
use crate::network::{Network, status};
use crate::sandbox::{Sandbox, wait_until};

/// Starting a network takes seconds, so the parts share one.
#[test]
fn a_benched_chain_passes_its_audit_until_anything_is_changed() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--shards 2 --shard-size 1 --directory-size 1");
    for shape in ["--form zilliqa --recipients hot", "--recipients existing --accounts 9", "--latency --rate 200"] {
        let checks = &sandbox.json(&format!("sherd bench --dir net --transfers 40 --senders 12 {shape}"))["checks"];
        assert_eq!((&checks["conservation"], &checks["nodes_agreeing"]), (&"exact".into(), &4.into()));
        let is_indexed = || status(&network.rpc())["indexed_height"].as_u64() >= checks["agreed_height"].as_u64();
        wait_until("the index", is_indexed);
    }
    sandbox.refuse(AUDIT, &["in use by a running node"]);
    network.run("down");
    sandbox.refuse("sherd audit --data net/nodes/node-1", &["does not keep the whole chain"]);

    let files = contents(&sandbox.path(LOOKUP));
    let audit = sandbox.json(AUDIT);
    // Each run funds its senders, and in the second they each make an account.
    assert_eq!((&audit["transfers"], &audit["transfers_to_index"]), (&(3 * (12 + 40) + 12).into(), &0.into()));
    assert!(files == contents(&sandbox.path(LOOKUP)), "the audit changed a file");

    let chain = StoppedChain::first_with_transfers(Disk(&sandbox));
    chain.a_changed_balance_is_named();
    chain.a_changed_balance_in_the_base_is_named();
    chain.a_changed_transfer_is_named();
    chain.a_changed_certificate_is_named();
    chain.a_changed_index_or_epoch_is_named();
    chain.a_certified_forgery_is_named();
    chain.a_missing_body_is_damage_unless_it_was_still_to_be_fetched();
    assert_eq!(sandbox.json(AUDIT), audit);
    chain.a_lookup_restarted_alone_says_what_it_has_yet_to_index();
}

fn contents(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path: &Path| vec![(path.display().to_string(), fs::read(path).unwrap())];
    paths.iter().flat_map(|path| if path.is_dir() { contents(path) } else { read(path) }).collect()
}

fn put(table: Table, key: &[u8], value: &impl serde::Serialize) -> Write {
    Write::Put(table, key.to_vec(), codec::encode(value).into())
}

/// A stopped chain, and the block to meddle with.
struct StoppedChain<'a> {
    disk: Disk<'a>,
    head: Head,
    height: u64,
    full: FullBlock,
}

impl<'a> StoppedChain<'a> {
    fn first_with_transfers(disk: Disk<'a>) -> Self {
        let database = disk.database();
        let head = Archive(&database).head().unwrap().unwrap();
        let mut blocks = (1..=head.height).map(|height| Archive(&database).full_block(height).unwrap().unwrap());
        let full = blocks.find(|full| full.block.block.header.transfers > 0).expect("some block has transfers");
        Self { head, height: full.block.block.header.height, full, disk }
    }

    #[track_caller]
    fn expect(&self, writes: Vec<Write>, height: u64, words: &str) {
        self.disk.with(writes, |sandbox| sandbox.refuse(AUDIT, &[&format!("error: block {height}: "), words]));
    }

    /// The entry of a table whose key ends with these bytes.
    fn entry(&self, table: Table, end: &[u8]) -> (Vec<u8>, Vec<u8>) {
        self.disk.entries(table).into_iter().find(|(key, _)| key.ends_with(end)).unwrap()
    }

    fn batch(&self) -> (Vec<u8>, Vec<u8>) {
        let mut selections = self.full.microblocks.iter().flat_map(|microblock| &microblock.header.selections);
        self.entry(Table::Batches, &selections.next().unwrap().batch.0)
    }

    /// Their order is free.
    fn a_changed_balance_is_named(&self) {
        let (key, value) = self.entry(Table::Changes, &self.height.to_be_bytes());
        let mut leaves: Leaves = codec::decode(&value).unwrap();
        leaves.accounts.reverse();
        self.disk.with(vec![put(Table::Changes, &key, &leaves)], |sandbox| sandbox.run(AUDIT));
        leaves.accounts[0].1.balance.0 += 1;
        self.expect(
            vec![put(Table::Changes, &key, &leaves)],
            self.height,
            &format!("account {}", leaves.accounts[0].0),
        );
    }

    /// A node writes its first base only after many more changes, so this writes one in its place.
    fn a_changed_balance_in_the_base_is_named(&self) {
        let state = Archive(&self.disk.database()).state(&self.head).unwrap();
        let (outline, mut leaves) = (state.outline(), Leaves::default());
        (0..outline.chunks()).for_each(|index| leaves.append(&state.chunk(&outline, index)));
        let head = Head { base_height: self.head.height, base_chunks: 1, ..self.head.clone() };
        let rebase = |leaves: &Leaves| {
            let chunk = put(Table::Base, &[&head.height.to_be_bytes()[..], &[0; 4]].concat(), leaves);
            let changes = self.disk.entries(Table::Changes).into_iter();
            let changes = changes.map(|(key, _)| Write::Delete(Table::Changes, key));
            changes.chain([chunk, put(Table::Meta, b"head", &head)]).collect()
        };
        self.disk.with(rebase(&leaves), |sandbox| sandbox.run(AUDIT));
        leaves.accounts[5].1.balance.0 += 1;
        self.expect(rebase(&leaves), head.height, &format!("account {}", leaves.accounts[5].0));
    }

    fn a_changed_transfer_is_named(&self) {
        let (key, mut batch) = self.batch();
        *batch.last_mut().unwrap() ^= 1;
        self.expect(vec![Write::Put(Table::Batches, key, batch.into())], self.height, "are not the ones certified");
    }

    /// Each gets the other's: a true signature, but of something else.
    fn a_changed_certificate_is_named(&self) {
        let (mut block, microblock) = ((*self.full.block).clone(), &self.full.microblocks[0]);
        block.certificate = microblock.certificate.clone();
        self.expect(
            vec![put(Table::Blocks, &self.height.to_be_bytes(), &block)],
            self.height,
            "the header's certificate is invalid",
        );

        let (key, _) = self.entry(Table::MicroHeaders, &block.block.body.microblocks[0].hash.0);
        let swapped = put(Table::MicroHeaders, &key, &(&microblock.header, &self.full.block.certificate));
        self.expect(vec![swapped], self.height, "microblock");
    }

    fn a_changed_index_or_epoch_is_named(&self) {
        let (key, location) = self.disk.entries(Table::Locations).remove(0);
        let height = codec::decode::<sherd_core::Location>(&location).unwrap().height;
        self.expect(vec![Write::Delete(Table::Locations, key)], height, "the index is wrong");
        let invented = Write::Put(Table::Locations, vec![0; 40], location.into());
        self.expect(vec![invented], self.head.height, "Locations are stored");

        let hand_over = Archive(&self.disk.database()).epoch(1).unwrap().unwrap().start;
        self.expect(vec![Write::Delete(Table::Epochs, 1_u64.to_be_bytes().into())], hand_over, "next epoch");
        self.expect(vec![Write::Delete(Table::Proofs, 0_u64.to_be_bytes().into())], hand_over, "hand-over");
    }

    /// Only a captured shard certifies a bad signature. In its place, the audit's own check finds a good one bad.
    fn a_certified_forgery_is_named(&self) {
        let (database, text) = (self.disk.database(), fs::read_to_string(self.disk.0.path("net/genesis.json")));
        let genesis = Arc::new(Genesis::parse(&text.unwrap(), &RealCrypto::default()).unwrap());
        let archive = Archive(&database);
        let transfers = archive.transfers(&self.full.block.block, 0..1, &genesis.transfers).unwrap().unwrap();
        let crypto = Arc::new(RefusingCrypto(RealCrypto::default(), transfers[0].bytes().clone()));
        let what = format!("a transfer is forged: {}", Refusal::BadSignature);
        let outcome = sherd_core::audit(archive, genesis, Default::default(), crypto, |_, _| {});
        assert_eq!(outcome, Err(AuditError::Wrong { height: self.height, what }));
    }

    fn a_missing_body_is_damage_unless_it_was_still_to_be_fetched(&self) {
        let mut writes = vec![Write::Delete(Table::Batches, self.batch().0)];
        self.expect(writes.clone(), self.height, "one of its batches is missing");

        writes.push(put(Table::Unindexed, &[&self.height.to_be_bytes()[..], &[0, 0]].concat(), &Vec::<Hash>::new()));
        for (key, location) in self.disk.entries(Table::Locations) {
            if codec::decode::<sherd_core::Location>(&location).unwrap().height == self.height {
                writes.push(Write::Delete(Table::Locations, key));
            }
        }
        let audit = self.disk.with(writes, |sandbox| sandbox.json(AUDIT));
        assert_eq!(audit["transfers_to_index"], self.full.block.block.header.transfers);
        assert!(audit["transfers_to_fetch"].as_u64() > Some(0));
    }

    fn a_lookup_restarted_alone_says_what_it_has_yet_to_index(&self) {
        let last = Archive(&self.disk.database()).block(self.head.height).unwrap().unwrap().block.header.timestamp;
        let writes = vec![
            Write::Delete(Table::Batches, self.batch().0),
            put(Table::Unindexed, &[&self.height.to_be_bytes()[..], &[0, 0]].concat(), &Vec::<Hash>::new()),
            put(Table::Unindexed, &[&self.height.to_be_bytes()[..], &[0, 1]].concat(), &Vec::<Hash>::new()),
            Write::Delete(Table::Meta, b"history".into()),
        ];
        self.disk.database().write(writes, false).unwrap();
        let least_age = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - last;
        let (_lookup, rpc) = self.disk.0.node(LOOKUP, "--join net/genesis.json");
        assert!(status(&rpc)["last_block_age_ms"].as_u64() >= Some(least_age), "{}", status(&rpc));

        let refusal = |method, param: String| rpc.call::<Value>(method, [param]).err().map(|error| error.to_string());
        let payer = self.full.microblocks.iter().flat_map(|it| &it.delta.debits).next().unwrap().address;
        let history = refusal("sherd_getHistory", payer.to_string()).unwrap();
        assert!(history.contains("still indexing its history"), "{history}");
        let unknown =
            format!("unknown here: this lookup node is still indexing blocks {} to {},", self.height, self.head.height);
        let says_so = |method| refusal(method, Hash::ZERO.to_string()).is_some_and(|it| it.contains(&unknown));
        assert!(says_so("GetTransaction") && says_so("GetTransactionStatus"));
        wait_until("the block to be overdue", || says_so("eth_getTransactionReceipt"));
    }
}

/// Real cryptography that refuses one transfer.
struct RefusingCrypto(RealCrypto, Bytes);

impl Crypto for RefusingCrypto {
    fn public_key(&self, secret: &BlsSecret) -> BlsKey {
        self.0.public_key(secret)
    }

    fn sign(&self, secret: &BlsSecret, message: &Hash) -> BlsSignature {
        self.0.sign(secret, message)
    }

    fn aggregate(&self, signatures: &[BlsSignature]) -> Option<BlsSignature> {
        self.0.aggregate(signatures)
    }

    fn verify(&self, groups: &[(Hash, Vec<BlsKey>)], signature: &BlsSignature) -> bool {
        self.0.verify(groups, signature)
    }

    fn check_transfers(&self, encoded: &[Bytes], rules: &TransferRules) -> Result<Vec<Transfer>, Refusal> {
        if encoded.contains(&self.1) { Err(Refusal::BadSignature) } else { self.0.check_transfers(encoded, rules) }
    }
}
