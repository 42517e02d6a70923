#!/bin/sh
# Prints the number of minutes in a timesheet entry such as 1h30m.
set -eu

# The shell reads a number with a leading zero as octal.
decimal() { printf '%s\n' "$1" | sed 's/^0*\(.\)/\1/'; }

rest=${1:?usage: minutes.sh DURATION}
total=0
while [ -n "$rest" ]; do
    count=${rest%%[!0-9]*}
    rest=${rest#"$count"}
    case $count:$rest in
        [0-9]*:h*) total=$((total + $(decimal "$count") * 60)) ;;
        [0-9]*:m*) total=$((total + $(decimal "$count"))) ;;
        *) echo "not a duration: $1" >&2 && exit 2 ;;
    esac
    rest=${rest#?}
done
echo "$total"
