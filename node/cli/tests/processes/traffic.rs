//! A steady stream of transfers, each sent once, and the proof that each applied once.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde::de::IgnoredAny;
use sherd_client::{Batch, Call, Rpc};
use sherd_primitives::{AccountKey, Address, Amount, Form, TransferRules};

use crate::network::Network;
use crate::sandbox::wait_until;

const PACE: Duration = Duration::from_millis(50);
/// Ten minutes or more.
const MAX_ROUNDS: u64 = 12_000;

pub(crate) struct Traffic {
    rpc: Rpc,
    recipient: Address,
    running: Sender<()>,
    sent: JoinHandle<u64>,
}

impl Traffic {
    /// Every funded account pays one coin to a new address, again and again.
    pub(crate) fn start(network: &Network) -> Self {
        Self::through(network.rpc(), network.keys(), network.manifest().chain_id)
    }

    /// The same from these accounts, on any network.
    pub(crate) fn through(rpc: Rpc, keys: Vec<AccountKey>, chain_id: u16) -> Self {
        let recipient = AccountKey::random().zilliqa_address();
        let (rules, (running, stopped)) = (TransferRules::new(chain_id), mpsc::channel());
        let entry = rpc.clone();
        let sent = thread::spawn(move || {
            let firsts: Vec<_> = keys.iter().map(|key| entry.next_nonce(key.zilliqa_address()).unwrap()).collect();
            let mut rounds = 0;
            while rounds == 0 || stopped.recv_timeout(PACE) == Err(RecvTimeoutError::Timeout) {
                assert!(rounds < MAX_ROUNDS, "nobody stopped the traffic in {MAX_ROUNDS} rounds");
                let pay = |(key, first): (&AccountKey, &u64)| {
                    Call::submit(&key.pay(Form::Zilliqa, recipient, Amount::coins(1), first + rounds, &rules).unwrap())
                };
                let calls: Vec<_> = keys.iter().zip(&firsts).map(pay).collect();
                for answer in entry.batch::<IgnoredAny>(&Batch::new(&calls)).unwrap() {
                    answer.unwrap();
                }
                rounds += 1;
            }
            rounds * keys.len() as u64
        });
        Self { rpc, recipient, running, sent }
    }

    /// Waits until some more of it is final.
    #[track_caller]
    pub(crate) fn wait_for_progress(&self) {
        let before = self.rpc.balance(self.recipient).unwrap();
        wait_until("a transfer to be final", || self.rpc.balance(self.recipient).unwrap() > before);
    }

    /// Stops sending. What is returned waits until the recipient holds exactly what was sent.
    pub(crate) fn stop(self) -> impl FnOnce(&Rpc) {
        drop(self.running);
        let (sent, recipient) = (Amount::coins(self.sent.join().unwrap()), self.recipient);
        move |rpc| {
            wait_until("every transfer to be final", || rpc.balance(recipient).unwrap() >= sent);
            assert_eq!(rpc.balance(recipient).unwrap(), sent);
        }
    }

    pub(crate) fn finish(self) {
        let rpc = self.rpc.clone();
        self.stop()(&rpc);
    }
}
