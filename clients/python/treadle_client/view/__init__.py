"""What people see of sessions, as lines for a terminal. No I/O, and nothing slow to import."""
