// The program that runs JavaScript modules. It reads the two trees, then one job a line, and answers each with one
// line. Every call of a module is made in a fresh context, so nothing carries over.
import { posix } from "node:path";
import { createInterface } from "node:readline";
import vm from "node:vm";

// Runs inside each context. Returns the function through which values cross, as JSON text.
function prepare(now, random) {
  const { parse, stringify } = JSON;
  const RealDate = Date;
  RealDate.now = () => now;
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    construct: (target, given, as) => Reflect.construct(target, given.length ? given : [now], as),
    apply: () => new RealDate(now).toString(),
  });
  if (globalThis.Intl) Intl.DateTimeFormat = undefined; // It reads the real clock.
  Math.random = () => random;
  Object.freeze(Math);
  globalThis.console = globalThis.Temporal = undefined;
  globalThis.structuredClone = (value) => parse(stringify(value));
  const finite = (_, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`${value} is not JSON`);
    return value;
  };
  return async (work, text) => stringify(await work(parse(text)), finite) ?? "null";
}

async function call(tree, name, text, world) {
  const context = vm.createContext(Object.create(null), { codeGeneration: { strings: false, wasm: false } });
  const invoke = vm.runInContext(`(${prepare})(${world.time_ms}, ${world.random})`, context);
  const modules = new Map();
  const load = (path) => {
    if (!Object.hasOwn(tree.sources, path)) throw new Error(`${path} is not in the module's folder`);
    if (!modules.has(path)) modules.set(path, new vm.SourceTextModule(tree.sources[path], { context, identifier: path }));
    return modules.get(path);
  };
  try {
    const entry = load(tree.entrypoint);
    await entry.link((specifier, from) => {
      if (!/^\.\.?\//.test(specifier)) throw new Error(`a module may import only from its own folder, not ${specifier}`);
      return load(posix.join(posix.dirname(from.identifier), specifier));
    });
    await entry.evaluate();
    if (typeof entry.namespace[name] !== "function") throw new Error(`${tree.entrypoint} does not export ${name}`);
    return await invoke(entry.namespace[name], text);
  } catch (error) {
    const limit = /allocation failed|Invalid (string|array) length/.test(error?.message);
    throw { error: limit ? `${name} ran out of memory` : `${name} raised ${String(error).slice(0, 2000)}`, limit };
  }
}

async function run(setup, { input, world }) {
  const replay = await call(setup.environment, "replay", input, world);
  const outcome = `{"task":${JSON.stringify(JSON.parse(input).task)},"replay":${replay}}`;
  return { replay, verification: await call(setup.verifier, "verify", outcome, world) };
}

let setup;
for await (const line of createInterface({ input: process.stdin })) {
  const answer = setup ? await run(setup, JSON.parse(line)).catch((failure) => failure) : {};
  setup ??= JSON.parse(line);
  process.stdout.write(JSON.stringify(answer) + "\n");
}
