"""HTTP: everything that knows content types, query strings and statuses."""
