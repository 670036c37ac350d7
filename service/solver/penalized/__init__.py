"""Ridge, lasso and elastic net on a quadratic. path_solver.py picks among the algorithms."""
