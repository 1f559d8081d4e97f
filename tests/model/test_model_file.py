import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dps_core import InputError, fit_dps, load_model, simulate_dps_cohort


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    cohort, path = simulate_dps_cohort(120), tmp_path_factory.mktemp("model") / "model.json"
    # With many digits, a value in the file could be no coincidence.
    cohort.visits[["age", "HIPPO"]] += (
        np.random.default_rng(0).random((len(cohort.visits), 2)) / 1e3
    )
    model = fit_dps(cohort, bootstrap=2)
    model.save(path)
    return cohort, model, path


def test_a_loaded_model_gives_the_same_numbers(saved):
    cohort, model, path = saved
    pd.testing.assert_frame_equal(load_model(path).stage(cohort), model.stage(cohort), rtol=0)


def test_the_file_holds_no_subject_or_continuous_value(saved):
    cohort, _, path = saved
    numbers = set()
    json.loads(path.read_text(), parse_float=lambda text: numbers.add(float(text)))
    assert "SIM-0" not in path.read_text()
    assert not set(cohort.visits[["age", "HIPPO"]].stack().dropna()) & numbers


def edited(place, value):
    def edit(fields):
        part = fields
        for key in place[:-1]:
            part = part[key]
        part[place[-1]] = value
        return json.dumps(fields)

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields: "", "not valid JSON"),
        (lambda fields: json.dumps(fields)[:500], "not valid JSON"),
        (lambda fields: "[" * 100_000, "not valid JSON"),
        (lambda fields: "[1]", "not a model file"),
        (edited(["format_version"], 99), "version 99"),
        (edited(["kind"], "os"), "unknown kind"),
        (edited(["curves"], []), "do not match"),
        (edited(["curves", 0, "b"], -1), r"damaged, at curves\.0\.b"),
        (edited(["curves", 0, "a"], float("nan")), r"damaged, at curves\.0\.a"),
        (edited(["calibration", "unit"], 0), "unit must not be zero"),
        (edited(["estimates", "population", 0], 1e9), "far outside"),
        (edited(["estimates", "covariance_root"], [[1.0]]), "do not match"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, tmp_path, edit, message):
    path = tmp_path / "bad.json"
    path.write_text(edit(json.loads(saved[2].read_text())))
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_an_unconverged_model_stages_nobody(saved):
    cohort, model, _ = saved
    stopped = model.convergence.model_copy(update={"converged": False})
    with pytest.raises(InputError, match="did not converge"):
        model.model_copy(update={"convergence": stopped}).stage(cohort)


def test_the_python_interface_loads_no_web_framework():
    code = "import sys; from dps_core import *; print({'dash', 'flask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
