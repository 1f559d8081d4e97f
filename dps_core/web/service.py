"""The routes that are not Dash's: uploads, which stream to disk, and the health check."""

from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from dps_core.cohort.limits import MAX_BYTES
from dps_core.model_file import MAX_MODEL_BYTES
from dps_core.web.context import href, installation, workspace
from dps_core.workspace.cohorts import TOO_LARGE

UPLOAD_LIMITS = {
    "cohort": (MAX_BYTES, TOO_LARGE),
    "model": (
        MAX_MODEL_BYTES,
        f"This is not a model file: it is over {MAX_MODEL_BYTES // 10**6} MB.",
    ),
}

routes = Blueprint("service", __name__)


def health() -> ResponseReturnValue:
    installation().database.row("SELECT 1 FROM accounts")
    return {"status": "ok"}


@routes.url_value_preprocessor
def apply_limit(_endpoint: str | None, values: dict[str, Any] | None) -> None:
    """This comes before the CSRF check, which opens the body under the limit then in force."""
    limit, refusal = UPLOAD_LIMITS[(values or {})["kind"]]
    if (request.content_length or 0) > limit:
        abort(413, refusal)
    request.max_content_length = limit + 1


@routes.put("/upload/<any(cohort, model):kind>")
def upload(kind: str) -> ResponseReturnValue:
    """The body is the file. Its name comes in a header, since URLs are logged."""
    name = unquote(request.headers.get("X-File-Name", kind))
    if kind == "cohort":
        item_id = workspace().cohorts.upload(name, request.stream)
        page = f"/cohorts/{item_id}/columns"
    else:
        item_id = workspace().models.import_file(PurePath(name).stem, request.get_data())
        page = f"/models/{item_id}/card"
    return {"id": item_id, "next": href(page)}, 201
