---
dependencies:
  - cluster
