//! Each adapter against the real thing where there is one.

mod process;
mod sqlite;
