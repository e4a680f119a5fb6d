---
# Importing this lets another role read the registry's settings.
[]
