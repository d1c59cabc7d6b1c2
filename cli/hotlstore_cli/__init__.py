"""The `hotl-store` command: parse, call the library, print."""
