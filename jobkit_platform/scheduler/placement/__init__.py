"""Decides who starts next, and where. It is pure: no Kubernetes, no I/O, and an injected clock.

From the bottom up: `pool` counts what each node has left, and `buddy` hands out physical cells. `shares` holds what
each virtual cluster is granted, and `allocator` keeps those three in step. `placer` reserves room for one gang.
`preemption` and `forecast` ask what would fit if jobs left, and `claims` has them leave. `tickets` orders the waiting
jobs, `admission` decides who may pass a job that is blocked, and `queue` ties it all together.
"""
