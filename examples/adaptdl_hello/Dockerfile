FROM registry.jobkit.internal:5000/platform/adaptdl:0.2.11
COPY hello_world.py /root/hello_world.py
