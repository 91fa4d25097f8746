"""What `rollq check` makes of a log."""

import json
import os
import subprocess
import sys
from pathlib import Path

JOB = 'algorithm = "bc"\n[data]\ntrain = "logs"\n[stop]\nupdates = 1\n'


def checked(folder, name, *settings, status=0, under=()):
    """What the logs hold, or with another status why they are refused."""
    (folder / "job.toml").write_text(JOB)
    sets = [word for key in (f"data.train={name}", *settings) for word in ("--set", key)]
    command = [
        *under,
        Path(os.environ["ROLLQ_BIN"]) / "rollq",
        "check",
        "job.toml",
        "--json",
        *sets,
    ]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stderr if status else json.loads(done.stdout)["data"]
