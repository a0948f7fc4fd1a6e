// Answers SQL that is posted over HTTP from chDB, the ClickHouse engine as a library.
// Arguments: the folder of the chdb package, a data folder and a port.
const http = require("node:http");
const { text } = require("node:stream/consumers");

const [chdb, folder, port] = process.argv.slice(1);
const database = new (require(chdb).Session)(folder);

async function answer(request, response) {
  try {
    response.end(database.query(await text(request), "JSONEachRow"));
  } catch (error) {
    response.writeHead(500).end(error.message);
  }
}

http.createServer({ keepAliveTimeout: 0 }, answer).listen(Number(port), "127.0.0.1");
process.once("SIGTERM", () => {
  database.close();
  process.exit();
});
