#!/bin/sh
# Runs a job on the allocation's nodes, with an embedded server. The arguments are `muster run`'s:
#
#   sbatch --nodes 4 --gpus-per-node 8 --cpus-per-gpu 8 run.sbatch --per-host gpu -- python train.py
#
#SBATCH --job-name=muster
#SBATCH --requeue
#SBATCH --open-mode=append

# Slurm takes any text for a job's name, and Muster only these characters.
name=$(printf %s "$SLURM_JOB_NAME" |
  LC_ALL=C tr -cs 'A-Za-z0-9._=,+' '-' | sed 's/^-//' | cut -c-128)

# Slurm kills everything KillWait (30 s by default) after its SIGTERM. The shorter grace leaves
# the finalizers the rest. With exec, `scancel --batch --signal` reaches Muster, which relays it.
exec muster run --name "${name:-muster}" --grace 20s "$@"
