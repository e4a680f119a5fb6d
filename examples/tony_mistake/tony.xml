<!-- jobkit submit examples/tony_mistake -executes train.py -python_binary_path python -->
<configuration>
  <property>
    <name>tony.ps.instances</name>
    <value>1</value>
  </property>
  <property>
    <name>tony.worker.instances</name>
    <value>2</value>
  </property>
</configuration>
