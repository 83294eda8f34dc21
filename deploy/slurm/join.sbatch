#!/bin/sh
# Joins each of Slurm's tasks to the standing server that MUSTER_TICKET names, which keeps the
# logs and status of every run. The arguments are `muster join`'s:
#
#   sbatch --nodes 4 --ntasks-per-node 8 join.sbatch -- python train.py
#
#SBATCH --job-name=muster
#SBATCH --requeue
#SBATCH --open-mode=append

# Muster stops the other tasks when one fails, in an order that keeps the cause in view. The grace
# ends before Slurm's KillWait (30 s by default), which leaves the finalizers the rest.
exec srun --kill-on-bad-exit=0 muster join --job "$SLURM_JOB_NAME" --grace 20s "$@"
