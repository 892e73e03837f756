#!/usr/bin/env bash
# With rmtdist on the PATH:  sbatch deploy/slurm/run.sbatch WORKFLOW.toml [OPTIONS]
# Shortly before the time limit the run stops and the job is queued again, to resume its sweep.
#SBATCH --job-name=rmtdist
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=rmtdist-%j.log
set -u

most_restarts=10 # a single method cannot resume, and would otherwise be queued for ever

# Use the job's share of the node, not all of it.
export DASK_NUM_WORKERS="${SLURM_CPUS_PER_TASK:-1}"
mebibytes="${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * DASK_NUM_WORKERS))}"
if ((mebibytes > 0)); then
  set -- --memory "$((mebibytes * 9 / 10))MiB" "$@"
fi

out_of_time=false
trap 'out_of_time=true' USR1
rmtdist run "$@" &
run=$!
wait "$run" # a trapped signal ends the wait
status=$?

if $out_of_time; then
  kill -TERM "$run"
  wait "$run"
  status=$?
  if ((status > 128 && ${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
  fi
fi
exit "$status"
