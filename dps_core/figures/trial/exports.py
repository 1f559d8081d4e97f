"""Plans as files. Each file carries the designs' settings and assumptions."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import orjson
import pandas as pd

from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.results import POWERS, TrialPlan
from dps_core.figures.report import report_html, workbook
from dps_core.figures.sections import Block, Section
from dps_core.figures.trial import contents, words
from dps_core.files import csv_bytes
from dps_core.model.base import ProgressionModel

FORMATS = ("html", "xlsx", "csv", "json")

Row = dict[str, Any]


def export(model: ProgressionModel, plans: Mapping[str, TrialPlan], kind: str) -> bytes:
    """`kind` is one of FORMATS."""
    if kind == "html":
        return report_html(model, _sections(plans)).encode()
    if kind == "json":
        whole = [
            plan.model_dump(mode="json")
            | {"sizes": [{"subjects": size.subjects, **size.model_dump()} for size in plan.sizes]}
            | {"assumptions": words.assumptions(plan)}
            for plan in plans.values()
        ]
        return orjson.dumps(whole, option=orjson.OPT_INDENT_2)
    parts = {"Designs": _summary, "Power": _power, "Courses": _courses, "Enrichment": _enrichment}
    tables = {
        sheet: pd.DataFrame(
            {"Design": name} | row for name, plan in plans.items() for row in rows_of(plan)
        )
        for sheet, rows_of in parts.items()
    }
    if kind == "csv":
        return csv_bytes(tables["Designs"])
    side_by_side = tables["Designs"].set_index("Design").T.reset_index(names="Item")
    return workbook(tables | {"Designs": side_by_side})


def design_file(design: TrialDesign) -> bytes:
    """What `dps trial --design` reads."""
    return design.model_dump_json(indent=1).encode()


def _sections(plans: Mapping[str, TrialPlan]) -> list[Section]:
    compared = Section("compared", "Comparison", partial(contents.comparison_blocks, plans))
    return [compared] * (len(plans) > 1) + [
        Section(f"design-{place}", f"Trial plan. {name}", partial(_blocks, plan))
        for place, (name, plan) in enumerate(plans.items(), 1)
    ]


def _blocks(plan: TrialPlan) -> list[Block]:
    return [
        words.outline(plan),
        *contents.notices(plan),
        *([contents.size_table(plan)] if plan.sizes else []),
        *contents.power_blocks(plan),
        *contents.enrichment_blocks(plan),
        *contents.assumption_blocks(plan),
    ]


def _summary(plan: TrialPlan) -> Iterator[Row]:
    row: Row = {}
    for place, power in enumerate(POWERS):
        size = plan.sizes[place] if plan.sizes else None
        values = {
            "Subjects": size and size.subjects,
            "On the drug": size and size.drug,
            "On placebo": size and size.placebo,
            "Monte Carlo error": size and round(size.error, 1),
            "Low end of the 90% range": size and size.low,
            "High end of the 90% range": size and size.high,
            "To screen": size and size.screened,
        }
        row |= {f"{name}, {power:.0%} power": value for name, value in values.items()}
    row |= {
        "Share who qualify": plan.eligible_share,
        "Share saved against enrolling everyone": plan.saving,
        "Rejection rate with no effect": plan.null.power,
        "Messages": " ".join(plan.messages),
    }
    yield row | words.settings(plan) | words.assumptions(plan)


def _power(plan: TrialPlan) -> Iterator[Row]:
    for point in plan.curve:
        yield {"Subjects": point.subjects, "Power": point.power, "Monte Carlo error": point.error}


def _courses(plan: TrialPlan) -> Iterator[Row]:
    for arm, course in (("Placebo", plan.placebo), ("Drug", plan.drug)):
        for month, mean, sd in zip(plan.design.visit_months, course.mean, course.sd, strict=True):
            yield {"Arm": arm, "Month": month, "Mean change": mean, "SD of change": sd}


def _enrichment(plan: TrialPlan) -> Iterator[Row]:
    found = plan.enrichment
    for row in found.rows:
        for name, cell in row.cells.items():
            yield {
                "Enrolled": row.label,
                "Share who qualify": row.eligible_share,
                "Endpoint": found.endpoints[name],
                "Subjects, 80% power": cell.subjects,
                "Monte Carlo error": cell.subjects and round(cell.error, 1),
                "Share saved against enrolling everyone": found.saving(row, name),
            }
