//! Any workflow file is judged in bounded time, stack and memory.

#![no_main]

use lightsout_adapters::fuzzing::workflow_runs;

libfuzzer_sys::fuzz_target!(|workflow: &str| {
    workflow_runs(workflow);
});
