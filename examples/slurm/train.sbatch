#!/bin/bash
# cd examples/slurm && jobkit submit train.sbatch
#SBATCH --job-name=line
#SBATCH --partition=batch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=00:20:00
#SBATCH --output=logs/%x-%j.out
set -euo pipefail

module load cuda/12.4
source ~/miniconda3/etc/profile.d/conda.sh
conda activate research

first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 1 \
  --rdzv-id "$SLURM_JOB_ID" --rdzv-backend c10d --rdzv-endpoint "$first:29500" train.py "$@"
echo "the script has ended"
