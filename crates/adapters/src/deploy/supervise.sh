#!/bin/sh
# Runs the command $1 in the folder $2, and leaves what there is to know of it in the current one.

# Keeps the end of its input. `tail` alone would show nothing until the input ends.
keep_output() {
    # It stays to hear what a command says as it is stopped.
    trap '' TERM
    while size=$(wc -c <output) && dd bs=8k count=64 >>output && [ "$(wc -c <output)" -gt "$size" ]; do
        tail -c 16384 output >trimmed && mv trimmed output
    done
    # A server that the command started may outlive this folder, and must not meet a broken pipe.
    cat >/dev/null
}

echo $$ >group
: >output
{
    (cd "$2" && exec sh -c "$1") 2>&1
    echo $? >status
} | keep_output
