"""Statistics on named columns, with no input or output."""
