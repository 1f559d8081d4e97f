# One class of the Disease Onset Time model in nlmixr2: Rscript dot_nlmixr2.R DATA.csv RESULT.csv
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
files <- commandArgs(trailingOnly = TRUE)

# The onset's parameters are in units of 5%: on their own scale, the optimiser stalls at the start.
model <- function() {
  ini({
    onset <- 0.1
    acceleration <- log(0.05)
    placebo <- log(0.36)
    fast_rate <- log(0.4)
    by_score <- -1.8
    by_adas <- -0.2
    by_mmse <- -0.5
    eta_onset ~ 0.16
    eta_acceleration ~ 0.36
    eta_placebo ~ 0.36
    residual_sd <- 0.45
  })
  model({
    dot <- 16 * exp(0.05 * (onset + by_score * log_score + by_adas * log_adas + eta_onset))
    alpha <- exp(acceleration + by_mmse * log_mmse + eta_acceleration)
    pl <- exp(placebo + eta_placebo)
    speed <- exp(fast_rate)
    w <- (t / dot)^30
    d/dt(A) <- (speed + alpha * A) * w / (1 + w)
    spared <- 1 / (1 + exp(A - 4.48))
    relief <- pl / 18 * (1 - exp(22 - t))
    share <- 1 - spared - relief
    logit_score <- log((share + sqrt(share^2 + 4e-6)) / 2 / (spared + relief))
    logit_score ~ add(residual_sd)
  })
}

data <- read.csv(files[1])
seconds <- system.time(fit <- nlmixr2(model, data, "focei", foceiControl(print = 0)))[["elapsed"]]
print(fit$time)
theta <- fit$theta
spreads <- unname(sqrt(diag(fit$omega)))
result <- c(
  onset = 16 * exp(0.05 * theta[["onset"]]),
  exp(theta[c("acceleration", "placebo", "fast_rate")]),
  theta["residual_sd"],
  onset_sd = 0.05 * spreads[1],
  acceleration_sd = spreads[2],
  placebo_sd = spreads[3],
  "CDRSB on onset" = 0.05 * theta[["by_score"]],
  "ADAS11 on onset" = 0.05 * theta[["by_adas"]],
  "MMSE on acceleration" = theta[["by_mmse"]],
  whole_call = seconds,
  optimisation_and_covariance = sum(fit$time[c("optimize", "covariance")])
)
write.csv(data.frame(name = names(result), value = result), files[2], row.names = FALSE)
