"""jobkit-maintenance, which runs on the control host from timers and playbooks.

Role `maintenance` copies this folder there, so it imports only itself and the standard library of Python 3.9.
"""
