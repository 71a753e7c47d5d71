"""From users' files and objects to a `Graph`."""
