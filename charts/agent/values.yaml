# The platform image from the bundle.
image: ""
# Without this, it can open neither the GPUs nor the kernel's log, and reads only tasks' processors, memory and stacks.
privileged: true
