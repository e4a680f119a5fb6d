# Written by `python -m scripts.references` from jobkit/model. Edit that, and run this command.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingjobs.jobkit.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: jobkit.dev
  scope: Namespaced
  names:
    kind: TrainingJob
    plural: trainingjobs
    singular: trainingjob
    shortNames:
    - tj
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Attempt
      type: integer
      jsonPath: .status.attempt
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        x-kubernetes-validations:
        - rule: self.metadata.name != 'jobkit-files'
          message: the name jobkit-files is reserved
        - rule: size(self.metadata.name) <= 52 || has(self.spec.element)
          message: a name may not be more than 52 characters long
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 61
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
          spec:
            type: object
            required:
            - roles
            x-kubernetes-validations:
            - rule: has(self.code) == has(oldSelf.code) && (!has(self.code) || self.code == oldSelf.code)
              message: a job's code cannot change; set mendedCode
            - rule: has(self.serving) == has(oldSelf.serving)
              message: a job cannot begin or cease to serve; submit a new job
            - rule: has(self.array) == has(oldSelf.array) && has(self.element) == has(oldSelf.element)
              message: a job cannot begin or cease to be an array or an element; submit a new job
            - rule: '[has(self.array), has(self.element), has(self.serving)].filter(it, it).size() <= 1'
              message: a job is at most one of an array, an element and a model server
            - rule: '!has(self.serving) || (size(self.roles) == 1 && !self.roles[0].gang && self.roles[0].restartPolicy ==
                ''Always'' && self.roles[0].replicas <= 256)'
              message: 'a job that serves has one role, of at most 256 tasks, with gang: false and restartPolicy: Always'
            properties:
              roles:
                description: They can change only while the job is Halted or Failed.
                type: array
                x-kubernetes-validations:
                - rule: self.map(role, role.name) == oldSelf.map(role, role.name)
                  message: a job's roles cannot be added, removed or renamed; submit a new job
                - rule: self.all(role, self.exists_one(other, other.name == role.name))
                  message: role names must differ
                - rule: self.map(role, role.replicas).sum() <= 4096
                  message: a job has at most 4096 tasks
                - rule: self.exists(role, role.awaited)
                  message: at least one role must be awaited
                minItems: 1
                maxItems: 32
                items:
                  type: object
                  required:
                  - name
                  - template
                  x-kubernetes-validations:
                  - rule: '!has(self.minReplicas) || (self.gang && self.minReplicas <= self.replicas)'
                    message: minReplicas needs a gang, and must not exceed replicas
                  - rule: '!has(self.minSucceeded) || self.minSucceeded <= self.replicas'
                    message: minSucceeded must not exceed replicas
                  properties:
                    name:
                      description: Its tasks are NAME-INDEX.
                      type: string
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      maxLength: 40
                    template:
                      {{- include "scheduler.podTemplateSchema" . | nindent 22 }}
                    replicas:
                      description: How many tasks.
                      type: integer
                      minimum: 1
                      maximum: 4096
                      default: 1
                    minReplicas:
                      description: Each attempt runs as many tasks as fit, from this number up to `replicas`.
                      type: integer
                      minimum: 1
                    share:
                      description: Of these resources, a task with GPUs gets its GPUs' share of the node.
                      type: array
                      maxItems: 2
                      items:
                        type: string
                        enum:
                        - cpu
                        - memory
                    sku:
                      description: The kind of hardware, as `jobkit vc ls` names it. Any, if absent.
                      type: string
                      maxLength: 253
                    pinnedCell:
                      description: A cell that is pinned to the virtual cluster.
                      type: string
                      maxLength: 253
                    group:
                      description: Each group is placed as a gang of its own. Roles that need each other belong in one group.
                      type: string
                      pattern: ^[^/]+$
                      maxLength: 63
                      default: main
                    gang:
                      description: False places each task by itself, as room comes free.
                      type: boolean
                      default: true
                    restartPolicy:
                      description: '`OnSignal` (exit codes from 128), `OnFailure` or `Always` restarts one task in place.
                        `Always` makes a service that never ends.'
                      type: string
                      enum:
                      - Never
                      - OnSignal
                      - OnFailure
                      - Always
                      default: Never
                    maxRestarts:
                      description: Restarts in place that each task may have.
                      type: integer
                      minimum: 0
                    awaited:
                      description: False for helpers, which are stopped when the other roles finish.
                      type: boolean
                      default: true
                    minSucceeded:
                      description: The job succeeds once this many of the role's tasks have.
                      type: integer
                      minimum: 1
                    maxFailed:
                      description: How many of the role's tasks may fail without failing the job.
                      type: integer
                      minimum: 0
                      default: 0
                    succeedWithFirst:
                      description: The job succeeds when the role's task 0 does.
                      type: boolean
                    failWithFirst:
                      description: The job fails when the role's task 0 does.
                      type: boolean
                    variables:
                      description: Variables whose placeholders are filled in for each task.
                      type: array
                      maxItems: 1024
                      items:
                        type: object
                        required:
                        - name
                        - value
                        properties:
                          name:
                            description: The name, with placeholders.
                            type: string
                            pattern: ^[^=]+$
                            minLength: 1
                            maxLength: 512
                          value:
                            description: The text, with placeholders.
                            type: string
                            maxLength: 8192
                          forEach:
                            description: A role. One variable is made for each of its tasks.
                            type: string
                            maxLength: 40
                          onlyIndex:
                            description: Only the task with this index gets the variable.
                            type: integer
                            minimum: 0
                    aliases:
                      description: Other host names for each task, with placeholders. They go in `/etc/hosts`.
                      type: array
                      maxItems: 8
                      items:
                        type: string
                        maxLength: 253
                    checkpointDirs:
                      description: Other folders that the program saves in, with placeholders. They are created, and a halt
                        looks there too.
                      type: array
                      maxItems: 8
                      items:
                        type: string
                        pattern: ^(/|[{][{])
                        maxLength: 1024
                    ssh:
                      description: Lets the job's tasks log in to this role's, with `ssh ROLE-INDEX`. See docs/jobs.md#ssh-between-tasks.
                      type: boolean
                    remoteCommands:
                      description: Lets `mpirun` start ranks in this role's tasks, with no SSH. See docs/formats.md#mpi.
                      type: boolean
                    generatedFiles:
                      description: "Path \u2192 text with placeholders. The task gets each file's folder anew, and empty."
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 8192
                    sshKeys:
                      description: Public keys that `ssh` lets in too.
                      type: array
                      maxItems: 16
                      items:
                        type: string
                        maxLength: 4096
              displayName:
                description: The name as its author wrote it, if that is no Kubernetes name.
                type: string
                maxLength: 255
              suspend:
                description: True halts the job, or submits it halted. False resumes it.
                type: boolean
                default: false
              kill:
                description: True ends the job for good. A halt that has begun keeps its grace time, which only `jobkit kill`
                  cuts.
                type: boolean
                x-kubernetes-validations:
                - rule: self || !oldSelf
                  message: a killed job cannot be revived
                default: false
              rerun:
                description: Raise it above `status.rerun` to run a Failed job again.
                type: integer
                minimum: 0
                default: 0
              virtualCluster:
                description: The virtual cluster. See docs/virtual-clusters.md.
                type: string
                maxLength: 63
                default: default
              priority:
                description: Up to 1000. Higher starts first. -1 borrows idle hardware.
                type: integer
                minimum: -1
                maximum: 1000
                default: 0
              preempt:
                description: Whether jobs of lower priority are halted to make room for this one.
                type: boolean
                default: true
              lazyPreemption:
                description: When preempted, the job runs on as a borrower while that is possible.
                type: boolean
                default: false
              after:
                description: Jobs of the same user that must succeed first.
                type: array
                maxItems: 256
                items:
                  type: string
                  maxLength: 52
              afterWhen:
                description: For some of those jobs, what to wait for in place of their success.
                type: object
                maxProperties: 256
                additionalProperties:
                  type: string
                  enum:
                  - Started
                  - Ended
                  - Failed
              haltGraceSeconds:
                description: The time to save in a halt, up to a day.
                type: integer
                minimum: 0
                maximum: 86400
                default: 60
              autosaveSeconds:
                description: How often a stock trainer saves. 0 or off leaves it alone, in a halt too. See docs/trainers.md.
                type: integer
                minimum: 0
                maximum: 315360000
              hangAfterSeconds:
                description: How long nothing may move before the job counts as hung. 0 or off means never. See docs/watching.md.
                type: integer
                minimum: 0
                maximum: 315360000
              restartHung:
                description: Whether a hung job is restarted. Turn it on if your program resumes from its own checkpoints.
                type: boolean
              lingerSeconds:
                description: Once the job has succeeded, the time that its other awaited tasks have to end.
                type: integer
                minimum: 0
                maximum: 86400
              maxRetries:
                description: How often the whole job restarts after a failure. Halts and lost hosts cost none.
                type: integer
                minimum: 0
                default: 0
              maxTotalRestarts:
                description: Restarts in place that an attempt's tasks may have between them.
                type: integer
                minimum: 0
              timeLimitSeconds:
                description: The most time on hardware, over all attempts.
                type: integer
                minimum: 1
                maximum: 315360000
              ttlSecondsAfterFinished:
                description: The job is removed this long after it has finished. Its files stay.
                type: integer
                minimum: 0
                maximum: 315360000
              shareFiles:
                description: Whether the job gets links to a large project's files, and no copies. See docs/files.md#large-projects.
                type: boolean
              notify:
                description: When to tell you of this job, in place of your usual choice. See docs/notifications.md.
                type: array
                maxItems: 8
                items:
                  type: string
                  enum:
                  - end
                  - fail
                  - start
                  - preempt
                  - never
              conventions:
                description: The frameworks whose usual variables each task gets. With `pytorch`, `launchers` makes one group
                  of the tasks under accelerate, DeepSpeed and Lightning. See docs/jobs.md#launchers.
                type: array
                maxItems: 8
                items:
                  type: string
                  enum:
                  - pytorch
                  - launchers
                  - tensorflow
                default:
                - pytorch
                - launchers
                - tensorflow
              code:
                description: The checksum of the uploaded working directory. It cannot change.
                type: string
                pattern: ^[0-9a-f]{64}$
                maxLength: 64
              mendedCode:
                description: The checksum of a later upload, which is laid over the working directory.
                type: string
                pattern: ^[0-9a-f]{64}$
                maxLength: 64
              packages:
                description: For each role, the checksum of its uploaded Python packages.
                type: object
                maxProperties: 32
                additionalProperties:
                  type: string
                  pattern: ^[0-9a-f]{64}$
                  maxLength: 64
              weights:
                description: The checksum of the uploaded Hugging Face models.
                type: string
                pattern: ^[0-9a-f]{64}$
                maxLength: 64
              serving:
                description: Makes the job a model server on port 8080, with a route at the gateway.
                type: object
                required:
                - model
                x-kubernetes-validations:
                - rule: self.version > oldSelf.version || (self.version == oldSelf.version && self.model == oldSelf.model
                    && self.public == oldSelf.public)
                  message: another model or access needs a higher version
                properties:
                  model:
                    description: The model's path, as tasks see it.
                    type: string
                    maxLength: 4096
                  version:
                    description: Raise it to replace the replicas one by one.
                    type: integer
                    minimum: 1
                    default: 1
                  replicas:
                    description: How many servers.
                    type: integer
                    minimum: 1
                    maximum: 256
                    default: 1
                  public:
                    description: True answers without the token.
                    type: boolean
                    default: false
              workspace:
                description: A working directory that the job shares with others, in place of its own.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Its folder in `:workspaces`.
                    type: string
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    maxLength: 63
                  version:
                    description: This job's code is laid over it, unless code of a higher version has been.
                    type: integer
                    default: 0
              array:
                description: Makes the job an array. Its other settings are each element's. See docs/arrays.md.
                type: object
                required:
                - indexes
                x-kubernetes-validations:
                - rule: size(self.indexes) > 0
                  message: an array needs at least one index
                properties:
                  indexes:
                    description: Numbers and ranges, such as `0-9,20,30-40:2`. At most 20,000 elements.
                    type: string
                    pattern: ^([0-9]+(-[0-9]+(:[0-9]+)?)?(,|$))*$
                    maxLength: 32768
                  names:
                    description: The swept names. Each is a placeholder in commands and variables.
                    type: array
                    maxItems: 32
                    items:
                      type: string
                      pattern: ^[A-Za-z_][A-Za-z0-9_.-]{0,63}$
                  grid:
                    description: Each name's values. The last name's change fastest.
                    type: array
                    items:
                      type: array
                      items:
                        type: string
                        pattern: ^[^\x00-\x1f]*$
                        maxLength: 2048
                  points:
                    description: In place of a grid, each element's values.
                    type: array
                    items:
                      type: array
                      items:
                        type: string
                        pattern: ^[^\x00-\x1f]*$
                        maxLength: 2048
                  atOnce:
                    description: The most elements that run at a time.
                    type: integer
                    minimum: 1
                  metric:
                    description: The value that `jobkit status` shows for each.
                    type: string
                    maxLength: 200
                  halted:
                    description: These elements are halted, although the array is not.
                    type: string
                    pattern: ^([0-9]+(-[0-9]+(:[0-9]+)?)?(,|$))*$
                    maxLength: 32768
                  killed:
                    description: These are killed.
                    type: string
                    pattern: ^([0-9]+(-[0-9]+(:[0-9]+)?)?(,|$))*$
                    maxLength: 32768
                  removed:
                    description: These are killed, and no longer count.
                    type: string
                    pattern: ^([0-9]+(-[0-9]+(:[0-9]+)?)?(,|$))*$
                    maxLength: 32768
                  rerunOnly:
                    description: A raised `rerun` repeats only these, if they have failed.
                    type: string
                    pattern: ^([0-9]+(-[0-9]+(:[0-9]+)?)?(,|$))*$
                    maxLength: 32768
              element:
                description: The scheduler sets this in the job that runs one element.
                type: object
                required:
                - array
                - folder
                - index
                properties:
                  array:
                    description: The array's name.
                    type: string
                    maxLength: 52
                  folder:
                    description: The array's folder.
                    type: string
                    pattern: ^jobs/[a-z0-9-]+-[0-9a-f]{8}$
                    maxLength: 100
                  index:
                    description: The element's index.
                    type: integer
                    minimum: 0
                    maximum: 9999999
                  values:
                    description: Its value of each swept name.
                    type: object
                    additionalProperties:
                      type: string
                  attempts:
                    description: How many attempts it had before this TrainingJob.
                    type: integer
                    minimum: 0
                    default: 0
                  retries:
                    description: The retries that those used.
                    type: integer
                    minimum: 0
                    default: 0
                  runSeconds:
                    description: The time on hardware that those used.
                    type: integer
                    minimum: 0
                    default: 0
                  lostAttempts:
                    description: Those of them that lost a host.
                    type: array
                    items:
                      type: integer
          status:
            description: Only the scheduler writes it.
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              phase:
                description: Queued, Starting, Running, Halting, Halted, Succeeded, Failed or Killed.
                type: string
                enum:
                - Queued
                - Starting
                - Running
                - Halting
                - Halted
                - Succeeded
                - Failed
                - Killed
              reason:
                description: Why it is in that phase. See docs/training-job.md.
                type: string
              message:
                description: The same, as a sentence.
                type: string
              observedGeneration:
                description: The status answers the spec once this is `metadata.generation`.
                type: integer
              attempt:
                description: How many attempts have begun.
                type: integer
              retries:
                description: How many of them were charged to `maxRetries`.
                type: integer
              rerun:
                description: The `spec.rerun` that has been carried out.
                type: integer
              runSeconds:
                description: Time on hardware, added as attempts end.
                type: integer
              gpuSeconds:
                description: Time on GPUs, added as tasks end.
                type: integer
              folder:
                description: The job's folder on its user's volume.
                type: string
              tasks:
                description: The tasks of the latest attempt.
                x-kubernetes-preserve-unknown-fields: true
              attempts:
                description: The last 50 attempts.
                x-kubernetes-preserve-unknown-fields: true
              history:
                description: The last 100 changes of phase.
                x-kubernetes-preserve-unknown-fields: true
              warnings:
                description: What went wrong in the latest halt.
                x-kubernetes-preserve-unknown-fields: true
              queue:
                description: Set while the job is in line. It can lag by some seconds.
                x-kubernetes-preserve-unknown-fields: true
              allocation:
                description: Set while the job holds hardware.
                x-kubernetes-preserve-unknown-fields: true
              images:
                description: Each role's image.
                x-kubernetes-preserve-unknown-fields: true
              pulledImages:
                description: The outside images that its tasks have pulled.
                x-kubernetes-preserve-unknown-fields: true
              shares:
                description: For each role, the `cpu` and `memory` that come with a task's GPUs.
                x-kubernetes-preserve-unknown-fields: true
              inputs:
                description: The folder of each job or step that it came after.
                x-kubernetes-preserve-unknown-fields: true
              serving:
                description: A model server's versions.
                x-kubernetes-preserve-unknown-fields: true
              array:
                description: An array's elements.
                x-kubernetes-preserve-unknown-fields: true
