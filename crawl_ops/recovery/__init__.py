"""Finding and mending damage: check, repair, rebuild and rollback."""
