//! Paths in git's output come through byte for byte.

#![no_main]

use std::os::unix::ffi::OsStrExt;

use lightsout_worker::fuzzing::paths_in;

libfuzzer_sys::fuzz_target!(|output: &[u8]| {
    let [differences, conflicts] = paths_in(output);
    for path in differences.iter().chain(&conflicts) {
        assert!(output.split(|&byte| byte == 0).any(|field| field == path.as_os_str().as_bytes()));
    }
});
