"""The use cases. They know nothing of how a request arrived."""
