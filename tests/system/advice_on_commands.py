"""Command lines that give advice, the advice, and the command lines that follow it.

A row is a shell script, a regular expression for the advice, and a script for each way in which the
advice can be followed. In those, `$1` is what the expression's first group matched. They run in a
copy of the folder that the fixture `home` makes.
"""

TRAIN, RESUME = "rollq train online.toml", "rollq train run --resume"
LONGER = "--set stop.updates=3"
EVAL = "rollq eval --episodes 1"
TUNE = "rollq tune study.toml"
NAN = "--set train.lr=1e30 --set stop.updates=9"
HUGE = "--set train.reward_scale=1e30"
DQN = f"{TRAIN} --set algorithm=dqn"
REPLAY = f"{DQN} --set train.learning_starts=0"

LOCAL = [
    # Arguments.
    ("rollq trian online.toml", r"did you mean '(\w+)'", "rollq $1 online.toml"),
    ("rollq", "`(rollq --help)` explains", "$1"),
    (f"{TRAIN} --set seed", r"such as (--set \S+)", f"{TRAIN} $1"),
    (
        f"{TRAIN} --set train.lr.end=0",
        r"Add (--set \S+=)N, .* with (--set \S+=)NUMBER",
        f"{TRAIN} --set train.lr.end=0 ${{1}}9",
        f"{TRAIN} --set train.lr.end=0 ${{2}}0.1",
    ),
    (
        f"{TRAIN} --devices first",
        r"such as (\S+), or (none); .* such as (\S+);",
        *(f"{TRAIN} --devices ${n}" for n in "123"),
    ),
    (f"{TRAIN} --set rollout.cpus=999", "ask for less", f"{TRAIN} --set rollout.cpus=1"),
    (f"TMPDIR=nowhere {TRAIN}", "set TMPDIR to a writable folder", f"TMPDIR=. {TRAIN}"),
    ("rollq train study.toml", "run it with (rollq tune)", "$1 study.toml"),
    ("rollq tune online.toml", "run it with (rollq train)", "$1 online.toml"),
    # Run folders.
    ("rollq train run", "add (--resume) to continue it", "rollq train run $1"),
    (
        f"{TRAIN} --out run",
        "add (--resume) .* another folder with --out",
        f"{TRAIN} --out run $1",
        f"{TRAIN} --out new",
    ),
    (f"{TRAIN} --resume", "add (--out) DIR", f"{TRAIN} --resume $1 run"),
    (f"{TRAIN} --out data", "choose a new or empty folder", f"mkdir new && {TRAIN} --out new"),
    (RESUME, r"to go on, add (--set \S+=)VALUE", f"{RESUME} ${{1}}3 | grep 'update 3'"),
    (
        f"{RESUME} --set seed=2",
        "Put them back, or start a new run",
        f"{RESUME} {LONGER}",
        "rollq train run/job.toml --set seed=2 --out new",
    ),
    (
        f"{RESUME} {LONGER} --set train.lr=0",
        r"with (--set train.lr=)VALUE",
        f"{RESUME} --set stop.updates=4 ${{1}}0.01",
    ),
    (
        f"echo '{{' > run/run.json; {RESUME}",
        r"replace its content with (\{.*\});",
        f'echo "$1" > run/run.json; {RESUME} {LONGER}',
    ),
    (
        f"truncate -s 99 run/checkpoints/update-00000002.ckpt; {RESUME}",
        r"opens: (\S+)\n.*try again:\n(.*)",
        f"{EVAL} $1",
        f"{TRAIN} --set model.init_from=$1",
        f'eval "$2"; {RESUME}',
    ),
    (f"rm run/checkpoints/update-*; {EVAL} run", r"to use its best one, name (\S+)", f"{EVAL} $1"),
    (
        f"{REPLAY} --out q; rm -r q/replay; rollq train q --resume {LONGER}",
        "start a new run from these weights.* with (model.init_from)",
        f"{REPLAY} --set $1=q",
    ),
    (
        f"{TRAIN} --out new --set rollout.record=new",
        r"such as (\S+)",
        f"{TRAIN} --out new --set rollout.record=$1",
    ),
    # Training that goes wrong.
    (
        f"{TRAIN} --out new {NAN}",
        r"Lower train.lr(?s:.*)checkpoint: (rollq .*)",
        "$1 --set train.lr=0.001",
    ),
    (
        f"{TRAIN} {HUGE}",
        r"start anew with a lower (\S+)(?s:.*)anew with (\S+) = (\S+)",
        f"{TRAIN} --set $1=1 --set $2=$3",
    ),
    (
        DQN,
        "later stop, or lower (train.learning_starts)",
        f"{DQN} --set stop.updates=130",
        f"{DQN} --set $1=0",
    ),
    # Old weights.
    (
        f"{TRAIN} --set model.init_from=run --set 'model.hidden=[8]'",
        r"layers (\[.*?\]).* make \[model\]",
        f'{TRAIN} --set model.init_from=run --set "model.hidden=$1"',
    ),
    (
        f"{REPLAY} --set model.init_from=run --set model.activation=tanh",
        "use that run's algorithm",
        f"{TRAIN} --set model.init_from=run",
    ),
    (
        f"{TRAIN} --set model.init_from=run --set model.observation_filter=mean_std",
        r"set (\S+) = (\S+)",
        f"{TRAIN} --set model.init_from=run --set $1=$2",
    ),
    (
        f"{TRAIN} --set model.init_from=pair",
        r"Choose one with (\S+)",
        f"{TRAIN} --set model.init_from=pair --set $1=a",
    ),
    # Evaluating and exporting.
    (
        f"{EVAL} run --set train.lr=1",
        r"the ones that do are (seed), .* and (\S+)",
        f"{EVAL} run --set $1=2 --set $2=fused",
    ),
    (
        f"{EVAL} cloned",
        r"as in (--set \S+) or .* with `(rollq estimate)`",
        f"{EVAL} cloned $1",
        "$2 cloned --data other.jsonl",
    ),
    ("rollq estimate cloned", "with (--data) PATH", "rollq estimate cloned $1 other.jsonl"),
    (
        "rollq estimate cloned --data log.jsonl",
        r"raise (estimate.max_rounds)",
        "rollq estimate cloned --data log.jsonl --set $1=2000",
    ),
    (
        "cp other.jsonl log.jsonl; rollq train offline.toml --out cloned --resume",
        "start a new run with (model.init_from)",
        "rollq train offline.toml --set $1=cloned",
    ),
    (
        "rollq export run",
        r"with (--\w+) FILE, (--\w+) FILE or (--\w+) FILE",
        "rollq export run $1 a $2 b $3 c",
    ),
    ("rollq export run --onnx data", r"name one, such as (\S+)", "rollq export run --onnx $1"),
    (
        "rollq export run --onnx run/job.toml",
        r"name another, such as (\S+)",
        "rollq export run --onnx run/$1",
    ),
    ("rollq export run --onnx new/a", "make it first", "mkdir new; rollq export run --onnx new/a"),
    (
        "rollq export pair --onnx a",
        r"name one with (--policy): (\w+)",
        "rollq export pair --onnx a $1 $2",
    ),
    (
        "echo '[]' | rollq act run",
        "write an object with a list of rows",
        """echo '{"observation": [[0, 1, 0, 0]]}' | rollq act run""",
    ),
    (
        "rollq collect run --episodes 1 --out log.jsonl",
        "remove it, or choose another",
        "rm log.jsonl; rollq collect run --episodes 1 --out log.jsonl",
    ),
    ("rollq report run --out a.txt", r"must end in (\S+)", "rollq report run --out a$1"),
    # Programs.
    ("rollq run --env HOME -- true", r"write (--env \S+)", 'eval "rollq run $1 -- true"'),
    ("rollq run -- program", r"write (\./\w+)", "rollq run -- $1"),
    (
        "chmod -x program; rollq run -- ./program",
        r"with (chmod \+x)",
        "$1 program; rollq run -- ./program",
    ),
    (
        r"sed -i 's/$/\r/' program; rollq run -- ./program",
        "with Unix line ends",
        r"sed -i 's/\r//' program; rollq run -- ./program",
    ),
    ("rollq run -- cat data/a", r"add (--file \S+)", "rollq run $1 -- cat data/a"),
    (
        "cd data; rollq run --file $PWD/../program -- true",
        "give its relative path",
        "cd data; rollq run --file ../program -- ../program",
    ),
    (
        "rollq run --chdir $PWD --file program -- true",
        "leave out the folder, or the files",
        "rollq run --chdir $PWD -- ./program",
        "rollq run --file program -- ./program",
    ),
    ("rollq run --memory much -- true", r"like (\w+) or (\w+)", "rollq run --memory $2 -- true"),
    ("rollq run --out data -- true", "give --out a new one", "rollq run --out new -- true"),
    # Studies.
    ("rollq tune tuned", "add (--resume) to continue it", "rollq tune tuned $1"),
    (f"{TUNE} --resume", "add (--out) DIR", f"{TUNE} --resume $1 tuned"),
    (
        "rollq tune tuned --resume",
        r"add (--set \S+=)N",
        "rollq tune tuned --resume ${1}3 | grep '3 of 3'",
    ),
    (
        f"{TUNE} --set study.search=grid --set 'space.x={{int=[1,2]}}' --out grid; "
        f"rollq tune grid --resume",
        r"start a study with a larger \[space\]",
        f"{TUNE} --set study.search=grid --set study.trials=3 --set 'space.x={{int=[1,3]}}' |"
        f" grep '3 of 3'",
    ),
    (
        "sed -i '4s/trial/oops/' tuned/journal.jsonl; rollq tune tuned --resume",
        r"(\S+):(\d+): this record .* delete this line and all after",
        'sed -i "$2,\\$d" $1; rollq tune tuned --resume',
    ),
    (
        f"{TUNE} --set study.metric=scor --set 'trial.pattern=(?P<score>.+)'",
        r"did you mean '(\w+)'",
        f"{TUNE} --set study.metric=$1 --set 'trial.pattern=(?P<score>.+)'",
    ),
    (
        f"{TUNE} --set asha.time=step",
        r'a new study with time = "(\w+)"',
        f"{TUNE} --set asha.time=$1",
    ),
    (
        f"""{TUNE} --set 'trial.command=["echo", "1,024", "{{x}}"]'""",
        r"print one like (\S+),",
        f"""{TUNE} --set "trial.command=['echo', '$1', '{{x}}']" """,
    ),
    (
        f"""{TUNE} --devices 7 --set trial.gpus=1 --set study.trials=11 """
        f"""--set 'trial.command=["./at_ten", "{{trial}}", "{{x}}"]'""",
        "to go on: (rollq .*)",
        "$1",
    ),
]

LOSS = f"{TRAIN} --set train.loss=loss.py"


def loss(*lines):
    return "printf '%s\\n' " + " ".join(f'"{line}"' for line in lines) + f" > loss.py; {LOSS}"


def returning(name, function="postprocess(episode)"):
    return loss(f"def {function}:", f"  return {name}")


OWN = "loss(batch, out)"

WITH_TORCH = [
    (
        returning("{'rewards': -episode['reward']}"),
        r"did you mean '(\w+)'",
        returning("{'$1': -episode['reward']}"),
    ),
    (
        returning("{'action': episode['action'] + 1}"),
        "return it under another name",
        loss(
            "def postprocess(episode):",
            "  return {'next': episode['action'] + 1}",
            f"def {OWN}:",
            "  return (out['log_prob'] * batch['next']).mean()",
        ),
    ),
    (returning("out['value']", OWN), r"as with (\.mean\(\))", returning("out['value']$1", OWN)),
    (
        returning("batch['reward'].sum()", OWN),
        r'such as out\["(\w+)"\]',
        returning("out['$1'].sum()", OWN),
    ),
    (
        loss(
            f"def {OWN}:",
            "  with torch.no_grad():",
            "    v = out['value']",
            "  return (v * out['log_prob']).sum()",
        ),
        r"use (\.detach\(\))",
        returning("(out['value']$1 * out['log_prob']).sum()", OWN),
    ),
    (
        f"{returning('episode')} --set algorithm=a3c",
        r'or use "(\w+)" or "(\w+)"',
        f"{LOSS} --set algorithm=$1",
    ),
    (
        f"{returning('episode')} --out new; echo '# Edited.' >> loss.py; "
        f"rollq train new --resume {LONGER}",
        "start a new run with (model.init_from)",
        f"{LOSS} --set $1=new",
    ),
    (
        f"{TRAIN} --out new --set model.memory=gru; rollq export new --mlp a",
        r"use (--\w+)",
        "rollq export new $1 a",
    ),
    (
        f"{TRAIN} --out new --set model.file=net.pt; rollq export new --onnx a",
        r"its weights with (--\w+)",
        "rollq export new $1 a",
    ),
    (
        f"{TRAIN} --out new --set model.file=net.pt; {TRAIN} --set model.file=renamed.pt "
        f"--set model.init_from=new",
        "use the file that it was trained with, or remove",
        f"{TRAIN} --set model.file=net.pt --set model.init_from=new",
        f"{TRAIN} --set model.file=renamed.pt",
    ),
]

# Only `$AT` leads to the broker, so each command that is advised must bring its own flags.
ON_A_BROKER = [
    (
        "rollq status",
        r"name one with (--server) URL .* set (\w+) or",
        "rollq status $1 $URL",
        "env $2=$URL rollq status",
    ),
    (f"{TRAIN} --local --detach", "in place of --local", f"{TRAIN} --detach $AT"),
    (f"{TRAIN} --detach $AT", "`(.*)`; .* `(.*)`", "$1 && $2"),
    (f"{TUNE} --detach $AT", "`(.*)`; .* `(.*)`", "$1 && $2"),
    ("rollq run --detach $AT -- true", "`(.*)`; .* `(.*)`", "$1 && $2"),
    (
        "rollq run --detach --out new $AT -- true",
        "give --out to `(rollq fetch)`",
        "$1 $AT --out new $(rollq run --detach $AT -- true)",
    ),
    (
        "rollq clean $AT $(rollq run --detach --class none $AT -- true)",
        r"first run: (rollq cancel (\S+).*)",
        "$1 && rollq clean $AT $2",
    ),
    (f"rollq metrics -f $AT $({TUNE} --detach $AT)", "follow it with: (.*)", "$1"),
    (
        f"{TRAIN} $AT; rollq status onlin $AT",
        r"the nearest is '(\w+)', and `(.*)` lists",
        '$2 | grep "$1"',
    ),
    ("rollq drain nobody $AT", "'nobody'; `(.*)` lists all", "$1 | grep cpu"),
    (
        f"{TRAIN} --detach --out new --set rollout.resource_class=none $AT; "
        f"rollq train new --resume {LONGER} $AT",
        "first end it with `(.*)`",
        "$1 && rollq train new --resume --set rollout.resource_class=cpu $AT",
    ),
    (
        f"{TUNE} --detach --out new --set trial.resource_class=none $AT; "
        f"rollq tune new --resume $AT",
        "first end it with `(.*)`",
        "$1 && rollq tune new --resume --set trial.resource_class=cpu $AT",
    ),
    (
        f"rollq wait $AT $({TUNE} --detach --out new $AT); rollq tune new --resume",
        r"add the line (\S+) to the end of (\S+)",
        'echo "$1" >> $2; rollq tune new --resume',
    ),
]
