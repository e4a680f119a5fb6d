"""The device plugin through which gangs get a host's InfiniBand devices, with no capability and no host path."""
