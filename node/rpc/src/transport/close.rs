//! Why the node closes a WebSocket. None is a normal close, which is the only one that soketto can send.

use sherd_consensus::Height;

use crate::limits::{MAX_LAG, MAX_REQUEST_BYTES};

/// The first byte of a whole close frame (RFC 6455, section 5.2).
const CLOSE_FRAME: u8 = 0x88;

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[repr(u16)]
pub(crate) enum Close {
    #[error("the node is stopping")]
    Stopping = 1001,
    #[error("not a valid WebSocket frame")]
    Malformed = 1002,
    #[error("over {MAX_LAG} blocks behind; subscribe again, and fetch the blocks that were missed")]
    Lagging = 1008,
    #[error("the message is over the limit of {MAX_REQUEST_BYTES} bytes; split it")]
    TooLarge = 1009,
    #[error("the node cannot read the next block; subscribe again, and fetch the blocks that were missed")]
    MissingBlock = 1011,
    #[error("the node holds too many unread replies; try again shortly")]
    Overloaded = 1013,
}

impl Close {
    pub(crate) fn if_lagging(notified: Height, tip: Height) -> Result<(), Self> {
        if tip.saturating_sub(notified) > MAX_LAG { Err(Self::Lagging) } else { Ok(()) }
    }

    /// Every reason fits the 125 bytes of a control frame.
    pub(crate) fn frame(self) -> Vec<u8> {
        let payload = [&(self as u16).to_be_bytes(), self.to_string().as_bytes()].concat();
        [vec![CLOSE_FRAME, payload.len() as u8], payload].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscriber_that_lags_gets_code_1008() {
        assert!(Close::if_lagging(5, 5 + MAX_LAG).is_ok());
        let frame = Close::if_lagging(5, 6 + MAX_LAG).unwrap_err().frame();
        assert_eq!(frame[2..4], 1008u16.to_be_bytes());
        assert!(frame[4..].starts_with(b"over 1024 blocks behind"));
    }

    #[test]
    fn every_reason_fits_a_control_frame() {
        use Close::*;
        assert!(
            [Stopping, Malformed, Lagging, TooLarge, MissingBlock, Overloaded].iter().all(|it| it.frame().len() <= 127)
        );
    }
}
