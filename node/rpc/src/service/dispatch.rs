//! From a request's bytes to its reply's. A batch's transfers go to the node together, before its other calls run.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;
use sherd_node::Priority;
use sherd_primitives::Form;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::coop::consume_budget;
use tokio::time::Instant;

use super::api::Api;
use super::connection::Connection;
use super::receipt_wait::await_final;
use super::submit::{self, Submission};
use crate::jsonrpc::{Answer, Call, Params, Request, RpcError, code, error_reply};
use crate::limits::{MAX_REPLY_BYTES, MAX_UNREAD_BYTES, RECEIPT_WAIT, SMALL_REQUEST_BYTES};
use crate::methods::definition::{Change, Method, Query, Run};
use crate::methods::ethereum::Subscriptions;
use crate::methods::submit_error::SubmitError;

/// Any reply to a batch of transfers is smaller than this, so none is lost to the limit on unread replies.
const LARGE_REPLY: usize = 1 << 20;

/// What is left to do for one call once the batch's transfers are submitted.
enum Plan<'a> {
    Submitted,
    Busy(Form),
    Instant(Query, Params<'a>),
    Subscription(Change, Params<'a>),
    Blocking(Query, &'static Method, &'a RawValue),
}

/// Only a WebSocket has `subscriptions`.
pub(crate) async fn answer(
    api: &Arc<Api>,
    connection: &Connection,
    body: &[u8],
    subscriptions: Option<&mut Subscriptions>,
) -> Bytes {
    connection.usage.lock().begin(Instant::now().into());
    let is_long = body.len() > SMALL_REQUEST_BYTES;
    if is_long {
        connection.set_background(true).await;
    }
    let reply = match Request::parse(body) {
        Ok(request) => {
            let priority = api.priorities.assign(request.calls.len(), &mut connection.usage.lock());
            connection.set_background(is_long || priority == Priority::Bulk).await;
            let is_busy = connection.usage.lock().is_busy();
            run(api, priority, is_busy, request, subscriptions).await
        }
        Err(error) => error_reply(&error).into(),
    };
    // A wallet that sent one large request is not to wait in the background with its next.
    if !connection.usage.lock().is_busy() {
        connection.set_background(false).await;
    }
    connection.usage.lock().end(Instant::now().into());
    reply
}

async fn run(
    api: &Arc<Api>,
    priority: Priority,
    is_busy: bool,
    request: Request<'_>,
    mut subscriptions: Option<&mut Subscriptions>,
) -> Bytes {
    let find = |call: &Call| call.method.as_ref().map_err(RpcError::clone).and_then(|name| api.methods.find(name));
    let methods: Vec<_> = request.calls.iter().map(find).collect();
    let transfers = methods.iter().flatten().filter(|method| matches!(method.run, Run::Submit(_))).count();
    let permit = api.submit_queue.try_acquire(transfers, is_busy);
    let (mut plans, mut submissions) = (Vec::with_capacity(methods.len()), Vec::new());
    for (call, method) in request.calls.iter().zip(methods) {
        plans.push(method.and_then(|method| match method.run {
            Run::Submit(form) if permit.is_none() => Ok(Plan::Busy(form)),
            _ => plan(method, call.params, &mut submissions),
        }));
    }
    let mut submitted = match permit {
        Some(permit) => submit::submit(api, priority, permit, submissions).await.into_iter(),
        None => Default::default(),
    };

    let (mut answers, mut size) = (Vec::<Answer>::with_capacity(plans.len()), 0);
    let deadline = Instant::now() + RECEIPT_WAIT;
    for plan in plans {
        // Large batches take turns.
        consume_budget().await;
        let answer = match plan {
            Err(error) => Err(error),
            Ok(Plan::Submitted) => submitted.next().expect("each submission is answered"),
            Ok(Plan::Busy(form)) => submit::answer(form, Err(SubmitError::Busy)),
            Ok(_) if size > MAX_REPLY_BYTES => Err(RpcError::limit(format!(
                "the reply has reached its limit of {MAX_REPLY_BYTES} bytes; make this call in another request"
            ))),
            Ok(Plan::Instant(query, params)) => query(&api.chain(), &params),
            Ok(Plan::Subscription(change, params)) => match &mut subscriptions {
                Some(subscriptions) => subscriptions.apply(&api.chain(), change, &params),
                None => Err(RpcError::new(code::NO_METHOD, "subscriptions need a WebSocket: use ws:// on this port")),
            },
            Ok(Plan::Blocking(query, method, params)) => {
                run_blocking(api, priority, query, method, params, deadline).await
            }
        };
        size += answer.as_ref().map_or_else(RpcError::bytes, |result| result.get().len());
        answers.push(answer);
    }
    track_unread(api, request.reply(&answers)).unwrap_or_else(|error| error_reply(&error).into())
}

async fn run_blocking(
    api: &Arc<Api>,
    priority: Priority,
    query: Query,
    method: &'static Method,
    raw: &RawValue,
    deadline: Instant,
) -> Answer {
    let run = || {
        let params = raw.to_owned();
        api.query(priority, move |chain| query(chain, &Params::parse(method.params, &params)?))
    };
    let answer = run().await?;
    if matches!(method.run, Run::Receipt(_)) && answer.get() == "null" {
        let id = Params::parse(method.params, raw)?.required(0)?;
        if await_final(api, id, deadline).await {
            return run().await;
        }
    }
    Ok(answer)
}

fn plan<'a>(
    method: &'static Method,
    raw: &'a RawValue,
    submissions: &mut Vec<Submission>,
) -> Result<Plan<'a>, RpcError> {
    let params = Params::parse(method.params, raw)?;
    Ok(match method.run {
        Run::Blocking(query) | Run::Receipt(query) => Plan::Blocking(query, method, raw),
        Run::BlockingIf(blocks, query) if blocks(&params) => Plan::Blocking(query, method, raw),
        Run::Instant(query) | Run::BlockingIf(_, query) => Plan::Instant(query, params),
        Run::Subscription(change) => Plan::Subscription(change, params),
        Run::Submit(form) => {
            submissions.push(Submission::read(form, &params)?);
            Plan::Submitted
        }
    })
}

/// Counts a large reply until it is sent, so that clients who never read cannot fill the node's memory.
pub(crate) fn track_unread(api: &Api, reply: Vec<u8>) -> Result<Bytes, RpcError> {
    struct Tracked {
        reply: Vec<u8>,
        _permit: OwnedSemaphorePermit,
    }
    impl AsRef<[u8]> for Tracked {
        fn as_ref(&self) -> &[u8] {
            &self.reply
        }
    }
    if reply.len() < LARGE_REPLY {
        return Ok(reply.into());
    }
    // The largest blocks are over the whole limit, and go out alone.
    match api.unread.clone().try_acquire_many_owned(reply.len().min(MAX_UNREAD_BYTES) as u32) {
        Ok(permit) => Ok(Bytes::from_owner(Tracked { reply, _permit: permit })),
        Err(_) => Err(RpcError::limit("the node is busy sending other large replies; try again shortly")),
    }
}
