"""Pod templates on either side of Kubernetes' rules. tests/api/test_formats.py puts them to a real API server."""

MAIN = {"name": "main", "image": "a", "command": ["a"]}
FROM_NAME = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}


def pod(labels=None, main=None, others=(), volumes=("data",), **spec):
    spec |= {"containers": [MAIN | (main or {}), *others], "volumes": [{"name": it, "emptyDir": {}} for it in volumes]}
    return {"metadata": {"labels": labels or {}}, "spec": spec}


def ports(*names):
    return pod(main={"ports": [{"name": name, "containerPort": 80 + place} for place, name in enumerate(names)]})


def mounts(*extras):
    return pod(main={"volumeMounts": [{"name": "data", "mountPath": "/data"} | extra for extra in extras]})


REFUSED = [
    *((pod(main={"name": name}), "cannot be a container's name") for name in ("Main_X", "a.b", "a-", "a" * 64)),
    (pod(others=[MAIN]), "already a container 'main'"),
    (pod(initContainers=[MAIN]), "already a container 'main'"),
    (pod(volumes=["my_data"]), "cannot be a volume's name"),
    (pod(volumes=["a", "a"]), "already a volume 'a'"),
    *((ports(name), "cannot be a port's name") for name in ("a" * 16, "80", "a--b", "Http", "-a")),
    (ports("web", "web"), "already a port 'web'"),
    *((pod({key: "a"}), "cannot be a label's key") for key in ("a b", "A.com/b", "a/b/c", "/a", "a" * 64)),
    *((pod({"a": value}), "cannot be a label's value") for value in ("a b", "a/b", "_a", "a" * 64)),
    (pod(nodeSelector={"a": "b c"}), "cannot be a label's value"),
    (pod(others=[{"name": "side"}]), "side has no image"),
    (pod(initContainers=[{"name": "first"}]), "first has no image"),
    (pod(main={"env": [{"name": "A", "value": "a", **FROM_NAME}]}), "both value and valueFrom"),
    (mounts({}, {}), "already a mount at /data"),
    *((mounts({key: path}), "inside the volume") for key in ("subPath", "subPathExpr") for path in ("/a", "a/../b")),
]
ACCEPTED = [
    pod(main={"name": "0" * 63}, volumes=["1-a--b"]),
    ports("a" * 15, "8-a", "", ""),
    pod({"a.b-c/D_e.f": "", "a" * 63: "A_b.c-" + "d" * 57, f"{'a' * 253}/b": "c"}),
    pod(main={"env": [{"name": "A", "value": "", **FROM_NAME}, {"name": "A", "value": "a"}]}),
    mounts({"subPath": "a..b/..c"}, {"mountPath": "/data/", "subPath": ""}),
    pod(others=[MAIN | {"name": "data", "volumeMounts": [{"name": "data", "mountPath": "/jobkit"}]}]),
]
