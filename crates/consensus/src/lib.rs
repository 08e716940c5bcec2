//! PBFT over an opaque value.
