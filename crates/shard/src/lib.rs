//! The pool, batches, execution, deltas and microblocks.
