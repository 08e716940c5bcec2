//! Accounts as Ethereum shows them.

use sherd_contracts::{Slot, State};
use sherd_primitives::Account;

use super::format::quantity;
use super::tag::{BLOCK, Tag};
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Param, Params, RpcError, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Blocking, BlockingIf, Instant};

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_getBalance",
        summary: "An account's balance in wei.",
        params: &[Param::ADDRESS, BLOCK.optional()],
        result: "string",
        run: BlockingIf(names_block, |chain, params| reply(quantity(account(chain, params)?.balance.0))),
    },
    Method {
        name: "eth_getTransactionCount",
        summary: "How many transfers an account has made. Under pending, those in this node's pool count too.",
        params: &[Param::ADDRESS, BLOCK.optional()],
        result: "string",
        run: BlockingIf(|params| counts_pool(params) || names_block(params), nonce),
    },
    Method {
        name: "eth_getCode",
        summary: "A contract's code, or 0x.",
        params: &[Param::ADDRESS, BLOCK.optional()],
        result: "string",
        run: Blocking(|chain, params| {
            let address = params.address(0)?;
            reply(state(chain, params, 1)?.code(&address)?.unwrap_or_default())
        }),
    },
    Method {
        name: "eth_getStorageAt",
        summary: "A word of a contract's storage.",
        params: &[Param::ADDRESS, Param::SLOT, BLOCK.optional()],
        result: "string",
        run: Blocking(|chain, params| {
            let (address, key) =
                (params.address(0)?, params.slot(1)?.ok_or_else(|| params.invalid(1, "it is missing"))?);
            reply(state(chain, params, 2)?.slot(&Slot { address, key })?)
        }),
    },
    Method {
        name: "eth_accounts",
        summary: "Always empty: a node holds no keys.",
        params: &[],
        result: "array",
        run: Instant(|_, _| reply([(); 0])),
    },
];

fn account(chain: &Chain, params: &Params) -> Result<Account, RpcError> {
    let address = params.address(0)?;
    params.optional::<Tag>(1)?.unwrap_or_default().account(chain, address)
}

/// The state after the block that the parameter at `index` names.
fn state<'a>(chain: &'a Chain, params: &Params, index: usize) -> Result<Box<dyn State + 'a>, RpcError> {
    chain.state_at(params.optional::<Tag>(index)?.unwrap_or_default().height(chain)?)
}

fn names_block(params: &Params) -> bool {
    matches!(params.optional(1), Ok(Some(Tag::Height(_) | Tag::Hash(_))))
}

fn counts_pool(params: &Params) -> bool {
    matches!(params.optional(1), Ok(Some(Tag::Pending)))
}

fn nonce(chain: &Chain, params: &Params) -> Answer {
    if !counts_pool(params) {
        return reply(quantity(account(chain, params)?.nonce));
    }
    reply(quantity(chain.next_nonce(params.address(0)?)))
}
