use std::collections::BTreeMap;
use std::sync::LazyLock;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_primitives::{Amount, codec};

use super::digest::{Digest, MAX_DEPTH};
use super::snapshot::Part;
use super::*;

type Ledger = BTreeMap<Address, Account>;

fn address(number: u32) -> Address {
    let mut bytes = [0; 20];
    bytes[16..].copy_from_slice(&number.to_be_bytes());
    Address(bytes)
}

fn account(number: u32) -> Account {
    Account { balance: Amount(u128::MAX - u128::from(number)), nonce: number.into() }
}

fn tree_of(numbers: impl IntoIterator<Item = u32>) -> StateTree {
    StateTree::from_accounts(numbers.into_iter().map(|number| (address(number), account(number))).collect())
}

/// Numbers whose addresses were ground to start their position with `bits` zeros.
fn ground(bits: u32) -> impl Iterator<Item = u32> {
    (0..).filter(move |&number| {
        u32::from_be_bytes(*address(number).position().0.first_chunk().unwrap()) >> (32 - bits) == 0
    })
}

/// A quarter of the key space is crowded, so chunks hang at two depths.
static LARGE: LazyLock<StateTree> = LazyLock::new(|| tree_of(ground(2).take(20_000).chain(1 << 30..(1 << 30) + 900)));

/// The root by its definition, sharing no code with the tree.
fn naive_root(ledger: &Ledger) -> Hash {
    fn subtree(accounts: &[(Address, Account)], depth: usize) -> Hash {
        let mut bytes = Vec::new();
        if accounts.len() <= 8 {
            for (address, account) in accounts {
                bytes.extend([&address.0[..], &account.balance.0.to_be_bytes(), &account.nonce.to_be_bytes()].concat());
            }
            return if accounts.is_empty() { Hash::ZERO } else { Hash::of_bytes("sherd/state/bucket", &bytes) };
        }
        let mut key = b"sherd/state/node".to_vec();
        for turn in 0..4 {
            let turns_here = |address: &Address| address.position().0[depth / 4] >> (6 - depth % 4 * 2) & 3 == turn;
            let child: Vec<_> = accounts.iter().copied().filter(|(address, _)| turns_here(address)).collect();
            key.extend((child.len() as u32).to_be_bytes());
            bytes.extend(subtree(&child, depth + 1).0);
        }
        Hash(blake3::keyed_hash(&key.try_into().unwrap(), &bytes).into())
    }
    Hash::of("sherd/state/root", &(subtree(&Vec::from_iter(ledger.clone()), 0), ledger.len() as u32))
}

fn assert_holds(tree: &StateTree, ledger: &Ledger) {
    assert_eq!(tree.root(), naive_root(ledger));
    assert_eq!((tree.len(), tree.iter().count()), (ledger.len(), ledger.len()));
    assert_eq!(&tree.iter().collect::<Ledger>(), ledger);
    assert!(ledger.iter().all(|(address, account)| tree.get(address) == Some(*account)));
    assert_eq!(tree.get(&address(u32::MAX)), None);
}

/// Every value that differs from `value` by one flipped bit of its encoding.
fn doctored<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> impl Iterator<Item = T> + use<T> {
    let bytes = codec::encode(value);
    (0..bytes.len() * 8).filter_map(move |bit| {
        let mut bytes = bytes.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        codec::decode(&bytes).ok()
    })
}

fn download(tree: &StateTree, outline: &Outline) -> Vec<Chunk> {
    (0..outline.chunks()).map(|index| outline.check(index, &tree.chunk(outline, index)).unwrap()).collect()
}

/// Addresses may repeat, and the result depends on the order in which their changes apply.
fn update_both(tree: &StateTree, ledger: &mut Ledger, changes: &[(Address, u128)]) -> StateTree {
    let changed = |&balance: &u128, old: Account| Account { balance: Amount(balance), nonce: old.nonce + 1 };
    let mut expected = Ledger::new();
    for (address, balance) in changes {
        let account = ledger.entry(*address).or_default();
        *account = changed(balance, *account);
        expected.insert(*address, *account);
    }
    let (tree, mut written) = tree.update(changes, |balance, old| Ok::<_, ()>(changed(balance, old))).unwrap();
    written.sort_by_key(|(address, _)| *address);
    assert_eq!(written, Vec::from_iter(expected));
    tree
}

#[test]
fn an_update_shared_among_threads_gives_the_same_tree_and_the_same_first_error() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let changes: Vec<_> =
        (0..update::SHARED_FROM).map(|_| (address(rng.random_range(0..30_000)), rng.random())).collect();
    let mut ledger = LARGE.iter().collect();
    let tree = update_both(&LARGE, &mut ledger, &changes);
    assert_eq!(tree.root(), naive_root(&ledger));

    let is_bad = |balance: u128| balance.is_multiple_of(1_000);
    let first = changes.iter().filter(|change| is_bad(change.1)).min_by_key(|(address, _)| address.position());
    let failed = LARGE.update(&changes, |&balance, old| if is_bad(balance) { Err(balance) } else { Ok(old) });
    assert_eq!(failed.unwrap_err(), first.unwrap().1);
}

#[test]
fn every_version_agrees_with_a_plain_map_and_never_changes() {
    for seed in 0..24 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let addresses = [12, 60, 2000][seed as usize % 3];
        let mut versions = vec![(StateTree::default(), Ledger::new())];
        for _ in 0..12 {
            let (tree, mut ledger) = versions[rng.random_range(versions.len() / 2..versions.len())].clone();
            let count = rng.random_range(0..addresses / 3);
            let changes: Vec<_> = (0..count).map(|_| (address(rng.random_range(0..addresses)), rng.random())).collect();
            versions.push((update_both(&tree, &mut ledger, &changes), ledger));
        }
        for (tree, ledger) in versions {
            assert_holds(&tree, &ledger);
            let mut accounts = Vec::from_iter(ledger);
            accounts.shuffle(&mut rng);
            assert_eq!(StateTree::from_accounts(accounts).root(), tree.root(), "seed {seed}");
        }
    }
}

#[test]
fn ground_addresses_deepen_only_their_own_path() {
    let numbers: Vec<_> = ground(14).take(12).collect();
    let tree = tree_of(numbers.iter().copied());
    assert_holds(&tree, &numbers.iter().map(|&number| (address(number), account(number))).collect());
    let proof = tree.prove(&address(numbers[0]));
    assert!(proof.siblings.len() > 7);
    assert_eq!(proof.verify(tree.root(), &address(numbers[0])), Ok(Some(account(numbers[0]))));
    assert!(tree.prove(&address(u32::MAX)).siblings.len() < 7);
}

#[test]
fn proofs_show_presence_and_absence_in_both_encodings() {
    for size in [0, 1, 8, 9, 10, 300] {
        let tree = tree_of(0..size);
        for number in 0..size + 50 {
            let proof = tree.prove(&address(number));
            assert_eq!(proof.verify(tree.root(), &address(number)), Ok((number < size).then(|| account(number))));
            assert_eq!(codec::decode::<StateProof>(&codec::encode(&proof)).unwrap(), proof);
            assert_eq!(serde_json::from_str::<StateProof>(&serde_json::to_string(&proof).unwrap()).unwrap(), proof);
        }
    }
}

#[test]
fn a_doctored_proof_is_refused() {
    let tree = tree_of(0..300);
    for address in [address(7), address(1000)] {
        let proof = tree.prove(&address);
        let edited = |edit: fn(&mut StateProof)| {
            let mut proof = proof.clone();
            edit(&mut proof);
            proof.verify(tree.root(), &address)
        };
        assert!(doctored(&proof).all(|proof| proof.verify(tree.root(), &address).is_err()));
        assert_eq!(proof.verify(tree_of(0..301).root(), &address), Err(ProofError::WrongRoot));
        assert_eq!(edited(|proof| proof.bucket.clear()), Err(ProofError::WrongRoot));
        assert_eq!(edited(|proof| proof.bucket.truncate(proof.bucket.len() - 1)), Err(ProofError::WrongRoot));
        assert_eq!(edited(|proof| proof.siblings.truncate(1)), Err(ProofError::WrongRoot));
        assert_eq!(edited(|proof| proof.siblings.resize(MAX_DEPTH, proof.siblings[0])), Err(ProofError::WrongRoot));
        assert_eq!(edited(|proof| proof.siblings.resize(MAX_DEPTH + 1, proof.siblings[0])), Err(ProofError::TooLarge));
        assert_eq!(edited(|proof| proof.bucket.resize(9, proof.bucket[0])), Err(ProofError::TooLarge));
    }
}

#[test]
fn another_accounts_proof_cannot_show_a_false_absence() {
    let tree = tree_of(0..100);
    for proof in (0..150).map(|number| tree.prove(&address(number))) {
        for number in 0..100 {
            let shown = proof.verify(tree.root(), &address(number));
            assert!(shown.is_err() || shown == Ok(Some(account(number))));
        }
    }
}

#[test]
fn a_snapshot_rebuilds_a_tree_that_keeps_working() {
    let limit = Accounts::MAX_CHUNK;
    let with_empty_chunks = tree_of(ground(2).take(limit as usize + 1));
    // Slots and code each have a chunk, even an empty one.
    let sized = [(0, 3), (1, 3), (9, 3), (limit, 3), (limit + 1, 6)].map(|(size, chunks)| (tree_of(0..size), chunks));
    let with_contracts = LARGE.with(&storage(0..limit + 1, 1)).with(&code(0..Contracts::MAX_CHUNK + 1));
    for (tree, chunks) in sized.into_iter().chain([(LARGE.clone(), 9), (with_empty_chunks, 9), (with_contracts, 15)]) {
        let outline: Outline = codec::decode(&codec::encode(&tree.outline())).unwrap();
        assert!(outline.matches(tree.root()));
        assert_eq!((outline.chunks(), outline.accounts()), (chunks, tree.len() as u64));

        let accounts = (0..50).map(|number| (address(number * 1000), account(number))).collect();
        let changes = Leaves { accounts, ..storage(0..50, 0) };
        let next_root = |tree: &StateTree| tree.with(&changes).root();
        let copy = outline.assemble(download(&tree, &outline)).unwrap();
        assert!(copy.iter().eq(tree.iter()));
        assert_eq!((copy.root(), next_root(&copy)), (tree.root(), next_root(&tree)));
    }
}

fn slot(number: u32) -> Slot {
    Slot { address: address(number % 3), key: Hash::of("key", &number) }
}

fn storage(numbers: impl IntoIterator<Item = u32>, byte: u8) -> Leaves {
    Leaves { slots: numbers.into_iter().map(|number| (slot(number), Hash([byte; 32]))).collect(), ..Leaves::default() }
}

fn code(numbers: impl IntoIterator<Item = u32>) -> Leaves {
    let contract = |number: u32| Contract { code: Code::new(number.to_be_bytes().to_vec().into()), since: 1 };
    Leaves { contracts: numbers.into_iter().map(|it| (address(it), contract(it))).collect(), ..Leaves::default() }
}

#[test]
fn the_root_depends_on_which_slots_are_set_and_not_on_those_that_were() {
    for seed in 0..24 {
        let (mut rng, slots) = (ChaCha8Rng::seed_from_u64(seed), [12, 60, 2000][seed as usize % 3]);
        let (mut tree, mut plain) = (tree_of(0..20), BTreeMap::new());
        for _ in 0..12 {
            let byte = rng.random_range(0..2);
            let changes = storage((0..rng.random_range(0..2 * slots)).map(|_| rng.random_range(0..slots)), byte);
            tree = tree.with(&changes);
            plain.extend(changes.slots);
            plain.retain(|_, word| *word != Hash::ZERO);
            let fresh = tree_of(0..20).with(&Leaves { slots: Vec::from_iter(plain.clone()), ..Leaves::default() });
            assert_eq!((tree.root(), tree.leaves()), (fresh.root(), 20 + plain.len() as u64), "seed {seed}");
            assert!((0..slots).map(slot).all(|slot| tree.slot(&slot) == plain.get(&slot).copied().unwrap_or_default()));
        }
        assert_eq!(tree.with(&storage(0..slots, 0)).root(), tree_of(0..20).root());
    }
}

#[test]
fn slots_and_accounts_are_proven_under_one_root_that_also_covers_code() {
    let tree = tree_of(0..300).with(&storage(0..300, 7)).with(&code(0..3));
    assert_eq!(tree.prove(&address(5)).verify(tree.root(), &address(5)), Ok(Some(account(5))));
    for (slot, word) in [(slot(5), Some(Hash([7; 32]))), (slot(300), None)] {
        let proof = tree.prove_slot(&slot);
        assert_eq!(proof.verify(tree.root(), &slot), Ok(word));
        assert_eq!(proof.verify(tree.with(&code(3..4)).root(), &slot), Err(ProofError::WrongRoot));
        assert!(doctored(&proof).all(|proof| proof.verify(tree.root(), &slot).is_err()));
    }
}

#[test]
fn accounts_alone_are_stored_as_a_plain_list() {
    let accounts = vec![(address(1), account(1))];
    assert_eq!(codec::encode(&accounts), codec::encode(&Leaves { accounts: accounts.clone(), ..Leaves::default() }));
    for leaves in [Leaves::default(), Leaves { accounts, ..code(0..2) }, storage(0..2, 1)] {
        assert_eq!(codec::decode::<Leaves>(&codec::encode(&leaves)).unwrap(), leaves);
    }
}

#[test]
fn only_one_outline_matches_a_root() {
    let (outline, root) = (LARGE.outline(), LARGE.root());
    assert!(doctored(&outline).all(|outline| !outline.matches(root)));

    // Cuts that are coarser or finer hash to the same top, but honest peers would not serve their chunks.
    let with_parts = |parts| Outline { parts: [parts, outline.parts[1].clone(), outline.parts[2].clone()] };
    for accounts in [u32::MAX, 20_500, 1000] {
        assert!(!with_parts(LARGE.accounts.parts(accounts)).matches(root));
    }
    let deepest = Part { depth: u8::MAX, digest: Digest::EMPTY };
    let parts = &outline.parts[0];
    for parts in [vec![], vec![deepest; 4], parts[..6].to_vec(), [&parts[..], &parts[6..]].concat()] {
        assert!(!with_parts(parts).matches(root));
    }
    assert!(with_parts(vec![deepest]).check(0, &Leaves::default()).is_none());
}

#[test]
fn a_doctored_chunk_is_refused() {
    let (outline, index) = (LARGE.outline(), 5);
    let accepts = |edit: &dyn Fn(&mut Leaves)| {
        let mut leaves = LARGE.chunk(&outline, index);
        edit(&mut leaves);
        outline.check(index, &leaves).is_some()
    };
    assert!(accepts(&|leaves| leaves.accounts.reverse()));
    assert!(!accepts(&|leaves| leaves.accounts[3].1.balance.0 -= 1));
    assert!(!accepts(&|leaves| leaves.accounts[3].1.nonce += 1));
    assert!(!accepts(&|leaves| leaves.accounts[3] = LARGE.chunk(&outline, 6).accounts[0]));
    assert!(!accepts(&|leaves| _ = leaves.accounts.pop()));
    assert!(!accepts(&|leaves| leaves.accounts.push(leaves.accounts[0])));
    assert!(!accepts(&|leaves| leaves.accounts = vec![leaves.accounts[0]; leaves.len()]));
    assert!(!accepts(&|leaves| leaves.append(&storage(0..1, 1))));
    assert!(outline.check(outline.chunks(), &Leaves::default()).is_none());
    assert!(LARGE.chunk(&outline, u32::MAX).is_empty());
}

#[test]
fn missing_or_misplaced_chunks_assemble_nothing() {
    let outline = LARGE.outline();
    let mut chunks = download(&LARGE, &outline);
    assert!(outline.assemble(chunks[..6].to_vec()).is_none());
    assert!(outline.assemble([&chunks[..], &chunks[..1]].concat()).is_none());
    chunks.swap(0, 1);
    assert!(outline.assemble(chunks).is_none());
}
