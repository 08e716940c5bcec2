//! Accounts as Ethereum shows them. None has code or storage.

use sherd_primitives::{Account, Hash};

use super::format::quantity;
use super::tag::{BLOCK, Tag};
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Param, Params, RpcError, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{BlockingIf, Instant};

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
        summary: "Always 0x: no account has code.",
        params: &[Param::ADDRESS, BLOCK.optional()],
        result: "string",
        run: Instant(|_, params| params.address(0).and_then(|_| reply("0x"))),
    },
    Method {
        name: "eth_getStorageAt",
        summary: "Always zero: no account has storage.",
        params: &[Param::ADDRESS, Param::new("slot", "string", "Ignored.").optional(), BLOCK.optional()],
        result: "string",
        run: Instant(|_, params| params.address(0).and_then(|_| reply(Hash::ZERO))),
    },
    Method {
        name: "eth_call",
        summary: "Always 0x, which is what calling an account without code gives.",
        params: &[Param::new("call", "object", "Ignored.").optional(), BLOCK.optional()],
        result: "string",
        run: Instant(|_, _| reply("0x")),
    },
    Method {
        name: "eth_getLogs",
        summary: "Always empty: transfers leave no logs.",
        params: &[Param::new("filter", "object", "Ignored.").optional()],
        result: "array",
        run: Instant(|_, _| reply([(); 0])),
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
