---
# Reset without asking.
reset_confirmed: false
