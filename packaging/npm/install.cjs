// Puts the native program in the place of the launcher, so that the command starts no Node.
/* global __dirname, process */

const fs = require("node:fs");
const path = require("node:path");
const { findProgram } = require("./program.cjs");

// On Windows, and under other package managers, the command is a script that hands the launcher to Node.
const commandIsALink = process.platform !== "win32" && process.env.npm_config_user_agent?.startsWith("npm/");
const program = findProgram();

if (commandIsALink && program) {
  const launcher = path.join(__dirname, "bin", "mcp-tether");
  try {
    fs.linkSync(program, `${launcher}.new`);
    fs.renameSync(`${launcher}.new`, launcher);
    // A rename between two links to one file does nothing.
    fs.rmSync(`${launcher}.new`, { force: true });
  } catch {
    // The launcher still works.
  }
}
