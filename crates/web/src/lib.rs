//! The factory's HTTP routes.
