// Other programs that the tests run.

import { execFile, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { promisify } from "node:util";

/**
 * What a program printed. It rejects if the program fails.
 * @param {string} program
 * @param {string[]} words
 * @param {{ cwd?: string, env?: NodeJS.ProcessEnv }} options
 */
export async function run(program, words, options = {}) {
  return (await promisify(execFile)(program, words, { timeout: 300_000, ...options })).stdout.trim();
}

/**
 * Starts anvil on a free port until the tests end, and gives its URL.
 * @param {...string} flags
 */
export function startAnvil(...flags) {
  const anvil = spawn("anvil", ["--port", "0", "--hardfork", "osaka", ...flags], { stdio: ["ignore", "pipe", 2] });
  after(() => anvil.kill());
  process.on("exit", () => anvil.kill());
  return new Promise((/** @type {(url: string) => void} */ resolve, reject) => {
    anvil.on("error", reject).on("exit", (status) => reject(new Error(`anvil ended with status ${status}`)));
    createInterface(/** @type {import("node:stream").Readable} */ (anvil.stdout)).on("line", (line) => {
      if (line.startsWith("Listening on ")) resolve(line.replace("Listening on ", "http://"));
    });
  });
}
