"""The routes that are not Dash's: uploads, which stream to disk, and the health check."""

from pathlib import PurePath
from urllib.parse import unquote

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from dps_core.model_file import MAX_MODEL_BYTES
from dps_core.web.context import href, installation, workspace
from dps_core.workspace.cohorts import MAX_UPLOAD_BYTES, TOO_LARGE

UPLOAD_LIMITS = {
    "cohort": (MAX_UPLOAD_BYTES, TOO_LARGE),
    "model": (
        MAX_MODEL_BYTES,
        f"This is not a model file: it is over {MAX_MODEL_BYTES // 10**6} MB.",
    ),
}

routes = Blueprint("service", __name__)


@routes.get("/health")
def health() -> ResponseReturnValue:
    installation().database.row("SELECT 1 FROM accounts")
    return {"status": "ok"}


@routes.put("/upload/<any(cohort, model):kind>")
def upload(kind: str) -> ResponseReturnValue:
    """The body is the file. Its name comes in a header, since URLs are logged."""
    limit, refusal = UPLOAD_LIMITS[kind]
    if (request.content_length or 0) > limit:
        return {"error": refusal}, 413
    request.max_content_length = limit + 1
    name = unquote(request.headers.get("X-File-Name", kind))
    if kind == "cohort":
        item_id = workspace().cohorts.upload(name, request.stream)
        page = f"/cohorts/{item_id}/columns"
    else:
        item_id = workspace().models.import_file(PurePath(name).stem, request.get_data())
        page = f"/models/{item_id}/card"
    return {"id": item_id, "next": href(page)}, 201
