//! Each adapter against the real thing where there is one.

mod linear;
mod process;
mod sqlite;
