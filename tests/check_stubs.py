"""Run mypy's stubtest on the stub of each extension module, for `make lint`."""

import importlib
import sys
from pathlib import Path

from mypy import stubtest

from kdci.runtime import isa


def main():
    modules = [".".join(path.with_suffix("").parts) for path in sorted(Path("kdci").rglob("*.pyi"))]
    for name in modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError:  # it is built once for each instruction set
            sys.modules[name] = isa.load_module(name)
    options = ["--mypy-config-file", "pyproject.toml", "--ignore-disjoint-bases", "--concise"]
    # A stub declares only what Python code uses.
    options += ["--ignore-missing-stub", "--allowlist", "tests/stubtest_allowlist.txt"]
    return stubtest.test_stubs(stubtest.parse_options([*options, *modules]))


if __name__ == "__main__":
    sys.exit(main())
