---
# Which of the bundle's package repositories the host uses.
bundle_release: debian-13
