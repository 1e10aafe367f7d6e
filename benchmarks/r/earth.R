# Arguments: what to time ("fit", "classify" or "predict"), then R code for earth's settings.
suppressMessages(library(earth))
X <- load_array("X")
y <- load_array("y")
X_test <- load_array("X_test")
y_test <- as.matrix(load_array("y_test"))
settings <- eval(parse(text = sprintf("list(%s)", arguments[2])))

r2 <- function(predicted) {
  mean(1 - colSums((y_test - predicted)^2) / colSums(scale(y_test, scale = FALSE)^2))
}
# The call names X and y; with their values in it, earth would spend its time printing them.
fit <- function() do.call(earth, c(list(quote(X), quote(y)), settings))

if (arguments[1] == "fit") {
  measure(fit, function(model) r2(predict(model, X_test)))
} else if (arguments[1] == "classify") {
  y <- factor(y)
  settings$glm <- list(family = binomial)
  accuracy <- function(model) mean(predict(model, X_test, type = "class") == y_test)
  measure(function() suppressWarnings(fit()), accuracy)
} else {
  model <- fit()
  measure(function() predict(model, X_test), r2)
}
