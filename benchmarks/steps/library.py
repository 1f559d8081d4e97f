"""Each public function, with the kernels loaded."""

from pathlib import Path

import dps_core
from benchmarks.steps.cases import Case
from benchmarks.steps.sheet import Sheet
from dps_core.workspace.kernels import WarmUp


def run(case: Case, sheet: Sheet, _screenshots: Path | None) -> None:
    WarmUp().finish()
    fit, file = getattr(dps_core, f"fit_{case.kind}"), case.folder / "model.json"
    with sheet.timing("read_cohort"):
        cohort = dps_core.read_cohort(case.file("cohort"))
    with sheet.timing(f"fit_{case.kind}"):
        model = fit(cohort)
    with sheet.timing("save and load_model"):
        model.save(file)
        model = dps_core.load_model(file)
    if not model.why_not_for_staging:
        with sheet.timing("stage, one patient", 0.3):
            model.stage(case.file("patient"))
        with sheet.timing("stage, the cohort"):
            model.stage(cohort)
        with sheet.timing("forecast, up to 1,000 patients"):
            model.forecast(case.file("patients"), case.file("future"))
        with sheet.timing("plan_trial"):
            dps_core.plan_trial(model)
    with sheet.timing("write_report"):
        dps_core.write_report(model, cohort, case.folder / "report")
    if case.kind == "dps":
        with sheet.timing("fit_dps, the paper's method"):
            fit(cohort, method="paper")
    if case.refits:
        with sheet.timing(f"bootstrap_{case.kind}, 100 replicates"):
            getattr(dps_core, f"bootstrap_{case.kind}")(model, cohort, 100)
    if case.refits and not model.why_not_for_staging:
        with sheet.timing("validate"):
            dps_core.validate(cohort, model)
