//! One task, from claim to result.
