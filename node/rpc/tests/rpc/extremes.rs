//! Arithmetic that overflows panics, so numbers at the edges of their types must be answered or refused before any.

use alloy_consensus::transaction::RlpEcdsaEncodableTx;
use alloy_consensus::{SignableTransaction, TxEip1559, TxLegacy};
use alloy_primitives::{Signature, TxKind, U256};
use secp256k1::ecdsa::RecoverableSignature;
use secp256k1::{Message, PublicKey, Scalar, SecretKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sherd_primitives::{Address, Form, ZilliqaTransfer};

use crate::discover::example;
use crate::network::{Node, PAYEE, RULES, hex, key, pay, solo, until};
use crate::sockets::Socket;

const EXTREMES: [u64; 7] = [0, 1, u32::MAX as u64, u32::MAX as u64 + 1, i64::MAX as u64, u64::MAX - 1, u64::MAX];
const TWO_TO_THE_128: U256 = U256::from_limbs([0, 0, 1, 0]);
/// Marks where a number goes. A `Value` could not hold the largest exactly.
const PLACEHOLDER: &str = "NUMBER";
const INTERNAL_ERROR: i64 = -32603;
const CALLS_PER_BATCH: usize = 500;

#[test]
fn extreme_numbers_get_an_answer_and_leave_the_node_live() {
    let (node, transfer) = (solo(), pay(1, Form::Ethereum, 0));
    node.settle(&[pay(1, Form::Zilliqa, 0), pay(1, Form::Zilliqa, 1)]);
    let height = node.settle(std::slice::from_ref(&transfer));

    offer_all(&node, Form::Zilliqa, key(3).zilliqa_address(), |terms| zilliqa(3, terms));
    offer_all(&node, Form::Ethereum, key(3).ethereum_address(), |terms| Some(legacy(3, terms)));
    offer_all(&node, Form::Ethereum, key(4).ethereum_address(), |terms| Some(eip1559(4, terms)));

    let (mut socket, spellings) = (Socket::open(&node), spellings());
    for method in node.ask("rpc.discover", ())["methods"].as_array().unwrap() {
        let declared = method["params"].as_array().unwrap();
        let good: Vec<_> = declared.iter().map(|param| example(&node, &transfer, height, param)).collect();
        let mut calls = Vec::new();
        for template in templates(&good).iter().map(Value::to_string) {
            calls.extend(spellings.iter().map(|number| template.replace(&format!("\"{PLACEHOLDER}\""), number)));
        }
        call_all(&mut socket, method["name"].as_str().unwrap(), &calls);
    }

    assert!(node.settle(&[pay(1, Form::Ethereum, 1), pay(1, Form::Zilliqa, 2)]) > height);
}

/// Calls `method` with each list of parameters, and gives the replies. A panic would close the socket.
fn call_all(socket: &mut Socket, method: &str, params: &[String]) -> Vec<Value> {
    let mut all = Vec::new();
    for params in params.chunks(CALLS_PER_BATCH) {
        let call = |params| format!(r#"{{"id":1,"method":"{method}","params":{params}}}"#);
        let batch = format!("[{}]", params.iter().map(call).collect::<Vec<_>>().join(","));
        let Some(Value::Array(replies)) = socket.request(&batch) else { panic!("{method} got no list of replies") };
        assert_eq!(replies.len(), params.len(), "{method}");
        for (params, reply) in params.iter().zip(&replies) {
            let refused = reply["error"]["code"].as_i64().is_some_and(|code| code != INTERNAL_ERROR);
            assert!(refused || reply.get("result").is_some(), "{method} {params}: {reply}");
        }
        all.extend(replies);
    }
    all
}

/// Each extreme as a JSON number, a decimal string and a quantity.
fn spellings() -> Vec<String> {
    let numbers = EXTREMES.map(U256::from).into_iter().chain([TWO_TO_THE_128]);
    numbers.flat_map(|number| [format!("{number}"), format!("\"{number}\""), format!("\"0x{number:x}\"")]).collect()
}

/// Lists of parameters with a placeholder in every position at once, and in each alone among `good` ones.
fn templates(good: &[Value]) -> Vec<Value> {
    let it = PLACEHOLDER;
    let shapes = [
        json!(it),
        json!([it]),
        json!({ "blockNumber": it }),
        json!({ "blockHash": it }),
        json!({ "fromBlock": it, "toBlock": it }),
        json!({
            "to": PAYEE, "nonce": it, "value": it, "gas": it, "gasPrice": it, "accessList": [{ "storageKeys": [it] }],
        }),
    ];
    // A method without parameters gets a surplus one.
    let mut templates = vec![json!(vec![it; good.len().max(1)])];
    for (position, value) in good.iter().enumerate() {
        let in_each_field = value.as_object().into_iter().flatten().map(|(field, _)| {
            let mut object = value.clone();
            object[field] = json!(it);
            object
        });
        for shape in shapes.iter().cloned().chain(in_each_field) {
            let mut params = json!(good);
            params[position] = shape;
            templates.push(params);
        }
    }
    templates
}

/// What a sender signs, in its form's own units.
#[derive(Clone, Copy)]
struct Terms {
    nonce: u64,
    amount: U256,
    gas: u64,
    price: u128,
}

/// Every mix of the extremes that each field holds. The usual gas and price are among them, so that some are accepted.
fn all_terms(form: Form) -> Vec<Terms> {
    let usual_price = match form {
        Form::Zilliqa => RULES.min_zilliqa_price.to_qa(),
        Form::Ethereum => RULES.min_ethereum_price.0,
    };
    let mut all = Vec::new();
    for nonce in EXTREMES {
        for amount in EXTREMES.map(U256::from).into_iter().chain([U256::from(u128::MAX), TWO_TO_THE_128]) {
            for gas in EXTREMES.into_iter().chain([form.gas()]) {
                let prices = [usual_price].into_iter().chain(EXTREMES.map(u128::from)).chain([u128::MAX]);
                all.extend(prices.map(|price| Terms { nonce, amount, gas, price }));
            }
        }
    }
    all
}

/// Offers all that `sign` can write, and reads the accepted ones back through every API.
fn offer_all(node: &Node, form: Form, sender: Address, sign: impl Fn(Terms) -> Option<Value>) {
    let signed = all_terms(form).into_iter().filter_map(|terms| Some((terms, json!([sign(terms)?]).to_string())));
    let (terms, params): (Vec<_>, Vec<_>) = signed.unzip();
    let method = if form == Form::Zilliqa { "CreateTransaction" } else { "eth_sendRawTransaction" };
    let mut socket = Socket::open(node);
    let replies = call_all(&mut socket, method, &params);

    let accepted: Vec<_> =
        terms.iter().zip(&replies).filter_map(|(it, reply)| Some((it, reply.get("result")?))).collect();
    assert!(accepted.iter().any(|(terms, _)| terms.nonce == u64::MAX - 1), "{method}: no far nonce got in");
    let takes_any_gas = accepted.iter().any(|(terms, _)| terms.gas >= u32::MAX.into());
    assert_eq!(takes_any_gas, form == Form::Zilliqa, "{method}: only Ethereum's form has a cap on gas");
    until("one is final", || (node.ask("eth_getTransactionCount", [sender]) != hex(0)).then_some(()));

    let ids: Vec<_> = accepted.iter().map(|(_, id)| json!([id.get("TranID").unwrap_or(id)]).to_string()).collect();
    for method in [
        "GetTransaction",
        "GetTransactionStatus",
        "eth_getTransactionByHash",
        "eth_getTransactionReceipt",
        "sherd_search",
    ] {
        call_all(&mut socket, method, &ids);
    }
}

fn secret(index: u8) -> SecretKey {
    SecretKey::from_secret_bytes(key(index).to_bytes()).unwrap()
}

/// `None` for an amount that the form cannot hold. `AccountKey` signs only the usual gas, so this signs by hand.
fn zilliqa(from: u8, Terms { nonce, amount, gas, price }: Terms) -> Option<Value> {
    let compressed = |secret| PublicKey::from_secret_key(&secret).serialize();
    let mut transfer = ZilliqaTransfer {
        version: ZilliqaTransfer::version_for(RULES.chain_id),
        nonce,
        to: PAYEE,
        amount_qa: amount.try_into().ok()?,
        gas_price_qa: price,
        gas_limit: gas,
        code: String::new(),
        data: String::new(),
        public_key: compressed(secret(from)),
        signature: [0; 64],
    };
    // r = H(k·G, key, message) and s = k − r·secret. A fixed k gives the secret away, and here that is no secret.
    let k = secret(9);
    let r: [u8; 32] =
        Sha256::digest([&compressed(k)[..], &transfer.public_key, &transfer.signed_bytes()].concat()).into();
    let s = secret(from).mul_tweak(&Scalar::from_be_bytes(r).unwrap()).unwrap().negate().add_tweak(&k.into()).unwrap();
    transfer.signature.copy_from_slice([r, s.to_secret_bytes()].as_flattened());
    Some(json!(transfer))
}

fn legacy(from: u8, Terms { nonce, amount: value, gas: gas_limit, price: gas_price }: Terms) -> Value {
    let (chain_id, to) = (Some(RULES.eth_chain_id()), TxKind::Call(PAYEE.0.into()));
    ethereum(from, &TxLegacy { chain_id, nonce, gas_price, gas_limit, to, value, ..Default::default() })
}

fn eip1559(from: u8, Terms { nonce, amount: value, gas: gas_limit, price }: Terms) -> Value {
    let (chain_id, to) = (RULES.eth_chain_id(), TxKind::Call(PAYEE.0.into()));
    let fees = TxEip1559 { max_fee_per_gas: price, max_priority_fee_per_gas: price, ..Default::default() };
    ethereum(from, &TxEip1559 { chain_id, nonce, gas_limit, to, value, ..fees })
}

fn ethereum(from: u8, transaction: &(impl SignableTransaction<Signature> + RlpEcdsaEncodableTx)) -> Value {
    let digest = Message::from_digest(transaction.signature_hash().0);
    let (recovery, signature) = RecoverableSignature::sign_ecdsa_recoverable(digest, &secret(from)).serialize_compact();
    let mut raw = Vec::new();
    transaction.eip2718_encode(&Signature::from_bytes_and_parity(&signature, recovery.to_u8() == 1), &mut raw);
    const_hex::encode_prefixed(raw).into()
}
