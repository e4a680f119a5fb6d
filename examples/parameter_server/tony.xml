<!-- submit-tony.sh submits this. -->
<configuration>
  <property>
    <name>tony.application.name</name>
    <value>Strokes on TonY</value>
  </property>
  <property>
    <name>tony.ps.instances</name>
    <value>1</value>
  </property>
  <property>
    <name>tony.ps.memory</name>
    <value>1536m</value>
  </property>
  <property>
    <name>tony.worker.instances</name>
    <value>2</value>
  </property>
  <property>
    <name>tony.worker.memory</name>
    <value>2g</value>
  </property>
</configuration>
