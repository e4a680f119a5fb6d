"""The `jobkit` command. Heavy modules are imported by the commands that need them, so that help is instant."""
