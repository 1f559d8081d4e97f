"""A patient's chance of each event, in words and as curves. Death is told only on request."""

from dataclasses import dataclass

import numpy as np

from dps_core.cohort.event_names import is_death, may_be_death
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.evaluation.stages import HORIZONS
from dps_core.figures.numbers import whole_percent
from dps_core.figures.patient.panels import Panel, Spec, band, line, listed, panel_grid
from dps_core.figures.patient.words import Chance, event_name, in_years, proviso
from dps_core.figures.theme import FAINT, VERMILION, translucent
from dps_core.records import Floats

_EARLIER_VISITS = 3
_REACHED = (1, 3, 5)  # years


@dataclass(frozen=True)
class Events:
    outlook: Outlook
    with_death: bool

    @property
    def kinds(self) -> dict[int, str]:
        """Those that may be told, by their place among the model's."""
        kinds = enumerate(self.outlook.model.capabilities.events)
        return {
            at: event_name(kind) for at, kind in kinds if self.with_death or not may_be_death(kind)
        }

    @property
    def complete(self) -> bool:
        """Otherwise, the chance of having no event would give away that of death."""
        return 0 < len(self.kinds) == len(self.outlook.model.capabilities.events)

    @property
    def title(self) -> str:
        return "What may happen" if self.complete else "Chance of each event"

    @property
    def chances(self) -> dict[str, dict[str, Chance]]:
        """By horizon. If `complete`, the rows exclude each other and sum to one."""
        return {f"In {in_years(years)}": self._at(years) for years in HORIZONS[1:] if self.kinds}

    def _at(self, years: float) -> dict[str, Chance]:
        outlook, summary, row = self.outlook, self.outlook.model.cohort, self.outlook.row(years)
        risks = outlook.risks.mean[row - outlook.now]
        shares = {name[0].upper() + name[1:]: risks[at] for at, name in self.kinds.items()}
        if not self.complete:
            return {name: Chance(share) for name, share in shares.items()}
        only_death = all(map(is_death, self.kinds.values()))
        free = {"Alive" if only_death else "No event": 1 - risks.sum()}
        if outlook.probabilities is not None and np.isfinite(outlook.probabilities[-1]).all():
            [(state, share)] = free.items()
            given = zip(summary.diagnoses, outlook.probabilities[row], strict=True)
            free = {f"{name}, {state.lower()}": share * chance for name, chance in given}
        return {name: Chance(share) for name, share in (free | shares).items()}

    @property
    def basis(self) -> str:
        said = ["Each is the chance by then, for a patient who had no event at the latest visit."]
        if len(self.outlook.model.capabilities.events) > 1:
            said.append("Only the event that comes first counts.")
        return " ".join(said + ["Each column adds up to 100%, but for rounding."] * self.complete)

    @property
    def reaching(self) -> str:
        """The chance that what the projections assume holds; "" if it may not be told."""
        if not self.complete:
            return ""
        ahead = np.interp(_REACHED, self.outlook.years, 1 - self.outlook.risks.mean.sum(axis=1))
        each = ", ".join(
            f"{whole_percent(chance)} in {in_years(years)}"
            for years, chance in zip(_REACHED, ahead, strict=True)
        )
        return f"The chance of that is {each}."

    @property
    def undiagnosed(self) -> bool:
        """Whether a diagnosis has a hazard of its own, and may yet come."""
        outlook = self.outlook
        known = outlook.model.capabilities.onset and outlook.probabilities is not None
        return known and outlook.stage < 1

    @property
    def has_curves(self) -> bool:
        return bool(self.kinds) or self.undiagnosed

    def curves(self, columns: int, row_height: int = 300) -> Spec:
        """Each risk from the latest visit on, beside what it was at the visits before."""
        outlook, ahead = self.outlook, self.outlook.ages[self.outlook.now :]
        seen = outlook.patient.visits["age"][outlook.used.any(axis=1)]
        earlier = {age: outlook.as_of(age) for age in seen[seen < ahead[0]].tail(_EARLIER_VISITS)}
        panels = []
        if self.undiagnosed and outlook.probabilities is not None:
            before = {
                age: then.probabilities[:, 1]
                for age, then in earlier.items()
                if then.probabilities is not None
            }
            title = f"Diagnosed, {proviso(outlook.model)}"
            panels.append(self._panel(title, before, outlook.probabilities[outlook.now :, 1]))
        for at, name in self.kinds.items():
            before = {age: then.paths.risks[:, at].mean(axis=-1) for age, then in earlier.items()}
            now = (part[:, at] for part in outlook.risks)
            panels.append(self._panel(name[0].upper() + name[1:], before, *now))
        first = min(earlier, default=ahead[0])
        return panel_grid(panels, outlook.time_title, (first, ahead[-1]), columns, row_height)

    def _panel(
        self, title: str, earlier: dict[float, Floats], mean: Floats, *ends: Floats
    ) -> Panel:
        outlook, ahead = self.outlook, self.outlook.ages[self.outlook.now :]
        traces = [
            line(age + outlook.years, 100 * then, "At an earlier visit", color=FAINT)
            for age, then in earlier.items()
        ]
        now, told = line(ahead, 100 * mean, "Now", color=VERMILION, width=2.5), "%{y:.0f}%"
        if ends:
            low, high = 100 * np.array(ends)
            traces.insert(0, band(ahead, low, high, "90% interval", translucent(VERMILION, 0.16)))
            now["customdata"] = [listed(pair) for pair in np.transpose([low, high])]
            told += " (%{customdata[0]:.0f} to %{customdata[1]:.0f})"
        now |= {"hoverinfo": "all", "hovertemplate": f"By %{{x:.1f}}: {told}<extra></extra>"}
        return Panel(title, "chance by then (%)", [*traces, now], y_range=(0, 100))
