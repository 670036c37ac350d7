"""Any family by proximal Newton steps, each of which is a penalized quadratic."""
