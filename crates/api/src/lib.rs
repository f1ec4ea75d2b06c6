//! The JSON API, the MCP server, keys and accounts.
