# ranger with scikit-learn's defaults. Arguments: estimator name, trees, and "fit" or "predict".
library(ranger)
extra <- startsWith(arguments[1], "Extra")
classify <- endsWith(arguments[1], "Classifier")
X <- load_array("X")
y <- load_array("y")
X_test <- load_array("X_test")
y_test <- load_array("y_test")

fit <- function() {
  ranger(
    x = X, y = if (classify) factor(y) else y, num.trees = as.integer(arguments[2]),
    mtry = if (classify) floor(sqrt(ncol(X))) else ncol(X), min.node.size = 1,
    splitrule = if (extra) "extratrees" else NULL, replace = !extra, sample.fraction = 1,
    oob.error = FALSE, num.threads = 2, seed = 1, verbose = FALSE
  )
}
predicted <- function(forest) predict(forest, X_test, num.threads = 2, verbose = FALSE)$predictions
score <- function(values) {
  if (classify) return(mean(as.numeric(as.character(values)) == y_test))
  1 - mean((values - y_test)^2) / mean((y_test - mean(y_test))^2)
}

if (arguments[3] == "fit") {
  measure(fit, function(forest) score(predicted(forest)))
} else {
  forest <- fit()
  measure(function() predicted(forest), score)
}
