"""OAuth 2.1 as MCP uses it. Nothing here is imported until a server asks for a login."""
