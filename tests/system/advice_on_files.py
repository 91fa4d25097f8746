"""Job and study files that are refused, what the error advises, and the files that follow it.

A row is a file's text, a regular expression for the advice, and a text for each way in which the
advice can be followed. In those, `\\1` is what the expression's first group matched. The test adds
the keys that a text lacks; `-KEY` keeps one out. A `|` parts lines.
"""

LOGS = "-env|data.train = 'log.jsonl'"
DQN, SAC = "algorithm = 'dqn'", "algorithm = 'sac'|env.id = 'Pendulum-v1'"
TWO = "policies.a = {}|policies.b = {}"

JOBS = [
    # Slips in TOML.
    ("train.lr = 0,5", r"decimals with a point \((\S+)\)", r"train.lr = \1"),
    ("seed = 1,000", r"thousands with _ \((\S+)\)", r"seed = \1"),
    ("train.lr = .5", r"each side of the point, as in (\S+)", r"train.lr = \1"),
    ("train.lr = 1e\u22123", "minus sign as a plain (-)", r"train.lr = 1e\g<1>3"),
    ("seed: 3", "with = in place of :", "seed = 3"),
    ("; tuned", "start a comment with (#)", r"\1 tuned"),
    ("name = first", r"put it in quotes: (\S+)", r"name = \1"),
    ("name = \u201cfirst\u201d", r'with plain (") quotes', r"name = \1first\1"),
    ("model.memory = None", r"leave the key out, or .* write (\S+)", "", r"model.memory = \1"),
    ("train.graphs = False", r"write (\w+), without quotes", r"train.graphs = \1"),
    ("train.graphs = '1'", r"write (\w+), without quotes", r"train.graphs = \1"),
    ("seed = '12'", r"write (\w+), without quotes", r"seed = \1"),
    ("seed = 1e17", "write out the digits", "seed = 100_000_000_000_000_000"),
    ("name = 3", "write it in quotes", "name = '3'"),
    ("stop.time = true", r"write (\S+) or (\S+)", r"stop.time = \1", r"stop.time = \2"),
    ("stop.time = 'an hour'", r"such as (\w+), (\S+) or (\w+)", r"stop.time = '\2'"),
    ("model.hidden = 8", r"write it as (\[.*\])", r"model.hidden = \1"),
    (
        "env.id = 'CartPole-v1'|env.params = 3",
        r"write it as (\{.*\})",
        "env.params = {}|env.id = 'CartPole-v1'",
    ),
    ("rollout = 3", r"or a key such as (\S+)", r"\1 = 8"),
    # Names.
    ("train.gama = 0.9", r"did you mean '(\w+)'", r"train.\1 = 0.9"),
    ("[trian]|lr = 0.1", r"did you mean '(\w+)'", r"[\1]|lr = 0.1"),
    ("train.device = 'gpu'", r"did you mean '(cuda)'", r"train.device = '\1'"),
    ("env.id = 'CartPole'", r"did you mean '(\S+)'", r"env.id = '\1'"),
    ("gamma = 0.9", r"belongs in \[train\], as (\S+)", r"\1 = 0.9"),
    (
        "[train]|learning_rate = 0.1",
        r"write (\S+), which is (\w+) under (\S+)",
        r"\1 = 0.1",
        r"\3|\2 = 0.1",
    ),
    ("train.ent_coef = 0.1", r"write (\S+), which", r"\1 = 0.1"),
    (f"{DQN}|train.buffer_size = 9000", r"write (\S+), which", rf"{DQN}|\1 = 9000"),
    ("train.batch_size = 64", r"a batch is (\S+) . (\S+);", r"\1 = 8|\2 = 8"),
    # What is missing.
    ("-algorithm", r'write (algorithm = "\w+") before', r"\1"),
    ("-stop", r"such as (steps = \S+) under (\[stop\])", r"-stop|\2|\1"),
    ("-env", r"with one of: (\S+),", r"env.id = '\1'"),
    (
        "-env|algorithm = 'bc'|data.time_limit = 5",
        'write (train) = "PATH"',
        r"-env|algorithm = 'bc'|data.time_limit = 5|data.\1 = 'log.jsonl'",
    ),
    ("train.lr = { start = 1, end = 0 }", r"write it as (\{.*\})", r"train.lr = \1"),
    # Keys that conflict.
    ("env.id = 'CartPole-v1'|env.gymnasium = 'CartPole-v1'", "remove one", ""),
    ("env.id = 'CartPole-v1'|env.vector = true", "env.vector does not apply.*remove it", ""),
    (
        "env = { id = 'CartPole-v1', params.max_episode_steps = { start = 9, end = 99, "
        "steps = 9 } }",
        "add (whole = true) to its schedule",
        r"env = { id = 'CartPole-v1', params.max_episode_steps = { start = 9, end = 99, "
        r"steps = 9, \1 } }",
    ),
    (
        "rollout = { envs = 2, lanes = 4 }",
        "lower rollout.lanes or raise rollout.envs",
        "rollout = { envs = 2, lanes = 2 }",
        "rollout = { envs = 4, lanes = 4 }",
    ),
    (
        "train = { backend = 'fused', device = 'cuda' }",
        r"train.backend to (\S+), or use no GPU",
        r"train = { backend = \1, device = 'cuda' }",
        "train.backend = 'fused'",
    ),
    (
        "train.backend = 'fused'|model.memory = 'gru'",
        r"train.backend to (\S+)",
        r"train.backend = \1|model.memory = 'gru'",
    ),
    (
        "train.gpus = 1",
        r"train.device to (\S+) or train.gpus to (0)",
        r"train = { gpus = 1, device = \1 }",
        r"train.gpus = \2",
    ),
    (
        "train = { gpus = 0, device = 'cuda' }",
        r"raise train.gpus or set train.device to (\S+)",
        "train = { gpus = 0.5, device = 'cuda' }",
        r"train = { gpus = 0, device = \1 }",
    ),
    (
        "train = { gpus = 1.5, device = 'cuda' }",
        "use a whole number, or at most (1)",
        "train = { gpus = 2, device = 'cuda' }",
        r"train = { gpus = \1, device = 'cuda' }",
    ),
    (
        "train.precision = 'tf32'",
        r"train.device to (\S+) or train.precision to (\S+)",
        r"train = { precision = 'tf32', device = \1 }",
        r"train.precision = \2",
    ),
    (
        "rollout.cpus = 0",
        "raise rollout.cpus or rollout.gpus",
        "rollout.cpus = 0.5",
        "rollout = { cpus = 0, gpus = 0.5 }",
    ),
    (
        "rollout = { envs = 60000, steps = 1000 }",
        "lower rollout.envs or rollout.steps",
        "rollout = { envs = 6000, steps = 1000 }",
        "rollout = { envs = 60000, steps = 100 }",
    ),
    (
        "rollout = { envs = 10000, steps = 1000, lanes = 1 }",
        "raise rollout.lanes",
        "rollout = { envs = 10000, steps = 1000, lanes = 2 }",
    ),
    (
        "model.hidden = [6000, 6000]|rollout.lag = 16",
        "model.hidden smaller or lower rollout.lag",
        "model.hidden = [600, 600]|rollout.lag = 16",
        "model.hidden = [6000, 6000]|rollout.lag = 0",
    ),
    ("model.standardize_frames = true", "or set it to (false)", r"model.standardize_frames = \1"),
    ("model.convolutions = 'atari'", r"set (model.convolutions = \[\])", r"\1"),
    (
        "train.tau = 0.1",
        'only for algorithm "(sac)" or "td3".*remove the key',
        "",
        f"{SAC}|train.tau = 0.1",
    ),
    (f"{DQN}|train.entropy = 0.1", "remove the key", DQN),
    ("estimate.lr = 0.1", "remove the key", ""),
    # Algorithms.
    (f"{DQN}|env.id = 'Pendulum-v1'", r'use ("\w+")', r"algorithm = \1|env.id = 'Pendulum-v1'"),
    (
        f"{DQN}|env.gymnasium = 'envs.py:Unbounded'",
        r'use ("\w+")',
        r"algorithm = \1|env.gymnasium = 'envs.py:Unbounded'",
    ),
    ("algorithm = 'sac'", r'use ("\w+")', r"algorithm = \1"),
    (
        "algorithm = 'sac'|env.gymnasium = 'envs.py:Unbounded'",
        r'or use ("\w+")',
        r"algorithm = \1|env.gymnasium = 'envs.py:Unbounded'",
    ),
    (
        f"{SAC}|train.target_entropy = 5",
        r"more than (\S+) nats; ask for less",
        f"{SAC}|train.target_entropy = 0.69",
    ),
    (
        f"{DQN}|model.memory = 'gru'",
        r'remove model.memory, or use algorithm ("\w+")',
        DQN,
        r"algorithm = \1|model.memory = 'gru'",
    ),
    (
        f"{DQN}|train.replay_rows = 9",
        r"raise train.replay_rows to (\d+)",
        rf"{DQN}|train.replay_rows = \1",
    ),
    (
        f"{DQN}|train.replay_megabytes = 1",
        r"lower train.replay_rows to (\d+), or raise",
        rf"{DQN}|train = {{ replay_megabytes = 1, replay_rows = \1 }}",
        f"{DQN}|train.replay_megabytes = 9",
    ),
    (
        "algorithm = 'a3c'|train.normalize_rewards = true",
        r"use (\S+) instead",
        r"algorithm = 'a3c'|\1 = 0.1",
    ),
    (
        "algorithm = 'impala'|train.max_trace = 2",
        "or raise train.max_ratio",
        "algorithm = 'impala'|train = { max_trace = 2, max_ratio = 2 }",
    ),
    # Logs.
    ("algorithm = 'cql'", r"in place of \[env\], write train", f"algorithm = 'cql'|{LOGS}"),
    (
        LOGS,
        r'use ("\w+"), ("\w+"), ("\w+") or ("\w+")',
        *(rf"algorithm = \{n}|{LOGS}" for n in "123"),
        rf"algorithm = \4|{LOGS}|data.action_low = 0|data.action_high = 1"
        "|data.actions_normalized = false",
    ),
    (f"{DQN}|{LOGS}|rollout.lag = 2", "remove the key", f"{DQN}|{LOGS}"),
    (
        f"{DQN}|-env|data.train = 'dones.jsonl'",
        r"set (data.time_limit = 3), .* set (data.time_limit = 0)",
        *(rf"{DQN}|-env|data.train = 'dones.jsonl'|\{n}" for n in "12"),
    ),
    (
        f"{DQN}|{LOGS}|evaluation.every = 1",
        "add test = .* or set evaluation.every to (0)",
        f"{DQN}|{LOGS}|evaluation.every = 1|data.test = 'other.jsonl'",
        rf"{DQN}|{LOGS}|evaluation.every = \1",
    ),
    (f"{DQN}|{LOGS}|policies.a = {{}}", r"remove \[policies\]", f"{DQN}|{LOGS}"),
    # Policies.
    ("policies.a.train = false", "set (train = true) in one", r"policies.a.\1"),
    (
        "policies.a.every = 5",
        'add versions_of = "POLICY"',
        "policies.b = {}|policies.a = { every = 5, versions_of = 'b' }|agents.'*' = ['a', 'b']",
    ),
    (TWO, r"say who plays whom in \[agents\]", f"{TWO}|agents.'*' = ['a', 'b']"),
    (f"{TWO}|agents.'*' = 'a'", r"give it one in \[agents\]", f"{TWO}|agents.'*' = ['a', 'b']"),
    (
        "policies.a = {}|policies.b = { random = true, train = true }|agents.'*' = 'a'",
        "remove the key train",
        "policies.a = {}|policies.b.random = true|agents.'*' = 'a'",
    ),
    ("agents.'*' = 'random'", r'give one ("\w+") in', r"agents.'*' = \1"),
    # Python environments.
    (
        "env.gymnasium = 'envs.py:vector'",
        "set (env.vector = true)",
        r"env.gymnasium = 'envs.py:vector'|\1",
    ),
    (
        "env = { gymnasium = 'envs.py:vector', vector = true, save_state = true }",
        "remove env.save_state",
        "env = { gymnasium = 'envs.py:vector', vector = true }",
    ),
    (
        "env = { gymnasium = 'CartPole-v1', python = 'venv/python' }",
        r'in full, such as (".*")',
        r"env = { gymnasium = 'CartPole-v1', python = \1 }",
    ),
]

TRAINS = "-study.metric|-trial.command|-space|space.'train.lr'.uniform = [0, 1]|trial.job = "

STUDIES = [
    (
        "-trial.command|trial.cpus = 1",
        r"or (command = \[.*\])",
        r"-space|space.lr.uniform = [0, 1]|-trial.command|trial.\1",
    ),
    ("-study.metric", 'write (metric = "NAME")', r"study.\1"),
    ("-study.trials", r"such as (trials = \d+)", r"study.\1"),
    ("study.num_samples = 3|-study.trials", r"write (\S+), which", r"\1 = 3"),
    ("asha = {}|median = {}", r"keep (\S+) or (\S+)", r"\1", r"\2"),
    (
        "study.search = 'grid'",
        "list its values as .* or choose another",
        "study.search = 'grid'|space.x.choice = [0, 1]",
        "study.search = 'random'",
    ),
    ("median.time = 'step'", r"such as (every = \d[\d_]*)", r"median = { time = 'step', \1 }"),
    (
        "asha = { grace = 5, max_t = 2 }",
        "lower one or raise the other",
        "asha = { grace = 2, max_t = 2 }",
        "asha = { grace = 5, max_t = 5 }",
    ),
    (
        "space.x = [1, 2]",
        r"write \{ choice = \[...\] \}, or \{ uniform",
        "space.x = { choice = [1, 2] }",
        "space.x = { uniform = [1, 2] }",
    ),
    ("space.x = 1", r"\{ choice = \[VALUE\] \} to fix it", "space.x = { choice = [1] }"),
    ("space.x.choice = 'tanh'", r"write it as (\[.*\])", r"space.x.choice = \1"),
    ("space.x.choice = [1, 1]", "list each value once", "space.x.choice = [1]"),
    ("space.x.uniform = [1, 0]", "put the lower end first", "space.x.uniform = [0, 1]"),
    (
        "space.x.uniform = [0,1, 0,5]",
        "with a point; for a list of values, use (choice)",
        "space.x.uniform = [0.1, 0.5]",
        r"space.x.\1 = [0, 1, 5]",
    ),
    ("space.x.log_uniform = [-6, -3]", r"such as (\[.*\])", r"space.x.log_uniform = \1"),
    ("space.x.log_int = [0, 3]", r"such as (\[.*\])", r"space.x.log_int = \1"),
    ("space.x.loguniform = [1, 3]", r"did you mean '(\w+)'", r"space.x.\1 = [1, 3]"),
    (
        "trial.command = ['echo', '{X}']",
        r"did you mean '(\w+)'",
        r"trial.command = ['echo', '{\1}']",
    ),
    (
        "trial.command = ['awk', '{print}', '{x}']",
        r"write (\{\{) or (\}\})",
        r"trial.command = ['awk', '\1print\2', '{x}']",
    ),
    (
        "trial.command = 'echo {x}'",
        r"write it as (\[.*\])",
        r"-space|space.lr.uniform = [0, 1]|trial.command = \1",
    ),
    ("trial.env = 'A=1'", r"write it as (\{.*\})", r"trial.env = \1"),
    ("trial.env.ROLLQ_DIR = 'a'", "leave it out", ""),
    ("trial.pattern = '('", "Write one like ('.*?')", r"trial.pattern = \1"),
    (r'trial.pattern = "(\S+)"', "in (')single quotes", r"trial.pattern = \1(\\S+)\1"),
    ("trial.memory_limit = 'much'", r"like (\w+) or", r"trial.memory_limit = '\1'"),
    (
        "trial.command = ['sh', 'program', '{x}']",
        "add it to (trial.files)",
        r"trial.command = ['sh', 'program', '{x}']|\1 = ['program']",
    ),
    (
        f"{TRAINS}'online.toml'|trial.set = 3",
        r"write it as (\{.*\})",
        rf"{TRAINS}'online.toml'|trial.set = \1",
    ),
    (
        f"{TRAINS}'online.toml'|trial.set.rollout.record = 'a'",
        "remove rollout.record",
        f"{TRAINS}'online.toml'",
    ),
    (
        f"{TRAINS}'online.toml'|study.metric = 'evaluation/return_mean'",
        r"give it (\S+) above 0, .* such as (\w+)",
        rf"{TRAINS}'online.toml'|study.metric = 'evaluation/return_mean'|trial.set.\1 = 1",
        rf"{TRAINS}'online.toml'|study.metric = '\2'",
    ),
    (
        f"{TRAINS}'offline.toml'",
        r'write (metric = "\S+") under .*, and give the job a (\S+)',
        rf"{TRAINS}'offline.toml'|study.\1|trial.set.\2 = 'other.jsonl'",
    ),
    (
        f"{TRAINS}'offline.toml'|study.metric = 'estimate.dr'",
        r"it needs (\S+), and",
        rf"{TRAINS}'offline.toml'|study.metric = 'estimate.dr'|trial.set.\1 = 'other.jsonl'",
    ),
    (
        f"{TRAINS}'offline.toml'|study.metric = 'estimate.dr'|"
        f"trial.set.data.test = 'other.jsonl'|space.'train.gamma'.uniform = [0, 1]",
        r"take it out of \[space\]",
        f"{TRAINS}'offline.toml'|study.metric = 'estimate.dr'|trial.set.data.test = 'other.jsonl'",
    ),
]
