---
dependencies:
  - cluster
  - bundle
