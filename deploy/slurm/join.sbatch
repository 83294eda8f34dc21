#!/bin/sh
# Joins each of Slurm's tasks to the standing server that MUSTER_TICKET names, which keeps the
# logs and status of every run. The arguments are `muster join`'s:
#
#   sbatch --nodes 4 --ntasks-per-node 8 --gpus-per-node 8 -c 8 join.sbatch -- python train.py
#
#SBATCH --job-name=muster
#SBATCH --requeue
#SBATCH --open-mode=append

# Slurm takes any text for a job's name, and Muster only these characters.
name=$(printf %s "$SLURM_JOB_NAME" |
  LC_ALL=C tr -cs 'A-Za-z0-9._=,+' '-' | sed 's/^-//' | cut -c-128)

# A job that was submitted from another job's step has that step's variables, which srun would take
# for this job's request.
if [ -n "$SLURM_STEP_ID" ]; then
  job=$(scontrol --oneliner show job "$SLURM_JOB_ID" | grep "^JobId=$SLURM_JOB_ID ") || exit
  has() { printf %s "$job" | grep -q " $1"; }
  has "NumTasks=$SLURM_NTASKS " || unset SLURM_NTASKS SLURM_NPROCS
  has "NtasksPerN:B:S:C=$SLURM_NTASKS_PER_NODE:" || unset SLURM_NTASKS_PER_NODE
  has 'TresPerTask=[^ ]*gpu' || unset SLURM_GPUS_PER_TASK
  has TresPerNode= || unset SLURM_GPUS_PER_NODE
  has TresPerJob= || unset SLURM_GPUS
  unset SLURM_CPU_BIND SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE SLURM_MEM_PER_GPU SRUN_CPUS_PER_TASK
fi

# srun of Slurm 22.05 and 23.02 takes the job's --cpus-per-task only under this name.
for setting in $(env | sed -n 's/^SLURM_\(CPUS_PER_TASK[A-Z_0-9]*=[0-9]*\)$/SRUN_\1/p'); do
  export "${setting?}"
done

# Without this option, srun uses only the first component of a heterogeneous job.
components=
if [ "$SLURM_JOB_ID_HET_GROUP_0" = "$SLURM_JOB_ID" ]; then
  components=--het-group=0-$((SLURM_HET_SIZE - 1))
  # These are the first component's, and srun would apply them to one that has no count.
  unset SLURM_NTASKS SLURM_NPROCS
fi

# Muster stops the other tasks when one fails, in an order that keeps the cause in view. The grace
# ends before Slurm's KillWait (30 s by default), which leaves the finalizers the rest.
exec srun ${components:+"$components"} --export=ALL --kill-on-bad-exit=0 \
  muster join --job "${name:-muster}" --grace 20s "$@"
