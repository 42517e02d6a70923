#!/bin/sh
set -eux
[ "$(sh minutes.sh 1h30m)" = 90 ]
[ "$(sh minutes.sh 08h05m)" = 485 ]
