"""A run's journal: the stored format and every rule about it. Nothing here touches a socket or a disk."""
