import pandas as pd
import pytest

from benchmarks.scoring import coverage, error


@pytest.mark.parametrize(
    ("name", "most"),
    [("paquid", 0.97), ("pbc", 0.97), ("adni_like", 0.95), ("leaspy_alzheimer", 1.03)],
)
def test_forecasts_beat_the_better_peer(dps, shared_data, tmp_path, name, most):
    split, model, out = shared_data / "forecast" / name, tmp_path / "m.json", tmp_path / "f.csv"
    history, at = split / "history.csv", split / "future.csv"
    assert dps("fit", split / "train.csv", "-o", model)[0] == 0
    assert dps("stage", model, history, "-o", out)[0] == 0
    assert pd.read_csv(out)["score"].notna().all()
    assert dps("forecast", model, history, "--at", at, "-o", out)[0] == 0
    train, future, ours = map(pd.read_csv, (split / "train.csv", at, out))
    peers = [
        error(pd.read_csv(split / f"{peer}.csv"), future, train) for peer in ("leaspy", "mixed")
    ]
    assert error(ours, future, train) <= most * min(peers)
    assert 0.87 <= coverage(ours, future) <= 0.93
