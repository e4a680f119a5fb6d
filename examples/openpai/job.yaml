# jobkit submit examples/openpai/job.yaml
protocolVersion: 2
name: Ask_The_Server
type: job
parameters:
  greeting: hello
secrets:
  token: open-sesame
prerequisites:
  - {type: dockerimage, name: python, uri: "python:3.12"}
taskRoles:
  file_server:
    dockerImage: python
    resourcePerInstance:
      {gpu: 0, cpu: 1, memoryMB: 256, ports: {files: 1}}
    commands:
      - mkdir /tmp/served && cd /tmp/served
      - echo '<% $parameters.greeting %>' > '<% $secrets.token %>'
      - python -m http.server $PAI_CONTAINER_HOST_files_PORT_LIST
  client:
    instances: 2
    dockerImage: python
    resourcePerInstance: {gpu: 0, cpu: 1, memoryMB: 256}
    extraContainerOptions: {shmMB: 64}
    commands:
      - url=http://$PAI_HOST_IP_fileserver_0:$PAI_PORT_LIST_fileserver_0_files/<% $secrets.token %>
      - echo "$PAI_JOB_NAME asks $url"
      - until python -c "import urllib.request as web; print(web.urlopen('$url').read())" 2>/dev/null; do sleep 1; done
      - ssh fileserver-0 'echo $PAI_CURRENT_TASK_ROLE_NAME on $(hostname) has $(python --version)'
extras:
  com.microsoft.pai.runtimeplugin:
    - plugin: ssh
      parameters: {jobssh: true, sshbarrier: true}
