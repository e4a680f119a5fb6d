"""How the scheduler learns that a task's volume does not answer.

A supervisor cannot write that to the volume, has no rights in the cluster, and may itself hang, since it runs from
the volume. So the kubelet asks it, with a readiness probe, and silence is an answer too.
"""

from jobkit.model import VOLUME_CLAIM, Json
from jobkit_platform.common.portable.protocol import PROBE_PORT

PROBE = {
    "httpGet": {"port": PROBE_PORT},
    "initialDelaySeconds": 1,
    "periodSeconds": 5,
    "timeoutSeconds": 5,
    "failureThreshold": 2,
}


def is_probed(main: Json) -> bool:
    """Return whether a template leaves its container's readiness to us."""
    return not main.get("readinessProbe") and not main.get("startupProbe")


def watch(pod_spec: Json) -> Json:
    """Add the probe to a pod, and return what its supervisor must know to watch the volumes."""
    main = pod_spec["containers"][0]
    claims = {it["name"]: it.get("persistentVolumeClaim") or {} for it in pod_spec.get("volumes") or []}
    shared = {
        mount["mountPath"]: claim["claimName"]
        for mount in main.get("volumeMounts") or []
        if (claim := claims.get(mount["name"])) and claim["claimName"] != VOLUME_CLAIM
        if not claim.get("readOnly") and not mount.get("readOnly")
    }
    if not is_probed(main):
        return {"sharedVolumes": shared}
    main["readinessProbe"] = PROBE
    return {"sharedVolumes": shared, "probePort": PROBE_PORT}
