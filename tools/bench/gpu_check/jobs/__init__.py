"""What a job's process does. Each module has a `check(session, ...)`, which raises if it fails."""
