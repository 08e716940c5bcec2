//! JSON-RPC 2.0's requests and replies. Calls borrow from the body, and an id is echoed exactly as it was written.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::error::{RpcError, code};
use crate::limits::MAX_BATCH;

/// Bytes around a result with a short id. Reserving them saves copying the reply as it grows.
const USUAL_ENVELOPE: usize = 48;

/// Encoded JSON.
pub(crate) type Json = Box<RawValue>;
/// What a method gives.
pub(crate) type Answer = Result<Json, RpcError>;

pub(crate) fn encode(value: impl Serialize) -> Json {
    to_raw_value(&value).expect("results are plain data")
}

pub(crate) fn reply(value: impl Serialize) -> Answer {
    Ok(encode(value))
}

/// An object with the fields of two.
pub(crate) fn merge(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}

/// One element of a request.
pub(crate) struct Call<'a> {
    /// Absent from a notification, which gets no reply.
    pub(crate) id: Option<&'a RawValue>,
    pub(crate) method: Result<Cow<'a, str>, RpcError>,
    pub(crate) params: &'a RawValue,
}

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl<'a> Call<'a> {
    fn read(element: &'a RawValue) -> Self {
        let invalid = |id: Option<&'a RawValue>, why| Self {
            id: id.or(Some(RawValue::NULL)),
            method: Err(RpcError::request(why)),
            params: RawValue::NULL,
        };
        let fields = element.get().starts_with('{').then(|| serde_json::from_str(element.get()).ok()).flatten();
        let Some(Fields { id, jsonrpc, method, params }) = fields else {
            return invalid(None, "a call is an object with jsonrpc, id, method and params, each once");
        };
        if id.is_some_and(|id| id.get().starts_with(['[', '{', 't', 'f'])) {
            return invalid(None, "an id is a string, a number or null");
        }
        if jsonrpc.is_some_and(|version| version.get() != r#""2.0""#) {
            return invalid(id, r#"jsonrpc must be "2.0""#);
        }
        match method.and_then(|method| serde_json::from_str(method.get()).ok()) {
            Some(Text(method)) => Self { id, method: Ok(method), params: params.unwrap_or(RawValue::NULL) },
            None => invalid(id, "a call needs a method, as a string"),
        }
    }
}

pub(crate) struct Request<'a> {
    pub(crate) calls: Vec<Call<'a>>,
    is_batch: bool,
}

impl<'a> Request<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, RpcError> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
        let is_batch = body.starts_with(b"[");
        let elements: Vec<&RawValue> =
            if is_batch { serde_json::from_slice(body) } else { serde_json::from_slice(body).map(|only| vec![only]) }
                .map_err(|error| RpcError::new(code::PARSE, format!("the request is not JSON: {error}")))?;
        match elements.len() {
            0 => Err(RpcError::request("the batch is empty")),
            1..=MAX_BATCH => Ok(Self { calls: elements.into_iter().map(Call::read).collect(), is_batch }),
            calls => {
                Err(RpcError::limit(format!("the batch has {calls} calls, and the limit is {MAX_BATCH}; split it")))
            }
        }
    }

    /// The reply, in the order of the calls since zilliqa-js matches by position. Empty if all were notifications.
    pub(crate) fn reply(&self, answers: &[Answer]) -> Vec<u8> {
        let mut replies = Vec::with_capacity(answers.len());
        let answered = self.calls.iter().zip(answers);
        replies.extend(answered.filter_map(|(call, answer)| Some(Reply::new(call.id?, answer.as_deref()))));
        let results: usize = answers.iter().flatten().map(|result| result.get().len()).sum();
        let mut bytes = Vec::with_capacity(results + USUAL_ENVELOPE * replies.len());
        let written = match &replies[..] {
            [] => Ok(()),
            [only] if !self.is_batch => serde_json::to_writer(&mut bytes, only),
            all => serde_json::to_writer(&mut bytes, all),
        };
        written.expect("replies are plain data");
        bytes
    }
}

#[derive(Serialize)]
struct Reply<'a> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a RpcError>,
}

impl<'a> Reply<'a> {
    fn new(id: &'a RawValue, answer: Result<&'a RawValue, &'a RpcError>) -> Self {
        Self { jsonrpc: "2.0", id, result: answer.ok(), error: answer.err() }
    }
}

pub(crate) fn to_bytes(value: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&value).expect("replies are plain data")
}

/// The reply to a request that is refused whole.
pub(crate) fn error_reply(error: &RpcError) -> Vec<u8> {
    to_bytes(Reply::new(RawValue::NULL, Err(error)))
}
