# An exact line by robslopes; the argument is TheilSen or RepeatedMedian.
library(robslopes)
x <- load_array("x")
y <- load_array("y")
fit <- get(arguments[1])
measure(function() fit(x, y, verbose = FALSE), function(line) line$slope)
