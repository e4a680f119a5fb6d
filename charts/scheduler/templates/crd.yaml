apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingjobs.jobkit.dev
  annotations:
    # Removing the definition would delete every job.
    helm.sh/resource-policy: keep
spec:
  group: jobkit.dev
  scope: Namespaced
  names: {kind: TrainingJob, plural: trainingjobs, singular: trainingjob, shortNames: [tj]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Reason, type: string, jsonPath: .status.reason}
        - {name: Attempt, type: integer, jsonPath: .status.attempt}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name != 'jobkit-files'
              message: the name jobkit-files is reserved
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 52, pattern: "^[a-z]([-a-z0-9]*[a-z0-9])?$"}
            spec:
              type: object
              required: [roles]
              x-kubernetes-validations:
                - rule: has(self.code) == has(oldSelf.code) && (!has(self.code) || self.code == oldSelf.code)
                  message: a job's code cannot change; set mendedCode
                - rule: has(self.serving) == has(oldSelf.serving)
                  message: a job cannot begin or cease to serve; submit a new job
                - rule: >-
                    !has(self.serving) || (size(self.roles) == 1 && !self.roles[0].gang
                    && self.roles[0].restartPolicy == 'Always' && self.roles[0].replicas <= 256)
                  message: "a job that serves has one role, of at most 256 tasks, with gang: false and restartPolicy: Always"
              properties:
                displayName:
                  description: The name as its author wrote it, where that is not a valid Kubernetes name.
                  type: string
                  maxLength: 255
                suspend:
                  description: True halts the job. False resumes it, through the queue.
                  type: boolean
                  default: false
                kill:
                  description: True ends the job for good, with no time to save.
                  type: boolean
                  default: false
                  x-kubernetes-validations:
                    - {rule: self || !oldSelf, message: a killed job cannot be revived}
                rerun:
                  description: Raise it above status.rerun to run a Failed job again from its checkpoint.
                  type: integer
                  minimum: 0
                  default: 0
                haltGraceSeconds:
                  description: How long tasks have to save after SIGTERM.
                  type: integer
                  minimum: 0
                  maximum: 86400
                  default: 60
                lingerSeconds:
                  description: Once the job has succeeded, how long its other awaited tasks have to end by themselves.
                  type: integer
                  minimum: 0
                  maximum: 86400
                maxRetries:
                  description: How often the whole job restarts after a failure. Halts and lost hosts cost none.
                  type: integer
                  minimum: 0
                  default: 0
                maxTotalRestarts:
                  description: How many restarts in place all the tasks of an attempt may have between them.
                  type: integer
                  minimum: 0
                timeLimitSeconds:
                  description: The most time on hardware, over all attempts.
                  type: integer
                  minimum: 1
                  maximum: 315360000
                virtualCluster: {type: string, maxLength: 63, default: default}
                priority:
                  description: Higher starts first. At -1 the job borrows anyone's idle cells, until they are wanted.
                  type: integer
                  minimum: -1
                  maximum: 1000
                  default: 0
                preempt:
                  description: False waits for jobs of lower priority in its virtual cluster, instead of halting them.
                  type: boolean
                  default: true
                lazyPreemption:
                  description: When preempted, give up the quota and run on as a borrower until the hardware is wanted.
                  type: boolean
                  default: false
                ttlSecondsAfterFinished:
                  description: Remove the job this long after it has finished. Its files stay.
                  type: integer
                  minimum: 0
                  maximum: 315360000
                after:
                  description: Jobs of the same user that must succeed first.
                  type: array
                  maxItems: 256
                  items: {type: string, maxLength: 52}
                code:
                  description: The checksum of an uploaded folder, which becomes the working directory.
                  type: string
                  maxLength: 64
                  pattern: "^[0-9a-f]{64}$"
                mendedCode:
                  description: The checksum of a later upload, which is laid over the working directory.
                  type: string
                  maxLength: 64
                  pattern: "^[0-9a-f]{64}$"
                packages:
                  description: Role name -> the checksum of its uploaded Python packages.
                  type: object
                  maxProperties: 32
                  additionalProperties: {type: string, maxLength: 64, pattern: "^[0-9a-f]{64}$"}
                weights:
                  description: The checksum of the uploaded Hugging Face models.
                  type: string
                  maxLength: 64
                  pattern: "^[0-9a-f]{64}$"
                autosaveSeconds:
                  description: How often a stock trainer saves, by default every 600. With 0, it is left alone.
                  type: integer
                  minimum: 0
                  maximum: 315360000
                serving:
                  description: Makes the job a model server on port 8080, with a route at the gateway.
                  type: object
                  required: [model]
                  x-kubernetes-validations:
                    - rule: >-
                        self.version > oldSelf.version
                        || (self.version == oldSelf.version && self.model == oldSelf.model && self.public == oldSelf.public)
                      message: another model or access needs a higher version
                  properties:
                    model: {type: string, maxLength: 4096, description: Its path as tasks see it.}
                    version: {type: integer, minimum: 1, default: 1, description: Raise it to replace the replicas one by one.}
                    replicas: {type: integer, minimum: 1, maximum: 256, default: 1}
                    public: {type: boolean, default: false, description: True answers without the token.}
                conventions:
                  description: The frameworks whose usual variables each task gets. `launchers` joins their ranks.
                  type: array
                  maxItems: 8
                  default: [pytorch, launchers, tensorflow]
                  items: {type: string, enum: [pytorch, launchers, tensorflow]}
                roles:
                  description: They can change only while the job is Halted or Failed, as the policy jobkit-grants sees to.
                  type: array
                  minItems: 1
                  maxItems: 32
                  x-kubernetes-validations:
                    - rule: self.map(role, role.name) == oldSelf.map(role, role.name)
                      message: a job's roles cannot be added, removed or renamed; submit a new job
                    - rule: self.all(role, self.exists_one(other, other.name == role.name))
                      message: role names must differ
                    - rule: self.map(role, role.replicas).sum() <= 4096
                      message: a job has at most 4096 tasks
                    - rule: self.exists(role, role.awaited)
                      message: at least one role must be awaited
                  items:
                    type: object
                    required: [name, template]
                    x-kubernetes-validations:
                      - rule: "!has(self.minReplicas) || (self.gang && self.minReplicas <= self.replicas)"
                        message: minReplicas needs a gang, and must not exceed replicas
                      - rule: "!has(self.minSucceeded) || self.minSucceeded <= self.replicas"
                        message: minSucceeded must not exceed replicas
                    properties:
                      name: {type: string, maxLength: 40, pattern: "^[a-z]([-a-z0-9]*[a-z0-9])?$"}
                      replicas: {type: integer, minimum: 1, maximum: 4096, default: 1}
                      minReplicas:
                        description: Each attempt runs as many tasks as fit, from this up to replicas.
                        type: integer
                        minimum: 1
                      group:
                        description: Roles of one group are placed together or not at all.
                        type: string
                        maxLength: 63
                        pattern: "^[^/]+$"
                        default: main
                      share:
                        description: Of these, a task with GPUs gets its GPUs' share of the node.
                        type: array
                        maxItems: 2
                        items: {type: string, enum: [cpu, memory]}
                      sku:
                        description: The kind of hardware, as `jobkit vc ls` names it. Any that fits, if absent.
                        type: string
                        maxLength: 253
                      pinnedCell:
                        description: Run in this cell, which must be pinned to the job's virtual cluster.
                        type: string
                        maxLength: 253
                      gang:
                        description: False places each task by itself, as room comes free.
                        type: boolean
                        default: true
                      restartPolicy:
                        description: >-
                          Restarts one task in place. OnSignal is for exit codes from 128.
                          An awaited role with Always is a service.
                        type: string
                        enum: [Never, OnSignal, OnFailure, Always]
                        default: Never
                      maxRestarts:
                        description: For each task; unlimited if absent.
                        type: integer
                        minimum: 0
                      awaited:
                        description: False for helpers, which are stopped when the other roles have finished.
                        type: boolean
                        default: true
                      minSucceeded:
                        description: The job succeeds as soon as this many of the role's tasks have.
                        type: integer
                        minimum: 1
                      maxFailed:
                        description: How many of the role's tasks may fail without failing the job.
                        type: integer
                        minimum: 0
                        default: 0
                      succeedWithFirst:
                        description: The job succeeds as soon as the role's task 0 has.
                        type: boolean
                      failWithFirst:
                        description: The job fails if the role's task 0 does, whatever maxFailed allows.
                        type: boolean
                      variables:
                        description: Variables whose placeholders are filled in for each task. See docs/jobs.md.
                        type: array
                        maxItems: 1024
                        items:
                          type: object
                          required: [name, value]
                          properties:
                            name: {type: string, minLength: 1, maxLength: 512, pattern: "^[^=]+$"}
                            value: {type: string, maxLength: 8192}
                            forEach:
                              description: A role. The variable is set once for each of its tasks.
                              type: string
                              maxLength: 40
                            onlyIndex:
                              description: Only the task with this index gets the variable.
                              type: integer
                              minimum: 0
                      aliases:
                        description: Other host names for each task, with placeholders. They go in /etc/hosts.
                        type: array
                        maxItems: 8
                        items: {type: string, maxLength: 253}
                      checkpointDirs:
                        description: Other folders that the program saves in, with placeholders. They are created.
                        type: array
                        maxItems: 8
                        items: {type: string, maxLength: 1024, pattern: "^(/|[{][{])"}
                      ssh:
                        description: The job's tasks can log in to this role's with `ssh ROLE-INDEX`.
                        type: boolean
                      sshKeys:
                        description: Public keys that may log in too.
                        type: array
                        maxItems: 16
                        items: {type: string, maxLength: 4096}
                      template:
                        {{- include "scheduler.podTemplateSchema" . | nindent 24 }}
            status:
              description: Written by the scheduler alone. docs/training-job.md describes it.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                phase:
                  type: string
                  enum: [Queued, Starting, Running, Halting, Halted, Succeeded, Failed, Killed]
                reason: {type: string}
                message: {type: string}
                attempt: {type: integer}
                observedGeneration: {type: integer}
