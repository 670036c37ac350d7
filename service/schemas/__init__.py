"""The part of the wire contract that only the service needs. The rest is `ridgeline.schemas`."""
