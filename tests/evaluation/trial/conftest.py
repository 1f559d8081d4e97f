from pathlib import Path

import pytest

import dps_core

STORED = Path(__file__).parents[2] / "stored" / dps_core.__version__


@pytest.fixture(scope="session")
def model_files():
    return {kind: STORED / f"{kind}.json" for kind in ("dps", "dot")}


@pytest.fixture(scope="session")
def models(model_files):
    return {kind: dps_core.load_model(path) for kind, path in model_files.items()}


@pytest.fixture(params=["dps", "dot"])
def model(request, models):
    return models[request.param]
