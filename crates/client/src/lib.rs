//! A JSON-RPC client, wallet files and the light client.
