//! The sherd command.
fn main() {}
