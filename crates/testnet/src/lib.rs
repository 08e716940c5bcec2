//! The local network launcher, deployment manifests and the load generator.
