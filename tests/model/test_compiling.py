import subprocess
import sys

KERNEL = """
from dps_core.model.compiling import kernel
from helper import VALUE

@kernel
def value():
    return VALUE

print(value(), sum(value.stats.cache_hits.values()))
"""


def test_a_kernel_is_cached_until_a_file_beside_it_changes(tmp_path):
    (tmp_path / "main.py").write_text(KERNEL)

    def run(value):
        (tmp_path / "helper.py").write_text(f"VALUE = {value}")
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], text=True)

    assert [run(1), run(1), run(2)] == ["1 0\n", "1 1\n", "2 0\n"]
