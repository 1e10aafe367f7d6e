# MM regression by robustbase, at its defaults.
suppressMessages(library(robustbase))
X <- load_array("X")
y <- load_array("y")
truth <- load_array("truth")
set.seed(1)
measure(function() lmrob(y ~ X), function(fit) sqrt(mean((coef(fit)[-1] - truth)^2)))
