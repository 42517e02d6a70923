#!/bin/sh
# Every unit that the script accepts must be in the README.
sed -n 's/.*\]\*:\(.\)\*).*/\1/p' minutes.sh | while read -r unit; do
    grep -q "^| .$unit. |" README.md || { echo "README.md does not list the unit $unit" && exit 1; }
done
