//! JSON-RPC, metrics and the web page.
