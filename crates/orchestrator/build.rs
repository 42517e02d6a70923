//! The built-in roles are embedded, and Cargo cannot see into the macro that does it.

fn main() {
    println!("cargo::rerun-if-changed=../../roles");
}
