---
argument_specs:
  main:
    short_description: Give a folder a file system of fixed size, so that it cannot fill the disk beneath
    options: {}
