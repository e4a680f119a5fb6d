---
# Which of the bundle's package repositories the host uses.
bundle_release: "{{ ansible_facts.jobkit_survey.release | default('') }}"
# For the RHEL family, Docker's repository or a mirror of it. Empty if the host has it already.
bundle_docker_rpm_repository: https://download.docker.com/linux/rhel
