//! Calls that are tried and not sent. They run after a final block, and see that block's number and time.
//! Only an estimate at the tip sees the next block's, since that is the earliest in which it can be sent.

use std::time::UNIX_EPOCH;

use alloy_primitives::U256;
use alloy_rpc_types_eth::state::StateOverride;
use alloy_rpc_types_eth::{BlockOverrides, TransactionRequest};
use serde_json::json;
use sherd_consensus::Height;
use sherd_contracts::{CallError, Simulation, State};
use sherd_primitives::{Address, Amount, Call, Form, Hash, NoRoute, access_list_gas};

use super::format::{access_list, quantity};
use super::overrides::Overridden;
use super::tag::{BLOCK, Tag};
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Param, Params, RpcError, code, reply};
use crate::limits::MAX_CALL_GAS;
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

pub(super) const CALL: Param = Param::new("call", "object", "A transaction, unsigned. Every field is optional.");
const STATE: Param =
    Param::new("stateOverrides", "object", "By address: balance, nonce, code, and state or stateDiff.").optional();
const HEADER: Param =
    Param::new("blockOverrides", "object", "Fields of the block, such as number and time.").optional();

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_call",
        summary: "What a call would return. A revert is error 3, with its data.",
        params: &[CALL, BLOCK.optional(), STATE, HEADER],
        result: "string",
        run: Blocking(|chain, params| {
            chain.require_worker()?;
            let output = Trial::read(chain, params)?.run(chain, |simulation, call| simulation.call(call))?;
            reply(const_hex::encode_prefixed(output))
        }),
    },
    Method {
        name: "eth_estimateGas",
        summary: "A gas limit that is enough. For a plain transfer it is exact: 21,000, and more for an access list.",
        params: &[CALL, BLOCK.optional(), STATE, HEADER],
        result: "string",
        run: Blocking(estimate),
    },
    Method {
        name: "eth_createAccessList",
        summary: "The addresses and storage keys that a call touches, and its gas with them as its access list.",
        params: &[CALL, BLOCK.optional(), STATE, HEADER],
        result: "object",
        run: Blocking(accesses),
    },
];

/// A call, and where to try it.
pub(super) struct Trial<'a> {
    /// Its gas limit and price are settled when it runs.
    call: Call,
    gas: Option<u64>,
    /// Zero if it names no price.
    max_price: Amount,
    /// Under EIP-1559.
    tip: Option<Amount>,
    height: Height,
    state: Overridden<'a>,
    block: BlockOverrides,
}

fn refused(message: impl ToString) -> RpcError {
    RpcError::new(code::REFUSED, message)
}

impl<'a> Trial<'a> {
    fn read(chain: &'a Chain, params: &Params) -> Result<Self, RpcError> {
        Self::new(chain, params, params.optional(2)?, params.optional(3)?)
    }

    /// The call and its block are the first two of `params`.
    pub(super) fn new(
        chain: &'a Chain,
        params: &Params,
        accounts: Option<StateOverride>,
        block: Option<BlockOverrides>,
    ) -> Result<Self, RpcError> {
        let request: TransactionRequest = params.required(0)?;
        let (own_chain, fees) =
            (chain.rules().eth_chain_id(), request.max_fee_per_gas.or(request.max_priority_fee_per_gas));
        if let Some(other) = request.chain_id.filter(|id| *id != own_chain) {
            return Err(refused(format!("chainId does not match node's (have={other}, want={own_chain})")));
        }
        if request.gas_price.is_some() && fees.is_some() {
            return Err(refused("both gasPrice and (maxFeePerGas or maxPriorityFeePerGas) specified"));
        }
        if request.max_fee_per_gas.is_some_and(|max| Some(max) < request.max_priority_fee_per_gas) {
            return Err(refused("max priority fee per gas higher than max fee per gas"));
        }
        if request.blob_versioned_hashes.is_some_and(|it| !it.is_empty())
            || request.authorization_list.is_some_and(|it| !it.is_empty())
        {
            return Err(refused("transaction type not supported: there are no blobs or authorization lists"));
        }
        let address = |address: alloy_primitives::Address| Address(address.into_array());
        let value = request.value.unwrap_or_default().try_into();
        let listed = request.access_list.into_iter().flat_map(|list| list.0);
        let data = request.input.try_into_unique_input().map_err(|error| params.invalid(0, error))?;
        let call = Call {
            sender: address(request.from.unwrap_or_default()),
            nonce: 0,
            to: request.to.and_then(|kind| kind.to().copied()).map(address),
            value: Amount(value.map_err(|_| refused("insufficient funds for transfer: no balance reaches 2^128"))?),
            gas_limit: 0,
            gas_price: Amount::ZERO,
            data: data.unwrap_or_default().0,
            access_list: listed
                .map(|it| (address(it.address), it.storage_keys.iter().map(|key| Hash(key.0)).collect()))
                .collect(),
        };
        let height = params.optional::<Tag>(1)?.unwrap_or_default().height(chain)?;
        Ok(Self {
            call,
            gas: request.gas,
            max_price: Amount(request.gas_price.or(request.max_fee_per_gas).unwrap_or(0)),
            tip: fees.map(|_| Amount(request.max_priority_fee_per_gas.unwrap_or(0))),
            height,
            state: Overridden::new(chain.state_at(height)?, height, accounts.unwrap_or_default())?,
            block: block.unwrap_or_default(),
        })
    }

    /// Moves it one block and one second on, unless it names its own. Many contracts do more in the first call of a block
    /// or a second: Uniswap then writes its oracle.
    fn in_next_block(mut self, chain: &Chain) -> Result<Self, RpcError> {
        let header = chain.stored_block(self.height)?.block.header;
        self.block.number.get_or_insert(U256::from(header.height.saturating_add(1)));
        // Without idle blocks, the last one may be days old.
        let is_old = !chain.latest().consensus().has_idle_blocks();
        let now = UNIX_EPOCH.elapsed().ok().filter(|_| is_old).unwrap_or_default().as_secs();
        self.block.time.get_or_insert(now.max(header.timestamp / 1_000 + 1));
        Ok(self)
    }

    /// The most gas that the sender can pay for, besides the value. It fails if that is under `needed`.
    fn affordable_gas(&self, needed: u64) -> Result<u64, RpcError> {
        let (Call { sender, value, .. }, Amount(price)) = (&self.call, self.max_price);
        let balance = self.state.account(sender)?.balance;
        let gas = balance.checked_sub(*value).map(|left| left.0.checked_div(price).unwrap_or(u128::MAX));
        gas.map(|gas| u64::try_from(gas).unwrap_or(u64::MAX)).filter(|gas| *gas >= needed).ok_or_else(|| {
            let (sender, wanted) = (sender.to_eip55(), price.saturating_mul(needed.into()).saturating_add(value.0));
            refused(format!(
                "insufficient funds for gas * price + value: address {sender} have {} want {wanted}",
                balance.0
            ))
        })
    }

    /// Runs it with the gas that it names, or else all that its sender can pay for, up to the node's limit.
    pub(super) fn run<T>(
        self,
        chain: &Chain,
        run: impl FnOnce(Simulation, &Call) -> Result<T, CallError>,
    ) -> Result<T, RpcError> {
        let named = self.gas.map(|gas| gas.min(MAX_CALL_GAS));
        let affordable = self.affordable_gas(named.unwrap_or(Form::Ethereum.gas()))?;
        Ok(self.run_with_gas(chain, named.unwrap_or(affordable.min(MAX_CALL_GAS)), run)??)
    }

    fn run_with_gas<T>(
        mut self,
        chain: &Chain,
        gas_limit: u64,
        run: impl FnOnce(Simulation, &Call) -> T,
    ) -> Result<T, RpcError> {
        let block = chain.stored_block(self.height)?.block;
        let environment = self.state.set_block(&block.header, chain.environment(&block)?, self.block);
        let with_tip = |tip| self.max_price.min(environment.rules.min_ethereum_price.saturating_add(tip));
        let call = Call { gas_limit, gas_price: self.tip.map_or(self.max_price, with_tip), ..self.call };
        Ok(run(Simulation { state: &self.state, environment: &environment }, &call))
    }
}

fn estimate(chain: &Chain, params: &Params) -> Answer {
    let (trial, has_contracts) = (Trial::read(chain, params)?, chain.latest().rules().has_contracts());
    // X2: only this exact limit keeps a transfer plain. Its balance is not tested: wallets estimate before they
    // subtract the fee, and show nonsense after an error.
    if let Some(to) = trial.call.to.filter(|_| trial.call.data.is_empty())
        && !(has_contracts && (to.is_precompile() || trial.state.code(&to)?.is_some()))
    {
        let listed = access_list_gas(trial.call.access_list.iter().map(|(_, keys)| keys.len()));
        return reply(quantity(Form::Ethereum.gas() + listed));
    }
    if !has_contracts {
        return Err(refused(NoRoute::NoContracts));
    }
    chain.require_worker()?;
    let trial = match params.optional(1)?.unwrap_or_default() {
        Tag::Latest | Tag::Pending => trial.in_next_block(chain)?,
        Tag::Height(_) | Tag::Hash(_) => trial,
    };
    let allowed = trial.gas.filter(|gas| *gas >= Form::Ethereum.gas()).unwrap_or(u64::MAX).min(Call::MAX_GAS);
    let affordable = trial.affordable_gas(Form::Ethereum.gas())?;
    match trial.run_with_gas(chain, allowed.min(affordable), |simulation, call| simulation.estimate(call))? {
        Err(error @ CallError::NeedsMoreGas(_)) if affordable < allowed => {
            Err(refused(format!("{error}: insufficient funds for gas * price + value")))
        }
        gas => reply(quantity(gas?)),
    }
}

fn accesses(chain: &Chain, params: &Params) -> Answer {
    chain.require_worker()?;
    let found = Trial::read(chain, params)?.run(chain, |simulation, call| simulation.accesses(call))?;
    let mut shown = json!({ "accessList": access_list(&found.list), "gasUsed": quantity(found.gas_used) });
    if let Some(error) = found.error {
        shown["error"] = error.to_string().into();
    }
    reply(shown)
}
