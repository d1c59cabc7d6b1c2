"""The trace export and the release registry over HTTP. See docs/server.md."""
