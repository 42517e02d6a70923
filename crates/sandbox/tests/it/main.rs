//! The sandbox from the inside, under real bubblewrap.

mod commands;
mod confinement;
mod host;
mod limits;
mod machine;
mod network;
mod views;
