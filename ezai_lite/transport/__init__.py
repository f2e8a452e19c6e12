"""HTTP for every provider: connections, deadlines, retries, error mapping and stream framing."""
