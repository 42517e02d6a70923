#!/bin/sh
for file in tests/*_test.sh; do
    sh "$file" || exit 1
done
