"""The programs that run in the cluster, each in its folder. They share `common`, and do not import each other."""
