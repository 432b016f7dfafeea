/* global process */

const PACKAGE = `mcp-tether-${process.platform}-${process.arch}`;

/** The path of the native program, or undefined if its package is not installed. */
function findProgram() {
  try {
    return require.resolve(`${PACKAGE}/bin/mcp-tether${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    return undefined;
  }
}

module.exports = { PACKAGE, findProgram };
