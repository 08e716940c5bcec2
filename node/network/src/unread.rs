//! What yamux holds of a connection's incoming data.
//!
//! Yamux lets a peer fill the window of every stream that it cares to open, and reports none of it. So this follows
//! the frames on their way in, and charges for each until its stream has been read.

use std::collections::VecDeque;
use std::io;

use sherd_primitives::FastMap;

use crate::budget::Charge;

/// The most that our yamux puts in one frame, and so the most that it takes.
pub(crate) const FRAME_BYTES: usize = 16 << 10;
/// What a frame and a stream cost beyond their data, so that tiny ones count too.
const FRAME_OVERHEAD: usize = 64;
const STREAM_OVERHEAD: usize = 4 << 10;

const HEADER_BYTES: usize = 12;
const DATA: u8 = 0;
const WINDOW_UPDATE: u8 = 1;
const SYN: u8 = 1;

pub(crate) struct Unread {
    header: Vec<u8>,
    body_left: usize,
    /// What is left of each frame, by stream.
    streams: FastMap<u32, VecDeque<usize>>,
    open: Charge,
    /// Yamux keeps filling a dropped stream until it has told the peer, which a peer that does not read can prevent.
    dropped: Charge,
}

impl Unread {
    pub(crate) fn new(open: Charge, dropped: Charge) -> Self {
        Self { header: Vec::new(), body_left: 0, streams: FastMap::default(), open, dropped }
    }

    /// Follows bytes from the socket.
    pub(crate) fn on_received(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let body = self.body_left.min(bytes.len());
            self.body_left -= body;
            let header = (HEADER_BYTES - self.header.len()).min(bytes.len() - body);
            self.header.extend_from_slice(&bytes[body..body + header]);
            bytes = &bytes[body + header..];
            if let [_version, kind, _, flags, a, b, c, d, e, f, g, h] = self.header[..] {
                self.header.clear();
                self.on_header(kind, flags, u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes([e, f, g, h]))?;
            }
        }
        Ok(())
    }

    fn on_header(&mut self, kind: u8, flags: u8, stream: u32, length: u32) -> io::Result<()> {
        if matches!(kind, DATA | WINDOW_UPDATE) && flags & SYN != 0 {
            self.on_opened(stream);
        }
        if kind == DATA && length > 0 {
            self.body_left = length as usize;
            if self.body_left > FRAME_BYTES {
                return Err(io::Error::other("the peer sent an oversized yamux frame"));
            }
            match self.streams.get_mut(&stream) {
                Some(frames) => {
                    frames.push_back(self.body_left);
                    self.open.add(self.body_left + FRAME_OVERHEAD);
                }
                None => self.dropped.add(self.body_left + FRAME_OVERHEAD),
            }
        }
        Ok(())
    }

    pub(crate) fn on_opened(&mut self, stream: u32) {
        self.streams.entry(stream).or_insert_with(|| {
            self.open.add(STREAM_OVERHEAD);
            VecDeque::new()
        });
    }

    pub(crate) fn on_read(&mut self, stream: u32, mut count: usize) {
        let Some(frames) = self.streams.get_mut(&stream) else { return };
        let mut freed = 0;
        while let Some(frame) = frames.pop_front_if(|frame| *frame <= count) {
            count -= frame;
            freed += frame + FRAME_OVERHEAD;
        }
        if let Some(frame) = frames.front_mut() {
            *frame -= count;
            freed += count;
        }
        self.open.set(self.open.bytes() - freed);
    }

    pub(crate) fn on_dropped(&mut self, stream: u32) {
        if let Some(frames) = self.streams.remove(&stream) {
            let held = STREAM_OVERHEAD + frames.iter().map(|frame| frame + FRAME_OVERHEAD).sum::<usize>();
            self.open.set(self.open.bytes() - held);
            self.dropped.add(held);
        }
    }

    /// Yamux has nothing left to send, so it has let go of the dropped streams.
    pub(crate) fn on_all_sent(&mut self) {
        self.dropped.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;

    fn frame(flags: u8, stream: u32, size: usize) -> Vec<u8> {
        [&[0, DATA, 0, flags][..], &stream.to_be_bytes(), &(size as u32).to_be_bytes(), &vec![0; size]].concat()
    }

    #[test]
    fn data_is_charged_until_it_is_read_or_let_go_however_it_is_split() {
        for piece in [1, 7, 12, 5_000] {
            let account = Budget::default().account(libp2p::PeerId::random());
            let mut unread = Unread::new(account.charge(0), account.charge(0));
            let bytes = [frame(SYN, 1, 100), frame(0, 1, 0), frame(0, 1, 1_000)].concat();
            bytes.chunks(piece).for_each(|bytes| unread.on_received(bytes).unwrap());
            assert_eq!(account.held(), STREAM_OVERHEAD + 2 * FRAME_OVERHEAD + 1_100);
            unread.on_read(1, 600);
            unread.on_dropped(1);
            unread.on_received(&frame(0, 1, 10)).unwrap();
            assert_eq!(account.held(), STREAM_OVERHEAD + 2 * FRAME_OVERHEAD + 510);
            unread.on_all_sent();
            assert_eq!(account.held(), 0);
            assert!(unread.on_received(&frame(0, 1, FRAME_BYTES + 1)).is_err());
        }
    }
}
