"""The supervisor is PID 1 of every task. It passes the halt signal on, keeps the log, and fences off older attempts.

It runs inside users' images, on an interpreter of its own with a cut-down standard library. So it may import only that
library, `common.portable` and `jobkit.model.volume`. The bundle builder follows its imports to find what to copy.
"""
