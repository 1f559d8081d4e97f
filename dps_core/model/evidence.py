"""How well a model did on subjects that it had not seen."""

from dps_core.records import Record


class Evidence(Record):
    folds: int
