"""Storage: the Store Protocol, its back ends, sessions and user memory."""
