// Takes a slot for one call, renews it while the call lasts, and gives it back.
//   npm install && node call.js [HOST:PORT] [SECONDS]

import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const [target = "127.0.0.1:50051", seconds = "2"] = process.argv.slice(2);
const proto = fileURLToPath(new URL("../../proto/admctl/v1/admission.proto", import.meta.url));
const { Admission } = grpc.loadPackageDefinition(
  loadSync(proto, { enums: String, defaults: true }),
).admctl.v1;
const daemon = new Admission(target, grpc.credentials.createInsecure());

/** The daemon's answer, or null if it gave none in a second. A bad request throws. */
function ask(method, request) {
  return new Promise((resolve, reject) =>
    daemon[method](request, { deadline: Date.now() + 1000 }, (error, response) => {
      if (error?.code === grpc.status.INVALID_ARGUMENT) return reject(error);
      console.log(`${method}: ${response?.outcome ?? "no answer"}`);
      resolve(response ?? null);
    }),
  );
}

const call = {
  flow: { srcIp: "192.0.2.7", dstIp: "198.51.100.1", srcPort: 5060, dstPort: 5060, protocol: 17 },
  dscp: 46, // EF
};
const decision = await ask("Admit", call);

// With no answer this gateway fails open.
if (decision?.admitted ?? true) {
  const everyMs = (1000 * (decision?.leaseSeconds ?? 30)) / 3;
  // Adopt renews the flow, and also counts it if the daemon has lost it.
  const renewals = setInterval(() => ask("Adopt", call), Math.min(everyMs, 60_000));
  await sleep(1000 * Number(seconds));
  clearInterval(renewals);
  await ask("Release", { flow: call.flow });
}
daemon.close();
