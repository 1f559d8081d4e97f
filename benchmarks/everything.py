"""Time every feature, in the browser, on the command line and in Python, against its budget.

python benchmarks/everything.py [--cohorts 700,wide] [--through browser,cli] [--models dps]

The budgets are for two cores that do nothing else. The exit code is 1 if any step misses.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.steps import browser, cli, library
from benchmarks.steps.cases import SHAPES, write_case
from benchmarks.steps.sheet import Sheet

INTERFACES = {"browser": browser.run, "cli": cli.run, "python": library.run}


def add_choice(parser: argparse.ArgumentParser, option: str, choices: list[str]) -> None:
    def chosen(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among the choices")
        return text.split(",")

    parser.add_argument(option, type=chosen, default=choices, metavar=",".join(choices))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_choice(parser, "--cohorts", list(SHAPES))
    add_choice(parser, "--through", list(INTERFACES))
    add_choice(parser, "--models", ["dps", "dot"])
    parser.add_argument(
        "--no-refits", action="store_true", help="leave out bootstraps and validations"
    )
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER", help="keep one of each page")
    options, sheet = parser.parse_args(), Sheet()
    for shape in options.cohorts:
        for kind in options.models:
            with tempfile.TemporaryDirectory() as folder:
                case = write_case(Path(folder), shape, kind, not options.no_refits)
                for interface in options.through:
                    sheet.begin(f"{kind.upper()}, {case.title}, {interface}")
                    with sheet.catching():
                        INTERFACES[interface](case, sheet, options.screenshots)
    sys.exit(sheet.finish())


if __name__ == "__main__":
    main()
