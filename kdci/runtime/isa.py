"""Selects the instruction set build of each hot module at run time."""

import importlib
import os
from types import ModuleType

from kdci.errors import UsageError
from kdci.runtime.cpu import get_cpu_features
from kdci.runtime.instruction_sets import REQUIRED_FEATURES

OVERRIDE_VARIABLE = "KDCI_ISA"


def get_supported_instruction_sets() -> list[str]:
    """Return the builds that this processor can run, widest first."""
    available = get_cpu_features()
    return [name for name, required in REQUIRED_FEATURES.items() if available.issuperset(required)]


def select_instruction_set() -> str:
    """Return the widest supported instruction set, unless KDCI_ISA overrides it."""
    supported = get_supported_instruction_sets()
    name = os.environ.get(OVERRIDE_VARIABLE) or supported[0]
    if name not in supported:
        raise UsageError(
            f"{OVERRIDE_VARIABLE} is {name!r}, but this CPU supports only {', '.join(supported)}"
        )
    return name


def load_module(module: str) -> ModuleType:
    return importlib.import_module(f"{module}_{select_instruction_set()}")
