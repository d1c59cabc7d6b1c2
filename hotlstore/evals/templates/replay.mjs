// Turns a candidate into the outcome that the verifier judges. Simulate your tools here if their effect matters.
// The argument has `task`, `candidate` and, if the task's fixture names one, `state`.
export function replay({ candidate }) {
  const answer = candidate?.constructor === Object ? candidate : { text: candidate };
  return { text: String(answer.text ?? ""), tool_calls: answer.tool_calls ?? [] };
}
