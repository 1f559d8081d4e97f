import pytest

from dps_core.cohort.read import read_with_report


@pytest.fixture
def write(tmp_path):
    """Save text, bytes or a DataFrame as a file."""

    def save(content, name="cohort.csv"):
        if hasattr(content, "to_csv"):
            content = content.to_csv(index=False)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def read(write):
    return lambda content, **roles: read_with_report(write(content), **roles)
