//! The reference ledger's state, in `revm`'s own database, where each call runs as an ordinary transaction.
//!
//! It takes only the types that it compares from `sherd-contracts`.

use revm::bytecode::Bytecode;
use revm::context::{BlockEnv, CfgEnv, TxEnv};
use revm::database::InMemoryDB;
use revm::primitives::hardfork::SpecId;
use revm::primitives::{Log, TxKind, U256};
use revm::state::AccountInfo;
use revm::{Context, ExecuteCommitEvm, MainBuilder, MainContext};
use sherd_consensus::Height;
use sherd_contracts::{Leaves, Receipt, Slot};
use sherd_directory::{FinalBlock, FinalBody, Genesis, StateTree};
use sherd_primitives::{Account, Address, Amount, Call, FastMap, Hash};

use super::{Check, CheckResult};
use crate::wallets::RULES;

/// What a block commits to of one call.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Effect {
    succeeded: bool,
    gas_used: u64,
    logs: Vec<Log>,
}

impl Effect {
    pub(super) fn of(receipt: &Receipt) -> Self {
        let log = |log: &sherd_contracts::Log| {
            let topics = log.topics.iter().map(|topic| topic.0.into()).collect();
            Log::new_unchecked(foreign(&log.address), topics, log.data.clone().into())
        };
        Self {
            succeeded: receipt.succeeded(),
            gas_used: receipt.gas_used,
            logs: receipt.logs.iter().map(log).collect(),
        }
    }
}

fn foreign(address: &Address) -> revm::primitives::Address {
    address.0.into()
}

#[derive(Default)]
pub(super) struct SerialChain {
    db: InMemoryDB,
    /// When each contract was created.
    since: FastMap<Address, Height>,
}

impl SerialChain {
    pub(super) fn new(genesis: &Genesis) -> Self {
        let mut chain = Self::default();
        for contract in &genesis.contracts {
            let code = Bytecode::new_legacy(contract.code.bytes().clone().into());
            chain.db.insert_account_info(foreign(&contract.address), AccountInfo::default().with_code(code));
            chain.since.insert(contract.address, 0);
        }
        genesis.accounts.iter().for_each(|it| chain.set_account(it.address, Account { balance: it.balance, nonce: 0 }));
        chain
    }

    fn info(&self, address: &Address) -> Option<&AccountInfo> {
        self.db.cache.accounts.get(&foreign(address)).map(|account| &account.info)
    }

    pub(super) fn account(&self, address: &Address) -> Account {
        let account = |info: &AccountInfo| Account { balance: Amount(info.balance.to()), nonce: info.nonce };
        self.info(address).map(account).unwrap_or_default()
    }

    pub(super) fn set_account(&mut self, address: Address, Account { balance, nonce }: Account) {
        let old = self.info(&address).cloned().unwrap_or_default();
        self.db.insert_account_info(foreign(&address), old.with_balance(U256::from(balance.0)).with_nonce(nonce));
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = Address> {
        self.db.cache.accounts.keys().map(|address| Address(address.into_array()))
    }

    pub(super) fn had_code(&self, address: &Address, height: Height) -> bool {
        self.since.get(address).is_some_and(|since| *since <= height)
    }

    /// X1: calls can read the hashes that blocks with contracts have noted. Older ones are zero.
    pub(super) fn begin(&mut self, FinalBlock { header, .. }: &FinalBlock) {
        let hash = if header.rules.has_contracts() { header.parent } else { Hash::ZERO };
        self.db.cache.block_hashes.insert(U256::from(header.height - 1), hash.0.into());
    }

    /// Runs a call whose nonce is spent already, since plain transfers with later nonces go first.
    pub(super) fn run(
        &mut self,
        block: &FinalBlock,
        coinbase: Address,
        call: &Call,
    ) -> Result<Effect, (Check, String)> {
        let (header, base_fee) = (&block.header, RULES.min_ethereum_price.0);
        let environment = BlockEnv {
            number: U256::from(header.height),
            beneficiary: foreign(&coinbase),
            timestamp: U256::from(header.timestamp / 1_000),
            gas_limit: FinalBody::GAS_LIMIT,
            basefee: base_fee as u64,
            prevrandao: Some(Hash::of_bytes("sherd/randomness", &block.body.reveal.0).0.into()),
            ..BlockEnv::default()
        };
        let transaction = TxEnv {
            tx_type: (!call.access_list.is_empty()).into(),
            caller: foreign(&call.sender),
            nonce: call.nonce,
            kind: call.to.map_or(TxKind::Create, |to| TxKind::Call(foreign(&to))),
            value: U256::from(call.value.0),
            gas_limit: call.gas_limit,
            gas_price: call.gas_price.0,
            data: call.data.clone().into(),
            access_list: call.alloy_access_list(),
            chain_id: Some(RULES.eth_chain_id()),
            ..TxEnv::default()
        };
        let sender = self.account(&call.sender);
        self.set_account(call.sender, Account { nonce: call.nonce, ..sender });
        let config = CfgEnv::new_with_spec(SpecId::OSAKA).with_chain_id(RULES.eth_chain_id());
        let context = Context::mainnet().with_db(&mut self.db).with_cfg(config).with_block(environment);
        let result = context.build_mainnet().transact_commit(transaction);
        let result = result.map_err(|error| (Check::Books, format!("{call:?} is final and cannot run: {error}")))?;
        self.set_account(call.sender, Account { nonce: sender.nonce, ..self.account(&call.sender) });

        // X5: the tip goes to the pot, not to the proposer.
        let (gas_used, paid) = (result.tx_gas_used(), self.account(&coinbase));
        let tip = u128::from(gas_used) * (call.gas_price.0 - base_fee);
        self.set_account(coinbase, Account { balance: Amount(paid.balance.0 - tip), ..paid });
        for (address, _) in self.db.cache.accounts.iter().filter(|(_, it)| !it.info.is_empty_code_hash()) {
            self.since.entry(Address(address.into_array())).or_insert(header.height);
        }
        let logs = if result.is_success() { result.logs().to_vec() } else { Vec::new() };
        Ok(Effect { succeeded: result.is_success(), gas_used, logs })
    }

    /// What `state` holds at each slot and contract that is known here.
    pub(super) fn same_leaves_of(&self, state: &StateTree) -> Leaves {
        let slots = self.db.cache.accounts.iter().flat_map(|(address, account)| {
            account
                .storage
                .keys()
                .map(|key| Slot { address: Address(address.into_array()), key: Hash(key.to_be_bytes()) })
        });
        Leaves {
            accounts: Vec::new(),
            slots: slots.map(|slot| (slot, state.slot(&slot))).collect(),
            contracts: self.since.keys().map(|at| (*at, state.contract(at).cloned().unwrap_or_default())).collect(),
        }
    }

    /// Checks the storage and code among `leaves`.
    pub(super) fn compare_contracts(&self, leaves: &Leaves) -> CheckResult {
        for (slot, found) in &leaves.slots {
            let account = self.db.cache.accounts.get(&foreign(&slot.address));
            let word = account.and_then(|it| it.storage.get(&U256::from_be_bytes(slot.key.0)));
            let word = Hash(word.copied().unwrap_or_default().to_be_bytes());
            if word != *found {
                return Err((Check::Books, format!("{slot:?} holds {found} and should hold {word}")));
            }
        }
        for (address, found) in &leaves.contracts {
            let code = self.info(address).and_then(|info| self.db.cache.contracts.get(&info.code_hash));
            if code.map(Bytecode::original_byte_slice).zip(self.since.get(address))
                != Some((&found.code.bytes()[..], &found.since))
            {
                return Err((Check::Books, format!("{address} should not have {found:?}")));
            }
        }
        Ok(())
    }
}
