//! The tool server for this crate's tests. Its one tool reads a file.

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    lightsout_sandbox::serve(|path: PathBuf| std::fs::read_to_string(path).ok())
}
