# One class of the Disease Onset Time model in nlmixr2: Rscript dot_nlmixr2.R DATA.csv RESULT.csv
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
files <- commandArgs(trailingOnly = TRUE)

model <- function() {
  ini({
    onset <- log(16)
    acceleration <- log(0.05)
    placebo <- log(0.36)
    fast_rate <- log(0.4)
    by_score <- -0.09
    by_adas <- -0.01
    by_mmse <- -0.5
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
result <- c(
  exp(theta[c("onset", "acceleration", "placebo", "fast_rate")]),
  theta["residual_sd"],
  setNames(sqrt(diag(fit$omega)), c("onset_sd", "acceleration_sd", "placebo_sd")),
  setNames(
    theta[c("by_score", "by_adas", "by_mmse")],
    c("CDRSB on onset", "ADAS11 on onset", "MMSE on acceleration")
  ),
  whole_call = seconds,
  optimisation_and_covariance = sum(fit$time[c("optimize", "covariance")])
)
write.csv(data.frame(name = names(result), value = result), files[2], row.names = FALSE)
