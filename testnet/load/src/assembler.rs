//! Turns instructions and labels into the EVM's code.

/// The instructions without an operand, by their opcodes.
#[derive(Clone, Copy)]
pub(crate) enum Op {
    Stop = 0x00,
    Add = 0x01,
    Mul = 0x02,
    Sub = 0x03,
    Div = 0x04,
    Lt = 0x10,
    Eq = 0x14,
    Byte = 0x1a,
    Keccak256 = 0x20,
    Caller = 0x33,
    CallDataLoad = 0x35,
    CodeCopy = 0x39,
    MLoad = 0x51,
    MStore = 0x52,
    SLoad = 0x54,
    SStore = 0x55,
    Dup1 = 0x80,
    Dup2 = 0x81,
    Swap1 = 0x90,
    Log3 = 0xa3,
    Return = 0xf3,
    Revert = 0xfd,
}

const JUMP: u8 = 0x56;
const JUMPI: u8 = 0x57;
const JUMPDEST: u8 = 0x5b;
/// `PUSHn` is this plus `n`.
const PUSH0: u8 = 0x5f;

#[derive(Default)]
pub(crate) struct Assembler {
    code: Vec<u8>,
    labels: Vec<(&'static str, usize)>,
    /// Where two bytes wait for a label's offset.
    uses: Vec<(&'static str, usize)>,
}

impl Assembler {
    pub(crate) fn ops<const N: usize>(&mut self, ops: [Op; N]) -> &mut Self {
        self.code.extend(ops.map(|op| op as u8));
        self
    }

    pub(crate) fn push(&mut self, number: u128) -> &mut Self {
        self.push_bytes(&number.to_be_bytes()[number.leading_zeros() as usize / 8..])
    }

    /// Up to 32, big-endian.
    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.code.push(PUSH0 + bytes.len() as u8);
        self.code.extend(bytes);
        self
    }

    pub(crate) fn push_label(&mut self, label: &'static str) -> &mut Self {
        self.uses.push((label, self.code.len() + 1));
        self.push_bytes(&[0; 2])
    }

    /// A place to jump to.
    pub(crate) fn label(&mut self, label: &'static str) -> &mut Self {
        self.data(label, &[JUMPDEST])
    }

    /// Bytes that are copied as they are.
    pub(crate) fn data(&mut self, label: &'static str, bytes: &[u8]) -> &mut Self {
        self.labels.push((label, self.code.len()));
        self.code.extend(bytes);
        self
    }

    pub(crate) fn jump(&mut self, label: &'static str) -> &mut Self {
        self.push_label(label).code.push(JUMP);
        self
    }

    /// Takes the top of the stack, and jumps unless it is zero.
    pub(crate) fn jump_if(&mut self, label: &'static str) -> &mut Self {
        self.push_label(label).code.push(JUMPI);
        self
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        for (label, at) in self.uses {
            let (_, offset) = self.labels.iter().find(|(name, _)| *name == label).expect("every label is placed");
            self.code[at..at + 2].copy_from_slice(&u16::try_from(*offset).expect("code is short").to_be_bytes());
        }
        self.code
    }
}
