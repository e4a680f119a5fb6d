groups:
  - name: jobkit
    rules:
      - alert: JobkitNodeClosed
        expr: jobkit_node_closed == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} gets no jobs, because of a fault. See `jobkit cluster doctor`."
      - alert: JobkitBreakerTripped
        expr: jobkit_node_held_open == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} has a fault and stays open, because too few other nodes would be left."
      - alert: JobkitCardOutOfService
        expr: sum by (node) (jobkit_node_faults{response=~"Card|Retire"}) > 0 unless on (node) jobkit_node_closed == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} is sick. See `jobkit cluster doctor`."
      - alert: JobkitNodeSuspected
        expr: jobkit_node_faults{response="Suspect"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} may be sick. See `jobkit cluster doctor`."
      - alert: JobkitAgentSilent
        expr: jobkit_agent_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.node }} does not report."
      - alert: JobkitGpuHot
        expr: max by (Hostname, gpu) (DCGM_FI_DEV_GPU_TEMP) > 85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.Hostname }} is above 85 degrees."
      - alert: JobkitJobHung
        expr: min by (user, job_name) (jobkit_task_hung) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The job {{ $labels.job_name }} of {{ $labels.user }} hangs, and was not restarted."
      - alert: JobkitGpusIdle
        expr: min by (user, job_name) (jobkit_task_gpu_idle_seconds) > 4 * 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The job {{ $labels.job_name }} of {{ $labels.user }} has left its GPUs idle for four hours."
      - alert: JobkitSchedulerAbsent
        expr: absent(jobkit_gpus)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No scheduler leads, or Prometheus cannot reach it."
