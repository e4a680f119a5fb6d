"""Lets a job's tasks start commands in each other, for srun and mpirun. It needs no SSH, no account and no root.

What is started is below the other task's supervisor, so a halt reaches it there.
"""
