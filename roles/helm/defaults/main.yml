---
# Where the program goes. It must be on root's PATH.
helm_path: /usr/local/bin/helm
