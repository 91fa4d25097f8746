#!/usr/bin/env bash
# One rollq worker for each element of a Slurm array:
#
#   sbatch --array=1-50 worker.sbatch worker.toml [FLAGS]...
#
#SBATCH --job-name=rollq-worker
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
# Five minutes before its time ends, it finishes its tasks and takes no more.
#SBATCH --signal=B:USR1@300
set -euo pipefail

exec "${WORKER:-rollq-worker}" --cpus "$SLURM_CPUS_PER_TASK" \
  --name "slurm-$SLURM_JOB_ID" --profile "$@"
