"""Runs under Inspect's own Python: `inspect_task.py LOG_DIR SAMPLES eval|json` writes a log from its mock model."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, match
from inspect_ai.solver import generate, system_message


def answer(messages, tools, tool_choice, config):
    number = int(messages[-1].text.split()[2])
    output = ModelOutput.from_content("mock-2027-01", f"Twice {number} makes {number * 2 if number % 4 else 'a lot'}")
    output.usage = ModelUsage(input_tokens=20, output_tokens=5, total_tokens=25)  # Or Inspect fetches a tokenizer.
    return output


if __name__ == "__main__":
    folder, count, log_format = sys.argv[1:]
    samples = [Sample(id=f"double-{n}", input=f"What is {n} times two?", target=str(n * 2)) for n in range(int(count))]
    task = Task(samples, solver=[system_message("Be brief."), generate()], scorer=[match(), includes()], name="double")
    model = get_model("mockllm/model", custom_outputs=answer)
    (log,) = eval(task, model=model, log_dir=folder, log_format=log_format, display="none", log_realtime=False)
    sys.exit(log.status != "success")
