# Starts the supervisor on its own loader, libc and Python, whatever the image holds. BusyBox runs this.
# The kernel drops a signal for which a container's first process has no handler, and a halt sends only one.
trap 'exit 143' TERM
cd -P "${0%/*}/.." && runtime=$PWD && cd "$OLDPWD" || exit 1
# A library that the image preloads was built for the image's libc. The task gets it back.
if [ -n "$LD_PRELOAD" ]; then export JOBKIT_LD_PRELOAD="$LD_PRELOAD"; unset LD_PRELOAD; fi
mode=$1
set -- "$runtime/lib/ld-linux-x86-64.so.2" --library-path "$runtime/lib" "$runtime/bin/python" -I -S -X utf8 \
  -c 'import sys; sys.path.append(sys.argv.pop(1)); import jobkit_platform.supervisor.__main__' "$runtime" "$@"
# A signal that is blocked waits until Python has its handler.
if [ "$mode" = run ]; then exec "$1" "$2" "$3" "$runtime/bin/env" --block-signal=TERM "$@"; fi
exec "$@"
