---
# The releases. docs/charts.md has examples.
extra_charts: [] # noqa: var-naming[no-role-prefix]
