import os


def run_files(folder):
    """Yield the relative path and bytes of every file."""
    for parent, _, names in os.walk(folder):
        prefix = parent[len(folder) + 1 :]
        for name in sorted(names):
            with open(f"{parent}/{name}", "rb", buffering=0) as file:
                yield f"{prefix}/{name}" if prefix else name, file.read()
