protocolVersion: 2
name: Birds_PAI
type: job
version: 1.0
jobRetryCount: 2
parameters:
  rate: 0.10
  layers: [64, 32]
  fast: True
  note: "$(HOME) <% $parameters.rate %>"
secrets:
  api: {token: "t0ken'$(x)"}
  registry: pa55word
prerequisites:
  - type: dockerimage
    name: birds
    uri: images.test/birds:1
    auth:
      username: reader
      password: <% $secrets.registry %>
      registryuri: images.test
  - type: data
    name: pictures
    uri: [/mnt/a, /mnt/b]
  - type: script
    name: greet
    plugin: com.microsoft.pai.runtimeplugin.cmd
    callbacks:
      - event: taskStarts
        commands: [echo prerequisite]
taskRoles:
  ps_server:
    dockerImage: birds
    completion: {minSucceededInstances: -1}
    resourcePerInstance: {cpu: 2, memoryMB: 2048, gpu: 0}
    commands: [sleep infinity]
  worker:
    instances: 3
    dockerImage: birds
    data: pictures
    prerequisites: [greet]
    completion: {minFailedInstances: 2, minSucceededInstances: 2}
    extraContainerOptions: {shmMB: 256}
    resourcePerInstance:
      cpu: 4
      memoryMB: 8192
      gpu: 1
      ports: {sync: 2}
    commands:
      - echo <% $parameters.rate %> <% $parameters.layers %> <% $parameters.fast %> <% $data.uri[1] %>
      - echo '<% $parameters.note %>' $PWD
      - |
        cat <<'END'
        $<% $secrets.api.token %>
        END
deployments:
  - name: usual
    taskRoles:
      worker:
        preCommands: [cd /]
        postCommands: [echo deployment]
defaults:
  deployment: usual
extras:
  storages:
    - {name: datasets, mountPath: /data}
  hivedScheduler:
    jobPriorityClass: prod
    taskRoles:
      worker: {skuType: null, skuNum: 1}
  com.microsoft.pai.runtimeplugin:
    - plugin: ssh
      parameters: {jobssh: true}
    - plugin: tensorboard
      parameters:
        port: 6006
        logdir: {path: /mnt/my logs}
    - plugin: cmd
      taskroles: [worker]
      failurePolicy: ignore
      parameters:
        preCommands: ["false", echo skipped]
        postCommands: [echo plugin]
