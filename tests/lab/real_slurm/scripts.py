"""The scripts that both systems run. Each is a header and a body, and prints nothing that depends on timing."""

import random

NAMES = """
JOB_NAME JOB_NUM_NODES NNODES JOB_NODELIST NODELIST NTASKS NPROCS NTASKS_PER_NODE TASKS_PER_NODE CPUS_PER_TASK PROCID
LOCALID NODEID GTIDS GPUS GPUS_PER_NODE GPUS_PER_TASK GPUS_ON_NODE MEM_PER_NODE JOB_PARTITION STEP_ID STEP_NODELIST
STEP_NUM_NODES STEP_NUM_TASKS STEP_TASKS_PER_NODE ARRAY_TASK_ID ARRAY_TASK_COUNT ARRAY_TASK_MIN ARRAY_TASK_MAX
ARRAY_TASK_STEP
"""
VALUES = " ".join(f"{name}=${{SLURM_{name}-}}" for name in NAMES.split())
SHOW = f"""echo "$1 on $SLURMD_NODENAME=$(hostname) cuda=${{CUDA_VISIBLE_DEVICES-}} {VALUES}"\n"""
EVERY_RANK = "sh show.sh script; srun sh show.sh rank"
WRITTEN = {
    "narrowed steps in a row": (
        "-N2 -n4",
        "srun -n1 -N1 sh show.sh one; srun -N2 -n2 sh show.sh two; srun -N1 -n2 -w node-1 sh show.sh last",
    ),
    "one task for each node": ("-N2 --ntasks-per-node=2", "srun --ntasks-per-node=1 -n2 sh show.sh each"),
    "cyclic ranks": ("-N2 -n4", "srun -m cyclic sh show.sh rank"),
    "steps side by side": (
        "-N2 -n2",
        'for n in 0 1; do srun --exclusive -N1 -n1 sh -c "touch $SLURM_JOB_ID-$n; '
        'until [ -e $SLURM_JOB_ID-$((1 - n)) ]; do sleep 0.1; done; hostname" & done; wait',
    ),
    "the caller's variables and folder": (
        "-N2",
        "export WORD='a  b'; hidden=1; mkdir -p sub; cd sub; srun sh -c 'echo \"$WORD $hidden ${PWD##*/}\"'",
    ),
    "labels": ("-N2 -n4", "srun -l sh -c 'echo out; printf \"no newline\"'"),
    "the highest exit code": ("-N2 -n4", "srun sh -c 'exit $SLURM_PROCID' 2>/dev/null; echo code $?; exit 5"),
    "a signal's exit code": ("-N1", "srun sh -c 'kill -9 $$' 2>/dev/null; echo code $?"),
    "a missing program": ("-N1", "srun ./missing 2>/dev/null; echo code $?"),
    "one failure ends all": (
        "-N2",
        "srun -K sh -c '[ $SLURM_PROCID = 0 ] || sleep 600; exit 3' 2>/dev/null || echo ended",
    ),
    "errexit": ("-N1", "set -e; srun false 2>/dev/null; echo not reached"),
    "input reaches every rank": ("-N2", "echo word | srun cat"),
    "a file for each rank": ("-N2 -J files", "srun -o %x-%2t-%n.txt hostname; sleep 1; grep . files-*.txt"),
    "host lists": ("-N2", "scontrol show hostnames; scontrol show hostnames 'gpu[01-03,7],x'"),
    "an array": ("-a 1-5:4", "sh show.sh element"),
    "quotes and comments": ("""-J "a b"\\ c --nodes 1#2 --ntasks-per-n=2""", "sh show.sh script"),
    "GPUs of a step": ("-N1 -n2 --gres=gpu:4", "srun -n1 --gres=gpu:2 sh show.sh rank"),
}


def generated(seed):
    """Returns a header that fits two nodes of two CPUs and four GPUs."""
    pick = random.Random(seed).choice
    nodes, each = pick([1, 2, 2]), pick([1, 2])
    tasks = nodes * each
    layouts = [
        f"--nodes={nodes} --ntasks-per-node={each}",
        f"-N{nodes} -n {tasks}",
        f"-n{tasks} --tasks-per-node {each}",
    ]
    layout = pick([*layouts, f"-N {nodes}"] if each == 1 else [*layouts, f"-N{nodes} --ntasks={tasks - nodes + 1}"])
    cpus = pick(["", f"-c {2 // each}"])
    gpus = pick(["", "--gres=gpu:2", "--gres gpu", "--gpus-per-node=4", *["--gpus-per-task=2"] * (layout in layouts)])
    return " ".join([layout, cpus, gpus, pick(["", "--mem=1G", "--mem 600"]), pick(["", "-t 5:00", "-J named"])])


CASES = WRITTEN | {f"header {seed}": (generated(seed), EVERY_RANK) for seed in range(30)}
