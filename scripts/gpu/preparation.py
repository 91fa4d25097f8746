"""The parts that start each run: compiling the back end, and describing the machine."""

import json
import platform
import shutil

from .host import BUNDLE, TORCH_MODULE, Host
from .programs import require

FIND_TORCH = """from importlib.metadata import distribution
print(distribution("torch").locate_file("torch"))"""

VERSIONS = """import json, sys, ale_py, gymnasium, mujoco, numpy, torch
found = {each.__name__: each.__version__ for each in (torch, numpy, gymnasium, ale_py, mujoco)}
print(json.dumps({"python": sys.version.split()[0], **found}))
if sys.argv[1] == "cuda":
    torch.ones(1, device="cuda").item()"""


def compile_module(host: Host) -> None:
    # No later part may pass with an earlier build.
    TORCH_MODULE.unlink(missing_ok=True)
    torch = host.run("python3", "-c", FIND_TORCH)
    host.run_tool("cmake", "-S", BUNDLE, "-B", BUNDLE / "build", f"-DROLLQ_LIBTORCH={torch}")
    host.run_tool("cmake", "--build", BUNDLE / "build", "--parallel", host.cores)


def describe_machine(host: Host) -> None:
    results = host.results
    with open("/proc/cpuinfo") as info:
        models = [line.partition(":")[2].strip() for line in info if line.startswith("model name")]
    results.note("cores", f"{host.cores} of {models[0] if models else platform.machine()}")
    results.note("C library", " ".join(platform.libc_ver()))
    with host.attempt("the bundle's programs"):
        results.note("programs", host.run("rollq", "--version"))
    if host.on_gpu:
        with host.attempt("the GPU"):
            require(shutil.which("nvidia-smi"), "there is no nvidia-smi")
            query = "--query-gpu=name,memory.total,driver_version"
            results.note("GPUs", host.run_tool("nvidia-smi", query, "--format=csv,noheader"))
    versions = json.loads(host.run("python3", "-c", VERSIONS, "cuda" if host.on_gpu else "cpu"))
    results.note("packages", ", ".join(f"{name} {version}" for name, version in versions.items()))
