"""A cohort in tables, for a researcher who has not fitted anything yet."""

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.names import listed


def one_line(cohort: Cohort) -> str:
    subjects, visits = cohort.visits["subject"].nunique(), len(cohort.visits)
    parts = {
        "Markers": listed(cohort.marker_names, 50),
        "Covariates": listed((covariate.name for covariate in cohort.covariates), 50),
        "Diagnoses": " < ".join(cohort.diagnoses),
    }
    said = [f"{title}: {names}." for title, names in parts.items() if names]
    return " ".join([f"{subjects:,} subjects, {visits:,} visits.", *said])
