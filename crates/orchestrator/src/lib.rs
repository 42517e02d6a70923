//! The ports, and the loop from inbox through decide to outbox.
