#!/bin/sh
# A TonY launch script in which `jobkit submit` has taken the place of `java -cp … ClusterSubmitter`.
# Make the environment first: python make_venv.py venv.zip
here=$(dirname "$0")
exec jobkit submit \
  --conf_file="$here/tony.xml" \
  --src_dir="$here" \
  --executes=train.py \
  --python_venv="${VENV_ZIP:-venv.zip}" \
  --python_binary_path=venv/bin/python \
  --shell_env STEPS=300 \
  "$@"
