#!/usr/bin/env node
// The command, wherever install.cjs has not put the native program in its place.
// `wrap` writes the native program's own path, so a host never runs this file.
/* global console, process */

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { PACKAGE, findProgram } = require("../program.cjs");

function fail(reason) {
  console.error(`error: ${reason}`);
  process.exit(1);
}

const program = findProgram();
if (!program) {
  fail(`the package ${PACKAGE} is missing; install with optional dependencies, or build mcp-tether from source`);
}
const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => fail(`cannot run ${program}: ${error.message}`));
child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));

// A terminal sends Ctrl-C to the child itself, and on Windows `kill` would leave it no time to stop its servers.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  const childHasIt = process.platform === "win32" || (signal === "SIGINT" && require("node:tty").isatty(2));
  process.on(signal, () => childHasIt || child.kill(signal));
}
