"""Plain data that every other part speaks. Nothing here opens a socket or starts a thread."""
