// Usage: node server.js PORT SECONDS
// An HTTP server on loopback that parses each request's query, and answers with compressed JSON.
"use strict";
const crypto = require("crypto");
const http = require("http");
const util = require("util");
const zlib = require("zlib");

async function answer(request, response) {
  const query = Object.fromEntries(new URL(request.url, "http://localhost").searchParams);
  const rows = Array.from({ length: Number(query.rows) }, (_, id) => ({ id, ...request.headers }));
  const body = JSON.stringify(rows.map((row) => util.format("%s: %j", row.id, row)).sort());
  response.setHeader("ETag", crypto.createHash("sha1").update(body).digest("hex"));
  response.setHeader("Content-Encoding", "gzip");
  response.end(await util.promisify(zlib.gzip)(body));
}

http.createServer(answer).listen(process.argv[2], "127.0.0.1");
setTimeout(process.exit, 1000 * process.argv[3]);
