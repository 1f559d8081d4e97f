# One class of the Disease Onset Time model in nlmixr2: Rscript dot_nlmixr2.R DATA.csv RESULT.csv
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
files <- commandArgs(trailingOnly = TRUE)

# nlmixr2 gets the closed form, which it fits faster than the differential equation. Years after
# the onset, the integral of the switch is t - dot * (pi / 30) / sin(pi / 30).
model <- function() {
  ini({
    onset <- log(16.5)
    acceleration <- log(0.04)
    placebo <- log(0.36)
    fast_rate <- log(0.4)
    by_score <- -0.09
    by_adas <- -0.02
    by_mmse <- -1
    eta_onset ~ 0.0004
    eta_acceleration ~ 0.36
    eta_placebo ~ 0.36
    residual_sd <- 0.45
  })
  model({
    dot <- exp(onset + by_score * log_score + by_adas * log_adas + eta_onset)
    alpha <- exp(acceleration + by_mmse * log_mmse + eta_acceleration)
    pl <- exp(placebo + eta_placebo)
    speed <- exp(fast_rate)
    A <- speed / alpha * (exp(alpha * (t - 1.00183 * dot)) - 1)
    spared <- 1 / (1 + exp(A - 4.48))
    relief <- pl / 18 * (1 - exp(22 - t))
    share <- 1 - spared - relief
    logit_score <- log((share + sqrt(share^2 + 4e-6)) / 2 / (spared + relief))
    logit_score ~ add(residual_sd)
  })
}

data <- read.csv(files[1])
# With the default optimiser and scales, the fit stops at its starting values. These scales are
# about ten standard errors of each parameter.
scales <- c(0.15, 1.3, 2, 0.7, 0.06, 0.07, 4, 0.1, 10, 0.8, 1)
control <- foceiControl(print = 0, sigdig = 4, outerOpt = "bobyqa", scaleC = scales)
seconds <- system.time(fit <- nlmixr2(model, data, "focei", control))[["elapsed"]]
theta <- fit$theta
spreads <- unname(sqrt(diag(fit$omega)))
result <- c(
  exp(theta[c("onset", "acceleration", "placebo", "fast_rate")]),
  theta["residual_sd"],
  onset_sd = spreads[1],
  acceleration_sd = spreads[2],
  placebo_sd = spreads[3],
  "CDRSB on onset" = theta[["by_score"]],
  "ADAS11 on onset" = theta[["by_adas"]],
  "MMSE on acceleration" = theta[["by_mmse"]],
  whole_call = seconds,
  optimisation_and_covariance = sum(fit$time[c("optimize", "covariance")])
)
write.csv(data.frame(name = names(result), value = result), files[2], row.names = FALSE)
