#!/bin/bash
# Takes the arguments of `armor run`:
#   job=$(sbatch --parsable --array=0-7 docker/array.sbatch queries.jsonl --out run)
#   sbatch --dependency="afterok:$job" --kill-on-invalid-dep=yes --wrap "armor merge run"
#SBATCH --job-name=armor
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -u
most_restarts=6

armor run "$@" --shard auto --allow-failures &
shard=$!

# USR1 warns of the time limit. TERM, from scancel or preemption, reaches armor too, and then requeueing is up to Slurm.
ended_by_slurm=
trap 'kill -TERM "$shard"' USR1
trap 'ended_by_slurm=yes' TERM

# A trap cuts `wait` short.
while kill -0 "$shard" 2>/dev/null; do wait "$shard"; done
wait "$shard"
code=$?

if [[ $code == 75 && ! $ended_by_slurm ]] && ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit "$code"
