# What a job's pod templates may hold. templates/admission-templates.yaml turns each rule into a validation.
#
# `each` names what the rule looks at, as `it`. `allow` lists the only fields that it may set; or `find` is a CEL
# expression that lists what is wrong with it. The findings take the place of %s in the message.

- name: podFields
  each: pods
  allow: [
    containers, initContainers, volumes, imagePullSecrets, securityContext, runtimeClassName, os,
    nodeSelector, tolerations, affinity, topologySpreadConstraints,
    hostAliases, dnsConfig, dnsPolicy, enableServiceLinks,
    restartPolicy, terminationGracePeriodSeconds, activeDeadlineSeconds,
  ]
  message: >-
    A job's template may not set %s: the queue places tasks, and they run with no rights on the host or in the cluster.
    Remove that. To choose hardware or go first, use the job's sku, pinnedCell or priority.

- name: runtimeClass
  each: pods
  find: "[it.?runtimeClassName.orValue('')].filter(name, !(name in ['', 'nvidia']))"
  message: A job may not use the runtime class %s. Remove runtimeClassName.

- name: containerFields
  each: containers
  allow: [
    name, image, imagePullPolicy, command, args, workingDir, env, envFrom, ports, resources, volumeMounts,
    securityContext, lifecycle, livenessProbe, readinessProbe, startupProbe, restartPolicy,
    terminationMessagePath, terminationMessagePolicy, stdin, stdinOnce, tty,
  ]
  message: A job's container may not set %s. Remove that, or mend its spelling.

- name: securityFields
  each: securityContexts
  allow: [
    runAsUser, runAsGroup, runAsNonRoot, fsGroup, fsGroupChangePolicy, supplementalGroups, supplementalGroupsPolicy,
    readOnlyRootFilesystem, allowPrivilegeEscalation, capabilities, seccompProfile,
  ]
  message: A job's securityContext may not set %s, since tasks share their hosts with other users. Remove that.

- name: capabilities
  each: securityContexts
  # Those of the baseline Pod Security standard.
  find: >-
    it.?capabilities.?add.orValue([]).filter(name, !(name in [
    'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'SETFCAP',
    'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']))
  message: A job may not add the capability %s, since tasks share their hosts with other users. Remove it.

- name: seccomp
  each: securityContexts
  find: "[it.?seccompProfile.?type.orValue('RuntimeDefault')].filter(kind, kind != 'RuntimeDefault')"
  message: A job may not use the seccomp profile %s. Use RuntimeDefault, or remove seccompProfile.

- name: hostPorts
  each: containers
  find: >-
    ['hostPort', 'hostIP'].filter(field,
    it.?ports.orValue([]).exists(port, field in port && port[field] != 0 && port[field] != ''))
  message: >-
    A job's port may not set %s, since tasks share their hosts with other users. Remove that: tasks reach each other
    by name, and you reach them with `kubectl port-forward`.

# The kubelet makes these connections, from the host's own address.
- name: probeHosts
  each: containers
  find: >-
    [it.?livenessProbe, it.?readinessProbe, it.?startupProbe, it.?lifecycle.?postStart, it.?lifecycle.?preStop]
    .map(action, action.?httpGet.?host.orValue('') + action.?tcpSocket.?host.orValue('')).filter(host, host != '')
  message: A job's probes and hooks may reach only their own task, not %s. Remove `host`.

# A task that took every share of it would keep other users' gangs off the host.
- name: ownResources
  each: containers
  find: >-
    !has(it.resources) || type(it.resources) != map ? [] : ['requests', 'limits'].filter(kind, kind in it.resources
    && type(it.resources[kind]) == map && 'jobkit.dev/infiniband' in it.resources[kind])
  message: A job's %s may not name jobkit.dev/infiniband. Remove it, since gangs get InfiniBand without asking.

- name: volumeTypes
  each: volumes
  allow: [name, persistentVolumeClaim, emptyDir, configMap, secret, downwardAPI, projected]
  message: >-
    A job may not use a volume of type %s, which could reach other users' files. Use a persistentVolumeClaim, emptyDir,
    configMap, secret or downwardAPI. Your own volume is at /jobkit, and your operator can grant shared ones.

- name: projectionTypes
  each: volumes
  find: >-
    it.?projected.?sources.orValue([]).map(source,
    source.filter(kind, !(kind in ['configMap', 'secret', 'downwardAPI'])).join(', ')).filter(kinds, kinds != '')
  message: A job's projected volume may not hold a %s, since tasks have no rights in the cluster. Remove it.

- name: controlHost
  each: tolerations
  find: >-
    [it.?key.orValue('')].filter(key, key in ['', 'node-role.kubernetes.io/control-plane'])
    .map(key, key == '' ? 'every taint' : key)
  message: A job may not tolerate %s, which would let it onto the control host. Remove that toleration.

# kube-scheduler keeps the pods that such a term selects off the node, whoever owns them.
- name: antiAffinity
  each: antiAffinityTerms
  find: "['namespaces', 'namespaceSelector'].filter(field, field in it)"
  message: A job's podAntiAffinity may not set %s, which would keep other users' tasks off a host. Remove that.

# Services select pods by these, and the kubelet, runtimes and network plugins take orders from them.
- name: reservedKeys
  each: labelsAndAnnotations
  find: >-
    it.filter(key,
    key.matches(r'^(adaptdl/|io\.(kubernetes|containerd|cilium|katacontainers)\.|([^/]*\.)?(jobkit\.dev|kubernetes\.io|k8s\.io|cncf\.io|projectcalico\.org|cilium\.io|ovn\.org|antrea\.io|nri\.io|cri-o\.io)/)')
    && !key.matches(r'^((app|kubectl|cluster-autoscaler)\.kubernetes\.io|scheduling\.k8s\.io)/'))
  message: >-
    A job's template may not have the label or annotation %s, by which the cluster tells pods apart and sets them up.
    Remove it, or use a key of your own.

- name: serviceNames
  each: labelsAndAnnotations
  find: "[it[?'app.kubernetes.io/name'].orValue('')].filter(name, name.startsWith('jobkit-'))"
  message: A job may not call itself %s in app.kubernetes.io/name, as jobkit's own services do. Choose another name.

# A host starts an image that it already has without asking the registry who may pull it, even by a part of its ID.
- name: othersImages
  each: containers
  find: >-
    [it.?image.orValue('')].filter(image, image.startsWith('sha256:')
    || (image.startsWith(variables.usersImages) && !image.startsWith(variables.ownImages)))
  message: >-
    A job may not use the image %s, which is another user's or is named by its ID alone. Name an image of your own, or
    a public one.

# The rest is what Kubernetes would refuse in a pod, but only once the job has waited for its place. No rule is stricter.
- name: containerNames
  each: pods
  find: >-
    [it.containers + it.?initContainers.orValue([])].map(all, all.map(container, container.?name.orValue('')))
    .map(names, names.filter(name, !name.matches(variables.word) || names.indexOf(name) != names.lastIndexOf(name)))[0]
    .map(name, "'" + name + "'")
  message: >-
    A job cannot have a container %s. Give each a name of its own, of up to 63 lower-case letters and digits, with -
    between them.

- name: volumeNames
  each: pods
  find: >-
    [it.?volumes.orValue([]).map(volume, volume.?name.orValue(''))].map(names, names.filter(name,
    !name.matches(variables.word) || name == 'jobkit-volume' || names.indexOf(name) != names.lastIndexOf(name)))[0]
    .map(name, "'" + name + "'")
  message: >-
    A job cannot have a volume %s. Give each a name of its own, other than jobkit-volume, of up to 63 lower-case letters
    and digits, with - between them.

- name: portNames
  each: containers
  find: >-
    [it.?ports.orValue([]).map(port, port.?name.orValue('')).filter(name, name != '')].map(names, names.filter(name,
    size(name) > 15 || !name.matches('^[a-z0-9]+(-[a-z0-9]+)*$') || !name.matches('[a-z]')
    || names.indexOf(name) != names.lastIndexOf(name)))[0].map(name, "'" + name + "'")
  message: >-
    A job cannot have a port %s. Give each a name of its own, of up to 15 of a-z, 0-9 and single inner -, with a letter.

- name: labelSpelling
  each: labelsAndSelectors
  find: >-
    it.filter(key, !key.matches(variables.labelKey) || key.indexOf('/') > 253 || !it[key].matches(variables.labelValue))
    .map(key, "'" + key + '=' + it[key] + "'")
  message: >-
    A job cannot have the label or node selector %s. A key and a value each have up to 63 letters and digits, with -, _
    and . between them, and a key may begin with DOMAIN/.

- name: missingImages
  each: pods
  find: >-
    (it.containers + it.?initContainers.orValue([]))
    .filter(container, container.?image.orValue('') == '' && container.?name != it.containers[0].?name)
    .map(container, container.?name.orValue(''))
  message: A job's container %s has no image. Name one, since only the task's has a default.

- name: twoValues
  each: containers
  find: >-
    !has(it.env) || type(it.env) != list ? [] : it.env.filter(variable, type(variable) == map
    && has(variable.valueFrom) && variable.valueFrom != null
    && has(variable.value) && variable.value != null && variable.value != '')
    .map(variable, variable.?name.orValue(''))
  message: A job's variable %s has both value and valueFrom. Keep one.

# The scheduler adds the volumes whose names begin with jobkit-.
- name: missingVolumes
  each: pods
  find: >-
    (it.containers + it.?initContainers.orValue([])).map(container,
    !has(container.volumeMounts) || type(container.volumeMounts) != list ? '' : container.volumeMounts.filter(mount,
    type(mount) == map && has(mount.name) && !mount.name.startsWith('jobkit-')
    && !it.?volumes.orValue([]).exists(volume, volume.name == mount.name)).map(mount, mount.name).join(', '))
    .filter(names, names != '')
  message: A job cannot mount the volume %s, which its template does not have. Add it to `volumes`, or mend the name.

- name: sharedMountPaths
  each: mountLists
  find: >-
    [it.map(mount, string(mount.mountPath))]
    .map(paths, paths.filter(path, paths.indexOf(path) != paths.lastIndexOf(path)))[0]
  message: A job's container cannot have two mounts at %s. Choose another place for one.

- name: subPaths
  each: mountLists
  find: >-
    it.map(mount, ['subPath', 'subPathExpr'].filter(key, key in mount && type(mount[key]) == string
    && mount[key].matches(r'^/|(^|/)\.\.(/|$)')).map(key, mount[key]).join(', ')).filter(paths, paths != '')
  message: A job cannot mount %s. A subPath must lie inside the volume, with no leading / and no `..`.
