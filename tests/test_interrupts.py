"""SIGINT during startup. A stub module sends the signal from inside an import."""

import os

import pytest

from tests.harness import KDCI_PATH, SAMPLE_DIRECTORY, run_cli

INTERRUPT = "import os, signal, time; os.kill(os.getpid(), signal.SIGINT); time.sleep(30)"
MODULE_SOURCES = {
    "plain": INTERRUPT,
    "converted to ImportError": (
        f"try:\n    {INTERRUPT}\nexcept BaseException:\n    raise ImportError from None"
    ),
    "inside a finalizer": (
        f"class Finalized:\n    def __del__(self):\n        {INTERRUPT}\n"
        "Finalized()\nimport time; time.sleep(30)"
    ),
}


@pytest.mark.parametrize("source", MODULE_SOURCES.values(), ids=MODULE_SOURCES)
@pytest.mark.parametrize(
    ("program", "arguments", "module"),
    [
        ("kdci", ["mine", SAMPLE_DIRECTORY / "shop.dat", 50], "click"),
        ("fim_all", [SAMPLE_DIRECTORY / "shop.dat", 50], "click"),
        ("kdci", ["mine", SAMPLE_DIRECTORY / "shop.dat", 50, "--format", "html"], "numpy"),
    ],
)
def test_sigint_during_import_exits_silently(program, arguments, module, source, tmp_path):
    (tmp_path / f"{module}.py").write_text(source)
    search_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    result = run_cli(
        *arguments,
        program=KDCI_PATH.removesuffix("kdci") + program,
        env=os.environ | {"PYTHONPATH": search_path},
        timeout=20,
    )
    assert (result.returncode, result.stderr) == (130, "")
