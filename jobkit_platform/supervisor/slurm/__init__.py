"""What a Slurm batch script finds around it: its variables, its output files, srun and scontrol."""
