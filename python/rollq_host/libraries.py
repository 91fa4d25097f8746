"""What a host's environments compute with, so that a job can tell when its workers differ."""

import sys

_INSTRUCTION_SETS = {"AVX512_SKX": "AVX-512", "AVX2": "AVX2"}


def loaded_libraries() -> dict[str, str]:
    """The version of each package that has been imported and states one."""
    found = {"Python": "{}.{}".format(*sys.version_info), "NumPy's instructions": _instructions()}
    for name, module in list(sys.modules.items()):
        version = getattr(module, "__dict__", {}).get("__version__")
        if "." not in name and name not in sys.stdlib_module_names and isinstance(version, str):
            found[name] = version
    return found


def _instructions() -> str:
    """NumPy's exp, sin and matrix products round differently on each."""
    names = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")
    features = next(sys.modules[name] for name in names if name in sys.modules).__cpu_features__
    return next((shown for name, shown in _INSTRUCTION_SETS.items() if features.get(name)), "plain")
