#!/usr/bin/env python3
"""An example adapter for hotl-store. It calls no model: replace `answer` with a call to yours."""

import argparse
import json
import sys


def answer(prompt: str, model: str) -> dict[str, bool]:
    reviewed = "nobody has looked" not in prompt or model == "hasty"
    return {"may_merge": "tests fail" not in prompt and reviewed}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="version", version="example-adapter 1")
    for flag in ("--prompt-file", "--response-schema", "--model", "--effort"):
        parser.add_argument(flag)
    arguments = parser.parse_args()
    result = {
        "schema": "hotl.evaluation-adapter-result/v1",
        "structured_output": answer(sys.stdin.read(), arguments.model),
        "resolved_model": arguments.model,
        "tokens": {"source": "unavailable"},
        "cost": {"source": "unavailable"},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
