"""The options and replies of the service, which its routes, client and command all use."""
