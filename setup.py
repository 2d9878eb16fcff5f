"""Builds the Cython modules, the hot ones once for each instruction set."""

import gc
import multiprocessing
import os
import platform
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import Cython
from Cython.Build import cythonize
from setuptools import Extension, modified, setup
from setuptools.command.build_ext import build_ext

GENERATED_DIRECTORY = Path(f"build/cython-{Cython.__version__}")
HEADER = "kdci/runtime/intrinsics.h"
# Cython generates this module, which holds the helper code that each module would otherwise repeat.
SHARED_UTILITY_MODULE = "kdci.runtime._cython_utility"
# Parsing these would be a quarter of each module's compile time, so they are precompiled.
COMMON_HEADERS = ["Python.h", "algorithm", "atomic", "cmath", "mutex", "intrinsics.h"]
CORE_COUNT = os.process_cpu_count()

COMMON_FLAGS = ["-O3", "-g0", "-std=c++17", "-fno-strict-aliasing", "-Wno-sign-compare"]
# A fused multiply-add rounds differently, and every build must report the same measures.
COMMON_FLAGS += ["-ffp-contract=off"]
IS_X86_64 = platform.machine().lower() in ("x86_64", "amd64")
if IS_X86_64:
    # Python's own flags reserve one of only 16 registers as a frame pointer.
    COMMON_FLAGS += ["-fomit-frame-pointer"]
# For `make sanitize` and `make fuzz`.
SANITIZE = bool(os.environ.get("KDCI_SANITIZE"))
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if SANITIZE else []
if SANITIZE:
    COMMON_FLAGS += ["-O1", "-g1", "-fno-omit-frame-pointer", *SANITIZERS]

# kdci/runtime/isa.py checks the processor before it imports one of these builds.
PER_INSTRUCTION_SET = {
    "kdci.mining.kernel",
    "kdci.mining.level_wise.intersect",
    "kdci.mining.level_wise.tidlist_compactor",
    "kdci.mining.depth_first.branch_projector",
    "kdci.mining.depth_first.pair_counts",
    "kdci.mining.depth_first.search",
    "kdci.writers.itemset_lines",
    "kdci.writers.rule_lines",
}
REQUIRED_FEATURES = runpy.run_path("kdci/runtime/instruction_sets.py")["REQUIRED_FEATURES"]
INSTRUCTION_SET_FLAGS = {
    name: [f"-m{feature}" for feature in features]
    for name, features in REQUIRED_FEATURES.items()
    if not features or IS_X86_64
}


def get_common_header(instruction_set: str) -> Path:
    return GENERATED_DIRECTORY / f"common_{instruction_set}.h"


def create_extension(
    name: str, source: Path, instruction_set: str = "baseline", *flags: str
) -> Extension:
    header = ["-include", str(get_common_header(instruction_set))]
    return Extension(
        name,
        [str(source)],
        language="c++",
        include_dirs=[str(Path(HEADER).parent)],
        depends=[HEADER],
        extra_compile_args=[
            *COMMON_FLAGS,
            *INSTRUCTION_SET_FLAGS[instruction_set],
            *header,
            *flags,
        ],
        extra_link_args=SANITIZERS,
    )


def create_variant(module: Extension, instruction_set: str) -> Extension:
    """Return the module `<name>_<instruction_set>`, built from the same generated code."""
    source = Path(module.sources[0])
    # Object files are named after their sources, so each variant needs its own copy.
    copy = source.with_stem(f"{source.stem}_{instruction_set}")
    code = source.read_bytes()
    if not copy.exists() or copy.read_bytes() != code:
        copy.write_bytes(code)
    entry_point = f"-DPyInit_{source.stem}=PyInit_{copy.stem}"
    return create_extension(f"{module.name}_{instruction_set}", copy, instruction_set, entry_point)


def create_shared_utility() -> Extension:
    """cythonize could generate it too, but in Cython 3.3 not beside C++ extensions."""
    source = GENERATED_DIRECTORY / f"{SHARED_UTILITY_MODULE.rpartition('.')[2]}.cpp"
    if not source.exists():
        options = ["--cplus", "--module-name", SHARED_UTILITY_MODULE, "-X", "binding=False"]
        subprocess.check_call([sys.executable, "-m", "cython", "generate-shared", *options, source])
    return create_extension(SHARED_UTILITY_MODULE, source, "baseline", "-O1")


def create_extensions() -> list[Extension]:
    sources = sorted(Path("kdci").rglob("*.pyx"))
    # Any other start method would run this script again in each of Cython's workers.
    multiprocessing.set_start_method("fork", force=True)
    gc.disable()  # Cython's syntax trees make collections slow, and hold little garbage
    modules = cythonize(
        [create_extension(".".join(path.with_suffix("").parts), path) for path in sources],
        build_dir=str(GENERATED_DIRECTORY),
        nthreads=CORE_COUNT,
        quiet=True,
        shared_utility_qualified_name=SHARED_UTILITY_MODULE,
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "binding": False,
            "boundscheck": SANITIZE,
            "cdivision": True,
            # These give stubtest the signatures.
            "embedsignature": True,
            "embedsignature.format": "clinic",
            "wraparound": False,
        },
    )
    extensions = [create_shared_utility()]
    for module in modules:
        if module.name in PER_INSTRUCTION_SET:
            extensions += [create_variant(module, name) for name in INSTRUCTION_SET_FLAGS]
        else:
            extensions.append(module)
    return extensions


class ParallelBuild(build_ext):
    def initialize_options(self) -> None:
        super().initialize_options()
        self.parallel = CORE_COUNT

    def finalize_options(self) -> None:
        super().finalize_options()
        # pip's editable build would use a temporary directory, and make would then start afresh.
        if self.inplace:
            self.build_lib = "build/inplace"

    def build_extensions(self) -> None:
        with ThreadPoolExecutor(CORE_COUNT) as pool:
            list(pool.map(self.precompile_headers, INSTRUCTION_SET_FLAGS))
        super().build_extensions()

    def precompile_headers(self, instruction_set: str) -> None:
        header = get_common_header(instruction_set)
        compiled = Path(f"{header}.gch")
        if not compiled.exists() or modified.newer_group([HEADER, __file__], compiled):
            header.write_text("".join(f"#include <{name}>\n" for name in COMMON_HEADERS))
            includes = [f"-I{each}" for each in (*self.include_dirs, Path(HEADER).parent)]
            flags = [*includes, *COMMON_FLAGS, *INSTRUCTION_SET_FLAGS[instruction_set]]
            command = [*self.compiler.compiler_so_cxx, *flags, "-x", "c++-header", header]
            subprocess.check_call([*command, "-o", compiled])


setup(ext_modules=create_extensions(), cmdclass={"build_ext": ParallelBuild})
