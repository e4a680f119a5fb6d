---
# The size of a new user's claim. The built-in StorageClass does not enforce it.
users_volume_size: 1Ti
