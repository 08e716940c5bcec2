//! A contract's code. It is analysed when it first runs, so a node that only stores it spends nothing on that.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use revm::bytecode::Bytecode;
use revm::primitives::{B256, hex, keccak256};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Runtime code. Clones share it and its analysis.
#[derive(Clone, Default)]
pub struct Code(Arc<(Bytes, OnceLock<(B256, Bytecode)>)>);

/// The code at an address. It never changes or leaves.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contract {
    /// The code.
    pub code: Code,
    /// The height of the block that created it (X2).
    pub since: u64,
}

impl Code {
    /// The longest, as in EIP-170.
    pub const MAX_BYTES: usize = revm::primitives::eip170::MAX_CODE_SIZE;

    /// Takes any bytes as code.
    pub fn new(bytes: Bytes) -> Self {
        Self(Arc::new((bytes, OnceLock::new())))
    }

    /// Those bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.0.0
    }

    pub(crate) fn analysed(&self) -> &(B256, Bytecode) {
        self.0.1.get_or_init(|| (keccak256(self.bytes()), Bytecode::new_legacy(self.bytes().clone().into())))
    }
}

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Eq for Code {}

impl fmt::Debug for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Code of {} bytes", self.bytes().len())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&hex::encode_prefixed(self.bytes()))
        } else {
            self.bytes().serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = if deserializer.is_human_readable() {
            let text = String::deserialize(deserializer)?.trim().to_ascii_lowercase();
            hex::decode(text).map_err(|error| de::Error::custom(format_args!("the code is not hex: {error}")))?.into()
        } else {
            Bytes::deserialize(deserializer)?
        };
        if bytes.len() > Self::MAX_BYTES {
            return Err(de::Error::custom(format_args!("code has at most {} bytes", Self::MAX_BYTES)));
        }
        Ok(Self::new(bytes))
    }
}
