#!/bin/bash
# Runs the client, and with it the scheduler, as a job of its own, off the login node:
#   sbatch client.sbatch extra-trees data.parquet --target price --out model.windfirm
# If the job is requeued or submitted again, the fit resumes from its checkpoint.
#SBATCH --job-name=windfirm-client
#SBATCH --cpus-per-task=2
#SBATCH --mem=16G
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

cluster=${WINDFIRM_CLUSTER:-slurm.yaml}
checkpoint=${WINDFIRM_CHECKPOINT:-windfirm-checkpoint}
# The workers' jobs must not inherit this job's memory request.
unset SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU

exec windfirm fit "$@" --cluster "$cluster" --checkpoint "$checkpoint"
