"""PID 1 of every task: passes the halt signal on, keeps the log, and fences off older attempts.

It is copied out of this package to run on an interpreter of its own inside users' images, so it imports only
the standard library, and its neighbours relatively.
"""
