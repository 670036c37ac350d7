"""Running per-batch work on other machines."""
