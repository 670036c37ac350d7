"""The limits that options must keep to. docs/operating.md lists them."""

MAX_COLUMNS = 100_000
MAX_NAME_LENGTH = 1_000
MAX_ALPHAS = 1_000
MAX_FOLDS = 1_000
MAX_CURVES = 100
MAX_DEGREE = 30
MAX_BASIS = 1_000
MAX_RESAMPLES = 5_000
