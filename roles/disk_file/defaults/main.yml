---
# The roles that include this one have its settings.
{}
