//! X1, X2: what shards work out without `revm` is what `revm` finds.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use revm::precompile::Precompiles;

use crate::*;

fn low_address(number: u32) -> Address {
    let mut address = Address::ZERO;
    address.0[16..].copy_from_slice(&number.to_be_bytes());
    address
}

#[test]
fn the_least_gas_that_a_node_admits_is_the_least_that_revm_starts_with() {
    let (key, mut rng) = (AccountKey::from_bytes([1; 32]).unwrap(), ChaCha8Rng::seed_from_u64(0));
    for _ in 0..300 {
        // As code, it stops at once.
        let length = rng.random_range(0..2_048_usize) >> rng.random_range(0..12_u32);
        let data = (0..length).map(|at| u8::from(at > 0 && rng.random())).collect();
        let mut call = Call { gas_limit: 0, ..call(rng.random_bool(0.6).then_some(Address([9; 20])), data) };
        call.access_list = (0..rng.random_range(0..3)).map(|at| (CONTRACT, vec![Hash::ZERO; 2 * at])).collect();
        let admit = |call: &Call| Transfer::from_ethereum(&key.sign_call(call, RULES.eth_chain_id()), &RULES);
        let Err(Refusal::GasLimitTooLow { needed, .. }) = admit(&call) else { panic!("{call:?} needs gas") };
        for gas_limit in [needed - 1, needed] {
            call.gas_limit = gas_limit;
            let receipt = run("", std::slice::from_ref(&call)).0.remove(0);
            assert_eq!([admit(&call).is_ok(), receipt.succeeded()], [gas_limit == needed; 2], "{call:?}");
            assert_eq!(receipt.gas_used, gas_limit);
        }
    }
}

#[test]
fn shards_know_exactly_the_precompiles_of_osaka() {
    let known: Vec<_> = (0..0x2_0000).map(low_address).filter(Address::is_precompile).collect();
    let mut real: Vec<_> = Precompiles::osaka().addresses().map(|address| Address(address.into_array())).collect();
    real.sort();
    assert_eq!(known, real);
}

#[test]
fn every_precompile_answers_a_valid_input() {
    const K256_X: &str = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798";
    const P256_X: &str = "6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296";
    const P256_Y: &str = "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5";
    const EMPTY_BLOB: &str = "010657f37554c781402a22917dee2f75def7ab966d7b770905398eba3c444014";
    let (zeros, word) = (|bytes: usize| "00".repeat(bytes), |number: u8| format!("{number:064x}"));
    let infinity = format!("c0{}", zeros(47));
    // The address, an input, and the length of its output. The signatures have the generator as their nonce point.
    let cases = [
        (0x01, format!("{}{}{K256_X}{}", word(0), word(27), word(1)), 32),
        (0x02, zeros(1), 32),
        (0x03, zeros(1), 32),
        (0x04, zeros(5), 5),
        (0x05, word(1).repeat(3) + "020305", 1),
        (0x06, zeros(128), 64),
        (0x07, zeros(96), 64),
        (0x08, zeros(192), 32),
        (0x09, zeros(213), 64),
        (0x0a, format!("{EMPTY_BLOB}{}{infinity}{infinity}", zeros(64)), 64),
        (0x0b, zeros(256), 128),
        (0x0c, zeros(160), 128),
        (0x0d, zeros(512), 256),
        (0x0e, zeros(288), 256),
        (0x0f, zeros(384), 32),
        (0x10, zeros(64), 128),
        (0x11, zeros(128), 256),
        (0x100, format!("{}{P256_X}{P256_X}{P256_X}{P256_Y}", word(0)), 32),
    ];
    assert_eq!(cases.len(), Precompiles::osaka().len());
    for (address, input, length) in cases {
        // Passes its input on, and logs the output.
        let code = format!("365f5f37 5f5f365f 61{address:04x} 5a fa 3d5f5f3e 3d5f a0");
        let receipt = run(&code, &[call(Some(CONTRACT), bytes(&input))]).0.remove(0);
        assert_eq!(receipt.logs[0].data.len(), length, "{address:#x}");
    }
}

#[test]
fn the_limits_on_gas_and_code_are_revms() {
    let succeeds = |call| run("", &[call]).0[0].succeeded();
    let with_gas = |gas_limit| succeeds(Call { gas_limit, ..call(Some(CONTRACT), Vec::new()) });
    let with_code = |length| succeeds(call(None, vec![0; length]));
    assert_eq!([with_gas(Call::MAX_GAS), with_gas(Call::MAX_GAS + 1)], [true, false]);
    assert_eq!([with_code(Call::MAX_INIT_CODE), with_code(Call::MAX_INIT_CODE + 1)], [true, false]);
}
