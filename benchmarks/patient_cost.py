"""CPU time: for a patient in a file of 100 and of 10,000, and for one edit on the server.

python benchmarks/patient_cost.py [patients]
"""

import sys
from functools import partial
from time import process_time
from timeit import repeat

import dps_core
from dps_core.evaluation.patient.many import stage_patients
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.figures.patient.assessment import Assessment
from dps_core.figures.patient.charts import among_cohort
from dps_core.web.components.patient import results


def edit(model, visits):
    assessment = Assessment(Outlook.of(model, visits))
    results.summary(assessment)
    among_cohort(assessment.outlook)
    results.VIEWS["Projections"](assessment, 0)


def main(patients=10_000):
    print(f"model  ms a patient at 100  at {patients:,}  ratio  ms an edit")
    for kind in ("dps", "dot"):
        simulate = getattr(dps_core, f"simulate_{kind}_cohort")
        model = getattr(dps_core, f"fit_{kind}")(simulate())
        costs = []
        for count, runs in ((100, 3), (patients, 1)):
            visits = simulate(count, seed=1).visits.groupby("subject").head(3)
            seconds = min(
                repeat(
                    partial(stage_patients, model, visits),
                    timer=process_time,
                    number=1,
                    repeat=runs,
                )
            )
            costs.append(1000 * seconds / count)
        one = 1000 * min(
            repeat(partial(edit, model, visits[:3]), timer=process_time, number=1, repeat=10)
        )
        few, many = costs
        print(f"{kind:5}  {few:19.2f}  {many:9.2f}  {many / few:5.2f}  {one:10.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
