//! The demo's project is embedded, and Cargo cannot see into the macro that does it.

fn main() {
    println!("cargo::rerun-if-changed=demo");
}
