# Runs a peer's script: Rscript prelude.R FOLDER SCRIPT ARGUMENTS...
given <- commandArgs(trailingOnly = TRUE)
folder <- given[1]
arguments <- given[-(1:2)]

load_array <- function(name) {
  shape <- scan(file.path(folder, paste0(name, ".shape")), quiet = TRUE)
  values <- readBin(file.path(folder, paste0(name, ".f64")), "double", prod(shape))
  if (length(shape) == 2) {
    dim(values) <- shape
    colnames(values) <- paste0("x", seq_len(shape[2]))
  }
  values
}

# The same rule as for Python contenders: the best of the runs that begin within a second.
measure <- function(run, score) {
  seconds <- c()
  while (sum(seconds) < 1 && length(seconds) < 200) {
    start <- Sys.time()
    result <- run()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  status <- readLines("/proc/self/status")
  peak <- 1024 * as.numeric(gsub("[^0-9]", "", grep("VmHWM", status, value = TRUE)))
  cat(sprintf('\n{"seconds": %g, "score": %.10g, "peak": %.0f}\n', min(seconds), score(result), peak))
}

source(given[2])
