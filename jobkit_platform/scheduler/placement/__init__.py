"""Who starts next, and where. Pure: no Kubernetes, no I/O, an injected clock.

From the bottom up: `pool` counts what each node has left; `buddy` hands out physical cells; `shares` holds what each
virtual cluster is granted; `allocator` keeps those three in step; `placer` seats one gang; `preemption` and `forecast`
ask what would fit if jobs left; `claims` has them leave; `turns` decides who may pass whom; `queue` ties it all
together.
"""
