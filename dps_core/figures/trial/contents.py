"""A plan, or several side by side: as blocks for the page and the report, and as files."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import orjson
import pandas as pd

from dps_core.errors import InputError
from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.results import POWERS, TrialPlan
from dps_core.figures.numbers import MISSING, number, percent
from dps_core.figures.predictive_check import check_blocks
from dps_core.figures.report import report_html, workbook
from dps_core.figures.sections import Block, Notice, Section, Table
from dps_core.figures.trial import words
from dps_core.figures.trial.charts import compared_power_chart, course_chart, heat_map, power_chart
from dps_core.files import csv_bytes
from dps_core.model.base import ProgressionModel

FORMATS = ("html", "xlsx", "csv", "json")

Row = dict[str, Any]


def by_name(numbered: Iterable[tuple[int, TrialPlan]]) -> dict[str, TrialPlan]:
    return {design_name(place, plan.design.name): plan for place, plan in numbered}


def design_name(place: int, name: str) -> str:
    """The number keeps designs of the same name apart."""
    return f"Design {place}: {name}" if name else f"Design {place}"


def notices(plan: TrialPlan) -> list[Block]:
    return [Notice(message, "warning") for message in plan.messages]


def size_table(plan: TrialPlan) -> Table:
    rows = [
        {
            "Power": f"{size.power:.0%}",
            "Subjects": f"{size.subjects:,}",
            "Drug + placebo": f"{size.drug:,} + {size.placebo:,}",
            **({"Events": f"{size.events:,}"} if size.events else {}),
            "Monte Carlo error": f"± {size.error:,.0f}",
            "90% range from the model": words.size_range(size),
            "To screen": f"{size.screened:,}",
        }
        for size in plan.sizes
    ]
    caption = (
        f"Subjects are those randomised, dropouts included. {words.share(plan.eligible_share)} of "
        f"those screened qualify. Analysis: {words.ANALYSES[plan.design.analysis]}."
    )
    return Table("Sample size", pd.DataFrame(rows), f"{caption} {words.about_events(plan)}".strip())


def power_blocks(plan: TrialPlan) -> list[Block]:
    """A power curve would give a size away, so a plan that fails its check shows that instead."""
    return [power_chart(plan), course_chart(plan)] if plan.curve else check_blocks(plan.check)


def predictive_blocks(plan: TrialPlan) -> list[Block]:
    return check_blocks(plan.check)


def enrichment_blocks(plan: TrialPlan) -> list[Block]:
    found, rows = plan.enrichment, []
    for name, label in found.endpoints.items():
        if best := found.smallest(name):
            row, everyone = best[0], found.rows[0].cells[name].subjects
            subjects, saved = row.cells[name].subjects or 0, found.saving(row, name)
            cells = {
                "Endpoint": label,
                "Enrolling everyone": words.rough(everyone) if everyone else MISSING,
                "Best window": row.label,
                "Subjects": words.rough(subjects),
                "Saving": words.saving(saved) if saved else MISSING,
                "To screen": words.rough(subjects / row.eligible_share),
            }
            rows.append((subjects, cells))
    if not rows:
        passing = "that passes the predictive check " * bool(found.failed)
        return [f"No window and no endpoint {passing}shows a benefit of this drug."]
    table = pd.DataFrame([cells for _, cells in sorted(rows, key=lambda each: each[0])])
    caption = "For 80% power. A narrow window randomises fewer subjects, but may screen more."
    return [heat_map(plan), Table("What enrichment saves", table, caption)]


def assumption_blocks(plan: TrialPlan) -> list[Block]:
    blocks: list[Block] = [_pairs("The design", words.settings(plan), "Setting", "Value")]
    if plan.criteria:
        met = {label: words.share(share) for label, share in plan.criteria.items()}
        if len(met) > 1:
            met["All of them"] = words.share(plan.eligible_share)
        blocks.append(_pairs("Screening", met, "Criterion", "Met by"))
    return [*blocks, _pairs("Assumptions", words.assumptions(plan), "Topic", "Assumption")]


def comparison_table(plans: Mapping[str, TrialPlan]) -> Table:
    columns = {name: _results(plan) | words.settings(plan) for name, plan in plans.items()}
    return Table("Designs side by side", pd.DataFrame(columns).reset_index(names="Item"))


def comparison_blocks(plans: Mapping[str, TrialPlan]) -> list[Block]:
    cautions = [
        Notice(f"{name}. {message}", "warning")
        for name, plan in plans.items()
        for message in plan.messages
    ]
    with_curves = {name: plan for name, plan in plans.items() if plan.curve}
    charts = [compared_power_chart(with_curves)] if with_curves else []
    return [*cautions, *charts, comparison_table(plans)]


def _results(plan: TrialPlan) -> dict[str, str]:
    results: dict[str, object] = {}
    null = plan.null
    for place, power in enumerate(POWERS):
        size = plan.sizes[place] if plan.sizes else None
        results |= {
            f"Subjects for {power:.0%} power": size and f"{size.subjects:,} ± {size.error:,.0f}",
            f"Range from the model, at {power:.0%}": size and words.size_range(size),
            f"To screen, at {power:.0%}": size and f"{size.screened:,}",
        }
    if plan.origin.events:
        events = plan.sizes[0].events if plan.sizes else None
        results |= {
            "Events, at 80%": events and f"{events:,}",
            "Hazard ratio": number(plan.hazard_ratio, 2),
        }
    results |= {
        "Qualify at screening": words.share(plan.eligible_share),
        "Against enrolling everyone": None if plan.saving is None else words.saving(plan.saving),
        **_at_the_end(plan),
        "Rejections with no effect": null and f"{percent(null.power)} ± {percent(null.error)}",
        "Predictive check": words.check_verdict(plan),
    }
    return {item: str(text or MISSING) for item, text in results.items()}


def _at_the_end(plan: TrialPlan) -> dict[str, str]:
    arms = {"placebo": plan.placebo, "the drug": plan.drug}
    if plan.design.analysis == "logrank":
        return {f"Have the event on {arm}": words.share(c.mean[-1]) for arm, c in arms.items()}
    return {
        f"Change on {arm}, mean (SD)": f"{number(course.mean[-1])} ({number(course.sd[-1])})"
        for arm, course in arms.items()
    }


def _pairs(title: str, pairs: Mapping[str, str], *columns: str) -> Table:
    return Table(title, pd.DataFrame(list(pairs.items()), columns=list(columns)))


def export(model: ProgressionModel | None, plans: Mapping[str, TrialPlan], kind: str) -> bytes:
    """`kind` is one of FORMATS. Only a report needs the model."""
    if kind == "html":
        if model is None:
            raise InputError("A report needs the design's model, which is no longer here.")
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
    compared = Section("compared", "Comparison", partial(comparison_blocks, plans))
    return [compared] * (len(plans) > 1) + [
        Section(f"design-{place}", f"Trial plan. {name}", partial(_blocks, plan))
        for place, (name, plan) in enumerate(plans.items(), 1)
    ]


def _blocks(plan: TrialPlan) -> list[Block]:
    return [
        words.outline(plan),
        *notices(plan),
        *([size_table(plan)] if plan.sizes else []),
        *power_blocks(plan),
        *enrichment_blocks(plan),
        *(predictive_blocks(plan) if plan.curve and plan.check else []),
        *assumption_blocks(plan),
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
            "Events": size and size.events,
        }
        row |= {f"{name}, {power:.0%} power": value for name, value in values.items()}
    row |= {
        "Hazard ratio": plan.hazard_ratio,
        "Share who qualify": plan.eligible_share,
        "Share saved against enrolling everyone": plan.saving,
        "Rejection rate with no effect": plan.null and plan.null.power,
        "Result of the predictive check": words.check_verdict(plan),
        "Messages": " ".join(plan.messages),
    }
    yield row | words.settings(plan) | words.assumptions(plan)


def _power(plan: TrialPlan) -> Iterator[Row]:
    for point in plan.curve:
        yield {"Subjects": point.subjects, "Power": point.power, "Monte Carlo error": point.error}


def _courses(plan: TrialPlan) -> Iterator[Row]:
    for arm, course in (("Placebo", plan.placebo), ("Drug", plan.drug)):
        for month, mean, sd in zip(plan.design.visit_months, course.mean, course.sd, strict=True):
            row: Row = {"Arm": arm, "Month": month}
            if plan.design.analysis == "logrank":
                yield row | {"Share who have had the event": mean}
            else:
                yield row | {"Mean change": mean, "SD of change": sd}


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
