# Rscript lifetimes.R grf|lmtp FILE...: prints an estimate and seconds for each table.
arguments <- commandArgs(TRUE)
peer <- arguments[1]
suppressMessages(library(peer, character.only = TRUE))

by_forest <- function(data) {
  covariates <- as.matrix(data[setdiff(names(data), c("X", "Y", "event"))])
  forest <- causal_survival_forest(covariates, data$Y, data$X, data$event,
    target = "survival.probability", horizon = 1.5, num.threads = 1)
  -average_treatment_effect(forest)[[1]]
}

by_sdr <- function(data) {
  named <- function(prefix) grep(paste0("^", prefix), names(data), value = TRUE)
  risk <- function(shift) {
    fit <- lmtp_sdr(data, named("treated"), named("died"), "age", as.list(named("marker")),
      named("seen"), shift = shift, mtp = FALSE, outcome_type = "survival", folds = 5)
    1 - fit$estimate@x
  }
  risk(static_binary_on) - risk(static_binary_off)
}

for (file in arguments[-1]) {
  set.seed(0)
  data <- read.csv(file)
  seconds <- system.time(value <- suppressWarnings(if (peer == "grf") by_forest(data) else by_sdr(data)))
  cat(value, seconds[["user.self"]], "\n")
}
