"""The manual's pages, the commands in them, and which of those no test can run."""

import re

from cluster import ROOT

PATTERNS = ("*.md", "docs/*.md", "examples/**/README.md")
PAGES = sorted(str(path.relative_to(ROOT)) for pattern in PATTERNS for path in ROOT.glob(pattern))

# A command is run only if it starts with one of these, so a new `sudo` or `apt` is never typed.
HARMLESS = {
    *("rollq", "learner", "worker", "nats-server", "tensorboard"),
    *("cd", "echo", "export", "jq", "flatc", "cmake", "pip"),
    *("./make-logs", "build-balance/balance", "examples/pong/compare.py"),
}

BUILDS = "installs packages as root, and builds what is being tested"
PACKAGED = "needs the packages; `scripts/verify packages` unpacks and starts that worker"
GPU = "needs a GPU"

NOT_RUN = {
    "README.md": {
        "scripts/run train configs/cartpole-ppo.toml": f"{BUILDS}; its training is run",
        "scripts/test": "runs this test",
    },
    "docs/deployment.md": {
        "scripts/setup && scripts/build rollq learner worker": BUILDS,
    },
    "docs/install.md": {
        "scripts/setup && scripts/build rollq_installed": BUILDS,
        "scripts/package": "builds packages, which `scripts/verify packages` does",
        "tar -xzf rollq-worker-*.tar.gz": PACKAGED,
        "rollq-worker-*/bin/worker --profile worker.toml": PACKAGED,
        "pip install ./rollq-*.whl": PACKAGED,
        "rollq-worker --profile worker.toml": PACKAGED,
        "ln -s /opt/libtorch /usr/lib/rollq/lib/libtorch": "changes the system, as root",
        "sudo systemctl enable --now rollq-worker": "needs root and systemd",
    },
    "docs/gpu-check.md": {
        "scripts/gpu-bundle": "builds the bundle, which `scripts/verify cuda` does",
        "scripts/gpu-check --run 1 --out DIR": GPU,
        "scripts/gpu-check --run 2 --out DIR": GPU,
        "scripts/verify cuda": "takes minutes",
    },
    "docs/protocol.md": {
        "nats request rollq.job.spec.mine < mine.bin": "needs that tool; the test sends the same",
    },
    "examples/offline-tuning/README.md": {
        "rollq tune study.toml --devices 0 "
        """--set 'trial.set={ train.device = "cuda" }'""": GPU,
        "rollq tune study.toml --devices 0,1,2,3 "
        """--set 'trial.set={ train.device = "cuda" }'""": GPU,
    },
    "examples/tune-binary/README.md": {
        "c++ -std=c++20 -O2 -o sim sim.cpp": "the build has compiled it, as example_sim",
    },
}

# That test takes each block by its words, with `documented`.
PYTHON_RUN_BY = {
    "docs/models.md": "tests/system/test_modules.py",
    "docs/torchscript.md": "tests/system/test_models.py",
}


def blocks(page, language=None):
    """The texts of that language, or else every block's language and text."""
    fence = r"^ *```(\S*)\n(.*?)^ *```$"
    found = re.findall(fence, (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind == language] if language else found


def commands(page):
    text = re.sub(r" *\\\n *", " ", "".join(blocks(page, "sh")))
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    return [line for line in lines if line]


def commands_to_run(page):
    return [command for command in commands(page) if command not in NOT_RUN.get(page, {})]


def parts(command):
    """The simple commands in a line such as `x=$(a b)`, `a | b` or `a && b`."""
    return re.split(r" (?:&&|\|\|?) |; ", re.sub(r"^\w+=\$\((.*)\)$", r"\1", command))
