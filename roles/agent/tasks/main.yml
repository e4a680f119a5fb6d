---
- name: Install the agent's chart
  chart_release:
    name: jobkit-agent
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/agent') }}"
    chart_values:
      image: "{{ __cluster_images.jobkit }}"
      privileged: "{{ agent_privileged | bool }}"
    # A node that is down must not fail the run. The doctor names one whose agent is silent.
    wait: false
