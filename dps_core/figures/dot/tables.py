"""The tables of an onset model that need no cohort."""

import pandas as pd

from dps_core.dot.estimates import ESTIMATED, FIXED, estimates
from dps_core.dot.model import DotModel
from dps_core.dot.parameters import NAMES, TARGETS
from dps_core.figures.numbers import interval, number, p_value, percent
from dps_core.figures.sections import Table


def estimates_table(model: DotModel) -> Table:
    table = estimates(model)
    rows = []
    for name, row in table.iterrows():
        is_effect = name == row["symbol"]
        cells = {
            "Parameter": f"{name}: {row['meaning']}" if is_effect else row["meaning"],
            "Symbol": "" if is_effect else row["symbol"],
            "Estimate": number(row["estimate"]) if pd.notna(row["estimate"]) else row["status"],
            "Standard error": FIXED if row["status"] == FIXED else number(row["se"]),
            "90% interval": interval(row["low"], row["high"]),
        }
        if model.bootstrap:
            cells["Bootstrap 90% interval"] = interval(row["bootstrap_low"], row["bootstrap_high"])
        rows.append(cells)
    caption = (
        "The onset, the acceleration and the probability are those of a patient at the reference "
        "values that the covariates' rows name. Covariates act on the logarithm of DOT and of α, "
        "and on the logit of the probability. A lower DOT is an earlier onset."
    )
    if model.bootstrap:
        done = model.bootstrap.replicates - model.bootstrap.failed
        caption += f" {done} of {model.bootstrap.replicates} bootstrap replicates converged."
    return Table("Estimates", pd.DataFrame(rows), caption)


def statistics_table(model: DotModel, shrinkage: pd.DataFrame | None) -> Table:
    rows = {
        "Scores in the likelihood": f"{model.observations:,}",
        "Estimated parameters": str(len(model.uncertainty.free)),
        "Objective function (OFV)": number(model.ofv, 1),
        "AIC": number(model.aic, 1),
        "BIC": number(model.bic, 1),
        "Condition number": number(model.uncertainty.condition_number, 0),
    }
    if shrinkage is not None:
        table = estimates(model)
        symbols = table["symbol"][table.index.isin(NAMES) & (table["status"] == ESTIMATED)]
        rows |= {
            f"Shrinkage of {symbols[name]}": percent(share)
            for name, share in shrinkage.itertuples(index=False)
            if name in symbols
        }
    caption = (
        "OFV is −2 times the marginal log-likelihood of the rounded scores, so it is not on "
        "NONMEM's scale. BIC counts patients. A condition number over 1,000 warns of parameters "
        "that trade off. Where shrinkage is over about 30%, a patient's own value comes mostly "
        "from the population and the covariates."
    )
    return Table("Fit statistics", pd.DataFrame(rows.items(), columns=["Item", "Value"]), caption)


def search_table(model: DotModel) -> Table:
    outcomes = {"add": ("", "added"), "remove": ("stays", "removed")}
    rows = [
        {
            "Step": step.step,
            "Tried": f"{step.action} {step.covariate} on {TARGETS[step.target]}",
            "OFV": number(step.ofv, 1),
            "Change": number(step.change, 1),
            "df": step.degrees_of_freedom,
            "p": p_value(step.p_value),
            "Outcome": outcomes[step.action][step.accepted],
        }
        for step in model.search
    ]
    caption = (
        "Each step adds the most significant covariate, if p < 0.001; then those that have lost "
        "that significance are removed. Every candidate is screened by its score test at every "
        "step, and the table lists the best, which were refitted."
    )
    return Table("Covariate search", pd.DataFrame(rows), caption)
