"""The user, directory, mounts and limits that a process starts with."""
