#!/usr/bin/env node
// The two commands of a native solc that forge uses, served by the compiler in npm's `solc`.

import { text } from "node:stream/consumers";

import solc from "solc";

if (process.argv.includes("--version")) {
  console.log(`solc, the solidity compiler commandline interface\nVersion: ${solc.version()}`);
} else {
  console.log(solc.compile(await text(process.stdin)));
}
