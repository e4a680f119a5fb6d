# Needs a cell with this id, pinned to the virtual cluster `default`: see docs/virtual-clusters.md.
protocolVersion: 2
name: on_my_own_node
type: job
prerequisites:
  - {type: dockerimage, name: python, uri: "python:3.12"}
taskRoles:
  task:
    instances: 2
    dockerImage: python
    resourcePerInstance: {gpu: 1, cpu: 4, memoryMB: 8192}
    commands:
      - echo "$PAI_VIRTUAL_CLUSTER gave $PAI_RESOURCE_task"
extras:
  hivedScheduler:
    taskRoles:
      task: {pinnedCellId: node-worker2}
