// Preloaded into third-party Node servers, which would otherwise listen on every interface.
const dns = require("node:dns");
const { Server } = require("node:net");

const HOST = "127.0.0.1";
const realListen = Server.prototype.listen;
const realLookup = dns.lookup;

Server.prototype.listen = function (where, ...others) {
  const options = typeof where === "object" ? where : { port: where };
  // Naming a host defers the bind until it is looked up, and some callers read address() at once.
  dns.lookup = (host, how, found = how) =>
    how.all ? found(null, [{ address: host, family: 4 }]) : found(null, host, 4);
  try {
    const callbacks = others.filter((other) => typeof other === "function");
    return realListen.call(this, { port: Number(options.port), host: HOST }, ...callbacks);
  } finally {
    dns.lookup = realLookup;
  }
};
