//! A plain ledger behind Ethereum's methods, with a block for each transfer and one fault of the test's choosing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};
use sherd_client::Rpc;
use sherd_primitives::{Account, Address, Amount, FastMap, FastSet, Hash, Transfer, TransferRules};

use crate::{SENDERS, TRANSFERS};

const RULES: TransferRules = TransferRules::new(1);
/// The transfer at which a fault strikes. The senders have been funded by then.
const FAULT_AT: usize = 30;
const MAX_CONNECTIONS: usize = 1_000;
/// On one connection.
const MAX_REQUESTS: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// Refuses every third offer.
    Busy,
    /// Applies a request and hangs up without a reply.
    LostReply,
    /// Acknowledges a transfer and forgets it.
    LostTransfer,
    /// Credits a wei too few.
    Underpays,
    /// Debits a wei too few.
    Undercharges,
    /// Says that the funder has used every nonce.
    LastNonce,
    /// Takes calls, and runs none of them.
    RunsNoCode,
    /// Makes none of the timed transfers final until all have been offered.
    Withholds,
}

#[derive(Default)]
pub(crate) struct Ledger {
    accounts: FastMap<Address, Account>,
    waiting: FastMap<(Address, u64), Transfer>,
    acknowledged: FastSet<Hash>,
    offers: usize,
    pub(crate) applied: usize,
    pub(crate) refusals: u64,
    /// Offers of a transfer whose acknowledgement was sent.
    pub(crate) repeats: usize,
}

pub(crate) fn start(funder: Address, fault: Fault) -> (Rpc, Arc<Mutex<Ledger>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let rpc = Rpc::new(listener.local_addr().unwrap().to_string().parse().unwrap());
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let nonce = if fault == Fault::LastNonce { u64::MAX } else { 0 };
    ledger.lock().accounts.insert(funder, Account { balance: Amount::coins(1_000), nonce });
    let shared = ledger.clone();
    thread::spawn(move || {
        for stream in listener.incoming().take(MAX_CONNECTIONS) {
            let ledger = shared.clone();
            thread::spawn(move || serve(BufReader::new(stream.unwrap()), &ledger, fault));
        }
        panic!("the run opened {MAX_CONNECTIONS} connections");
    });
    (rpc, ledger)
}

fn serve(mut stream: BufReader<TcpStream>, ledger: &Mutex<Ledger>, fault: Fault) -> Option<()> {
    for _ in 0..MAX_REQUESTS {
        let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "))?.parse().unwrap();
        let request: Value = serde_json::from_reader(stream.by_ref().take(length)).unwrap();
        let mut ledger = ledger.lock();
        let applied_before = ledger.applied;
        let reply = match &request {
            Value::Array(calls) => calls.iter().map(|call| ledger.reply(call, fault)).collect(),
            call => ledger.reply(call, fault),
        };
        if fault == Fault::LostReply && (applied_before..ledger.applied).contains(&FAULT_AT) {
            return None;
        }
        let results = reply.as_array().into_iter().flatten().filter_map(|reply| reply["result"].as_str());
        ledger.acknowledged.extend(results.filter_map(|result| result.parse::<Hash>().ok()));
        let body = reply.to_string();
        let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.get_mut().write_all(response.as_bytes()).ok()?;
    }
    panic!("the run sent {MAX_REQUESTS} requests on one connection");
}

impl Ledger {
    fn reply(&mut self, call: &Value, fault: Fault) -> Value {
        let first = call["params"][0].as_str().unwrap_or_default();
        let account = || self.accounts.get(&first.parse().unwrap()).copied().unwrap_or_default();
        let outcome = match call["method"].as_str().unwrap() {
            "eth_chainId" => Ok(format!("{:#x}", RULES.eth_chain_id())),
            "eth_gasPrice" => Ok(format!("{:#x}", RULES.min_ethereum_price.0)),
            "eth_blockNumber" => Ok(format!("{:#x}", self.applied)),
            "eth_getBlockTransactionCountByNumber" => Ok("0x1".into()),
            "eth_getBalance" => Ok(format!("{:#x}", account().balance.0)),
            "eth_getTransactionCount" => Ok(format!("{:#x}", account().nonce)),
            "eth_getStorageAt" => Ok(Hash::ZERO.to_string()),
            "eth_sendRawTransaction" => {
                self.offer(Transfer::from_ethereum(&const_hex::decode(first).unwrap(), &RULES).unwrap(), fault)
            }
            _ => Err("method not found"),
        };
        match outcome {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }),
            Err(why) => json!({ "jsonrpc": "2.0", "id": call["id"], "error": { "code": -32000, "message": why } }),
        }
    }

    fn offer(&mut self, transfer: Transfer, fault: Fault) -> Result<String, &'static str> {
        let (id, sender) = (transfer.id(), transfer.sender());
        self.offers += 1;
        self.repeats += usize::from(self.acknowledged.contains(&id));
        if fault == Fault::Busy && self.offers > FAULT_AT && self.offers.is_multiple_of(3) {
            self.refusals += 1;
            return Err("txpool is full");
        }
        if transfer.nonce() < self.accounts[&sender].nonce {
            return Err("nonce too low");
        }
        if (fault, self.offers) != (Fault::LostTransfer, FAULT_AT) {
            self.waiting.insert((sender, transfer.nonce()), transfer);
        }
        if fault != Fault::Withholds || self.offers <= SENDERS {
            self.apply(sender, fault);
        } else if self.offers == SENDERS + TRANSFERS {
            let senders: FastSet<_> = self.waiting.keys().map(|(sender, _)| *sender).collect();
            senders.into_iter().for_each(|sender| self.apply(sender, fault));
        }
        Ok(id.to_string())
    }

    fn apply(&mut self, sender: Address, fault: Fault) {
        while let Some(next) = self.waiting.remove(&(sender, self.accounts[&sender].nonce)) {
            let shortfall = |cause| u128::from((fault, self.applied) == (cause, FAULT_AT));
            let (debit, credit) =
                (next.cost().0 - shortfall(Fault::Undercharges), next.amount().0 - shortfall(Fault::Underpays));
            let account = self.accounts.entry(sender).or_default();
            *account =
                Account { balance: account.balance.checked_sub(Amount(debit)).unwrap(), nonce: account.nonce + 1 };
            self.accounts.entry(next.recipient()).or_default().balance.0 += credit;
            self.applied += 1;
        }
    }
}
