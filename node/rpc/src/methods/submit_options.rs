//! What a sender may ask of the entry node, beside a transfer of either form.

use serde::Deserialize;

use crate::jsonrpc::Param;

pub(crate) const OPTIONS: Param =
    Param::new("options", "object", "`allowHighFee` and `requireFreeNonce`, both false by default.").optional();

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object of options")]
pub(crate) struct SubmitOptions {
    /// A price far above the minimum is meant.
    pub(crate) allow_high_fee: bool,
    /// The transfer must be a new payment, and neither a repeat nor a replacement.
    pub(crate) require_free_nonce: bool,
}
