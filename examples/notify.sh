#!/bin/sh
# For `subwatch run --exec`: a desktop notification when a session fails or needs you.

case $SUBWATCH_TYPE/$SUBWATCH_CAUSE/$SUBWATCH_DENIALS in
  session.blocked/*) text="Needs you: $SUBWATCH_REASON${SUBWATCH_TMUX:+ in $SUBWATCH_TMUX}" ;;
  */answered/0 | */interrupted/*) exit 0 ;; # It succeeded, or was stopped on purpose.
  */answered/*) text="Answered, but calls were refused: $SUBWATCH_DENIALS" ;;
  *) text="Failed: $SUBWATCH_OUTCOME (${SUBWATCH_ERROR_KIND:-$SUBWATCH_CAUSE})" ;;
esac
title="Claude: ${SUBWATCH_NAME:-$SUBWATCH_CWD}"

# A model may have written the name, so it is passed as an argument and never as code.
if command -v notify-send >/dev/null; then
  notify-send "$title" "$text"
else
  osascript -e 'on run {t, x}' -e 'display notification x with title t' -e 'end run' "$title" "$text"
fi
