#!/bin/sh
# with_daemon.sh MACHINE COMMAND...: run a command beside a daemon that publishes to $SUBWATCH_PUBLISH.
events=$(mktemp)
subwatch run --machine "$1" >"$events" &
daemon=$!
shift

# A daemon's first start reports no history, so let it be ready first.
until grep -q watcher.ready "$events"; do
  kill -0 "$daemon" || exit 1
  sleep 0.1
done

exec 3<&0
env -u SUBWATCH_PUBLISH "$@" <&3 &
job=$!
trap 'kill "$job"; wait "$job"' TERM INT
wait "$job"
status=$?

# The container ends with this script. Asked to stop, the daemon first delivers the ending.
kill "$daemon"
wait "$daemon"
exit "$status"
