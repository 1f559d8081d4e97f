"""The model in plain numpy and scipy, written apart from the kernels."""

import numpy as np
from scipy.special import expit, hyp2f1, logit, logsumexp
from scipy.stats import norm


def burden(clock, onset, rate, alpha):
    u = clock / onset
    time = onset * u**31 / 31 * hyp2f1(1, 31 / 30, 61 / 30, -(u**30))
    return rate * time if np.all(alpha == 0) else rate / alpha * np.expm1(alpha * time)


def posterior(values, entry, years, scores):
    """By brute force on a fixed grid: one patient's log-likelihood, P(slow) and mean onset."""
    v = values
    onsets = np.linspace(-5, 5, 13 if v["onset_sd"] < 0.03 else 61)
    axes = onsets, np.linspace(-5.5, 5.5, 61), np.linspace(-5.5, 5.5, 111)
    z0, z1, z2 = np.meshgrid(*axes, indexing="ij", sparse=True)
    onset = v["onset"] * (max(entry["CDRSB"], 0.25) / 2) ** v["CDRSB on onset"]
    onset = onset * (entry["ADAS11"] / 12.67) ** v["ADAS11 on onset"] * np.exp(v["onset_sd"] * z0)
    alpha = v["acceleration"] * (entry["MMSE"] / 26) ** v["MMSE on acceleration"]
    placebo = v["placebo"] * np.exp(v["placebo_sd"] * z2)
    shift = sum(v[f"{name} on class"] * (entry[name] - 1) for name in ("CDRSB", "FAQ", "RHPNM"))
    slow = expit(logit(v["slow_share"]) + shift)
    classes = (
        (1 - slow, v["fast_rate"], alpha * np.exp(v["acceleration_sd"] * z1), z1),
        (slow, v["slow_rate"], 0, 0),
    )
    totals, means = [], []
    for share, rate, acceleration, z in classes:
        prior = -(z0**2 + z**2 + z2**2) / 2
        joint = prior - logsumexp(prior) + np.log(share)
        for time, score in zip(years, scores, strict=True):
            amount = np.minimum(burden(22 + time, onset, rate, acceleration), 30)
            level = expit(amount - 4.48) - placebo / 18 * (1 - np.exp(-time))
            mean = np.log((level + np.hypot(level, 0.002)) / 2 / (1 - level))
            low, high = logit(np.clip([score - 0.25, score + 0.25], 0, 18) / 18)
            below, upto = (norm.cdf((end - mean) / v["residual_sd"]) for end in (low, high))
            joint = joint + np.log(np.maximum(upto - below, 1e-300))
        totals.append(logsumexp(joint))
        means.append((np.exp(joint - totals[-1]) * onset).sum())
    weights = np.exp(totals - logsumexp(totals))
    return logsumexp(totals), weights[1], weights @ means
