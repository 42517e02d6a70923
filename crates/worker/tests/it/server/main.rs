//! The tool server for this crate's tests, which cannot use the `lightsout` binary.

fn main() -> std::process::ExitCode {
    lightsout_worker::serve_tools()
}
