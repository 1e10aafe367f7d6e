# Fit lmrob to a stack of data sets: Rscript lmrob_sets.R IN OUT SETS ROWS FEATURES
# IN holds float64 values by set, then column (y last); OUT gets each set's coefficients.
suppressMessages(library(robustbase))
arguments <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(arguments[5:3]) + c(1L, 0L, 0L)
sets <- array(readBin(arguments[1], "double", prod(shape)), shape[c(2, 1, 3)])
set.seed(1)
fit <- function(set) {
  X <- set[, -ncol(set)]
  y <- set[, ncol(set)]
  tryCatch(
    suppressWarnings(coef(lmrob(y ~ X, cov = "none"))),
    error = function(error) rep(NaN, ncol(set))
  )
}
writeBin(as.vector(apply(sets, 3, fit)), arguments[2])
