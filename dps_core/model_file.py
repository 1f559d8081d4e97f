"""Reading a model file of either kind."""

from importlib import import_module
from pathlib import Path

import pydantic_core
from pydantic import ValidationError

from dps_core.errors import InputError
from dps_core.model.base import FORMAT_VERSION, ProgressionModel

MAX_MODEL_BYTES = 50_000_000

# Named and not imported, so that staging with one kind does not load the other's kernels.
_CLASSES = {"dps": "DpsModel", "dot": "DotModel"}


def load_model(path: str | Path) -> ProgressionModel:
    """Read and validate a model file."""
    try:
        with Path(path).open("rb") as file:
            return parse_model(file.read(MAX_MODEL_BYTES + 1))
    except OSError as error:
        raise InputError(f"Cannot open the model file {path}: {error.strerror}.") from None


def parse_model(content: bytes) -> ProgressionModel:
    if len(content) > MAX_MODEL_BYTES:
        raise InputError(f"This is not a model file: it is over {MAX_MODEL_BYTES // 10**6} MB.")
    try:
        fields = pydantic_core.from_json(content.decode("utf-8-sig"))
    except ValueError:
        raise InputError("This is not a model file: it is not valid JSON.") from None
    if not isinstance(fields, dict) or fields.get("format") != "dps-model":
        raise InputError('This is not a model file: it lacks "format": "dps-model".')
    if fields.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"This model file has format version {fields.get('format_version')}, and this "
            f"installation reads version {FORMAT_VERSION}. Upgrade DPS to open it."
        )
    kind = str(fields.get("kind"))
    if kind not in _CLASSES:
        raise InputError(f"This model file holds an unknown kind of model, {kind!r}.")
    model_class = getattr(import_module(f"dps_core.{kind}.model"), _CLASSES[kind])
    try:
        return model_class.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the model"
        raise InputError(f"This model file is damaged, at {place}: {first['msg']}.") from None
