//! geth's `debug_trace` methods, with its `callTracer`. A final call is traced by running its block up to it.

use alloy_rpc_types_eth::BlockOverrides;
use alloy_rpc_types_eth::state::StateOverride;
use alloy_rpc_types_trace::geth::{CallConfig, CallFrame};
use serde::{Deserialize, Serialize};
use sherd_contracts::{Replay, frame_without_code};
use sherd_primitives::{Call, Form, Hash, Transfer};

use super::calls::{CALL, Trial};
use super::tag::{BLOCK, Tag};
use super::transfers::pages;
use crate::chain::Chain;
use crate::jsonrpc::{Answer, List, Param, Params, RpcError, code, reply};
use crate::limits::MAX_TRACE_BYTES;
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

const TRACER: Param =
    Param::new("tracer", "object", "`tracer` must be callTracer. `tracerConfig` takes onlyTopCall and withLog.");

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "debug_traceTransaction",
        summary: "The tree of calls that a final transfer made.",
        params: &[Param::ID, TRACER],
        result: "object",
        run: Blocking(transaction),
    },
    Method {
        name: "debug_traceBlockByNumber",
        summary: "The trace of each of a block's transfers.",
        params: &[BLOCK, TRACER],
        result: "array",
        run: Blocking(block),
    },
    Method {
        name: "debug_traceBlockByHash",
        summary: "The trace of each of a block's transfers.",
        params: &[BLOCK, TRACER],
        result: "array",
        run: Blocking(block),
    },
    Method {
        name: "debug_traceCall",
        summary: "The trace of an eth_call. Its options may also have stateOverrides and blockOverrides.",
        params: &[CALL, BLOCK, TRACER],
        result: "object",
        run: Blocking(call),
    },
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object that names the tracer")]
struct Options {
    tracer: Option<String>,
    tracer_config: Option<CallConfig>,
    state_overrides: Option<StateOverride>,
    block_overrides: Option<BlockOverrides>,
}

impl Options {
    fn read(params: &Params, index: usize) -> Result<(CallConfig, Self), RpcError> {
        const FIX: &str = r#"only the call tracer is supported: give {"tracer": "callTracer"}"#;
        match params.optional::<Self>(index)? {
            Some(options) if options.tracer.as_deref() == Some("callTracer") => {
                Ok((options.tracer_config.unwrap_or_default(), options))
            }
            Some(_) => Err(params.invalid(index, FIX)),
            None => Err(params.invalid(index, format_args!("it is missing, and {FIX}"))),
        }
    }
}

fn plain_frame(transfer: &Transfer) -> CallFrame {
    let gas = transfer.details().gas_in(Form::Ethereum);
    let call = Call {
        sender: transfer.sender(),
        nonce: transfer.nonce(),
        to: Some(transfer.recipient()),
        value: transfer.amount(),
        gas_limit: gas.limit,
        gas_price: gas.price,
        data: Default::default(),
        access_list: Vec::new(),
    };
    frame_without_code(&call, gas.used)
}

fn transaction(chain: &Chain, params: &Params) -> Answer {
    let (id, (config, _)) = (params.required(0)?, Options::read(params, 1)?);
    let unknown = || RpcError::new(code::REFUSED, "transaction not found");
    let (transfer, header, position) = chain.find_final(id)?.ok_or_else(unknown)?;
    if chain.final_transfer(transfer.clone(), &header, position)?.receipt.is_none() {
        return reply(plain_frame(&transfer));
    }
    chain.require_worker()?;
    let block = chain.stored_block(header.height)?.block;
    let state = chain.before_calls(&block)?;
    let mut replay = Replay::new(&state, &chain.environment(&block)?, config, MAX_TRACE_BYTES);
    for (at, call) in state.calls() {
        if at == position {
            return reply(replay.trace(call)?);
        }
        replay.skip(call)?;
    }
    Err(unknown())
}

fn block(chain: &Chain, params: &Params) -> Answer {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Traced {
        tx_hash: Hash,
        result: CallFrame,
    }
    let (tag, (config, _)) = (params.required::<Tag>(0)?, Options::read(params, 1)?);
    chain.require_worker()?;
    let block = chain.stored_block(tag.height(chain)?)?.block;
    let (state, environment) =
        (block.header.calls.map(|_| chain.before_calls(&block)).transpose()?, chain.environment(&block)?);
    let mut replay = state.as_ref().map(|state| Replay::new(state, &environment, config, MAX_TRACE_BYTES));
    let (mut calls, mut traces) = (state.iter().flat_map(|state| state.calls()).peekable(), List::default());
    for page in pages(&block.header) {
        for (transfer, position) in chain.transfers(&block, page.clone())?.iter().zip(page) {
            let result = match calls.next_if(|(at, _)| *at == position).zip(replay.as_mut()) {
                Some(((_, call), replay)) => replay.trace(call)?,
                None => plain_frame(transfer),
            };
            traces.push(Traced { tx_hash: transfer.id(), result });
        }
    }
    Ok(traces.finish())
}

fn call(chain: &Chain, params: &Params) -> Answer {
    chain.require_worker()?;
    let (config, options) = Options::read(params, 2)?;
    let trial = Trial::new(chain, params, options.state_overrides, options.block_overrides)?;
    reply(trial.run(chain, |simulation, call| simulation.trace(call, config, MAX_TRACE_BYTES))?)
}
