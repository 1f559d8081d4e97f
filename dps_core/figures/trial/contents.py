"""The blocks that show a plan, or several side by side, on the page and in the report."""

from collections.abc import Iterable, Mapping

import pandas as pd

from dps_core.evaluation.trial.results import POWERS, Course, TrialPlan
from dps_core.figures.numbers import MISSING, number, percent
from dps_core.figures.sections import Block, Notice, Table
from dps_core.figures.trial import words
from dps_core.figures.trial.charts import compared_power_chart, course_chart, power_chart
from dps_core.figures.trial.heat_map import heat_map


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
    return Table("Sample size", pd.DataFrame(rows), caption)


def power_blocks(plan: TrialPlan) -> list[Block]:
    return [power_chart(plan), course_chart(plan)]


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
        return ["No window and no endpoint shows a benefit of this drug."]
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
    return [*cautions, compared_power_chart(plans), comparison_table(plans)]


def _results(plan: TrialPlan) -> dict[str, str]:
    results: dict[str, object] = {}
    for place, power in enumerate(POWERS):
        size = plan.sizes[place] if plan.sizes else None
        results |= {
            f"Subjects for {power:.0%} power": size and f"{size.subjects:,} ± {size.error:,.0f}",
            f"Range from the model, at {power:.0%}": size and words.size_range(size),
            f"To screen, at {power:.0%}": size and f"{size.screened:,}",
        }
    results |= {
        "Qualify at screening": words.share(plan.eligible_share),
        "Against enrolling everyone": None if plan.saving is None else words.saving(plan.saving),
        "Change on placebo, mean (SD)": _last_change(plan.placebo),
        "Change on the drug, mean (SD)": _last_change(plan.drug),
        "Rejections with no effect": f"{percent(plan.null.power)} ± {percent(plan.null.error)}",
    }
    return {item: str(text or MISSING) for item, text in results.items()}


def _last_change(course: Course) -> str:
    return f"{number(course.mean[-1])} ({number(course.sd[-1])})"


def _pairs(title: str, pairs: Mapping[str, str], *columns: str) -> Table:
    return Table(title, pd.DataFrame(list(pairs.items()), columns=list(columns)))
