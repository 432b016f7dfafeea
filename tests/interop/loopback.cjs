// Preloaded into server-everything, which would otherwise listen on every interface.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
/**
 * @this {import("node:net").Server}
 * @param {number} port
 * @param {...(() => void)} rest
 * @returns {import("node:net").Server}
 */
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest);
};
