# glmnet on a saved problem: Rscript glmnet.R FOLDER CORES. Timed as timing.py times the others.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name, what, size) {
  path <- file.path(arguments[1], name)
  readBin(path, what, file.size(path) / size)
}
y <- read("y", "double", 8)
x <- matrix(read("X", "double", 8), length(y))
folds <- read("folds", "integer", 4) + 1
curves <- as.matrix(read.table(file.path(arguments[1], "curves")))
family <- readLines(file.path(arguments[1], "family"))
parallel <- as.integer(arguments[2]) > 1
if (parallel) doParallel::registerDoParallel(cores = as.integer(arguments[2]))

times <- c()
while (sum(times) < (if (length(times) < 3) 3 else 1)) {
  started <- Sys.time()
  for (row in seq_len(nrow(curves))) {
    fit <- cv.glmnet(x, y, family = family, alpha = curves[row, 1], lambda = curves[row, -1], foldid = folds, parallel = parallel)
  }
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
found <- sprintf("%.17g", as.numeric(coef(fit, s = "lambda.min")))
cat(sprintf(
  '{"seconds": %.6f, "alpha": %.17g, "intercept": %s, "slopes": [%s]}\n',
  min(times), fit$lambda.min, found[1], paste(found[-1], collapse = ",")
))
