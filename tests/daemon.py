"""A real daemon process, on free ports, with its files in a folder of the test's own."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import grpc
from prometheus_client.parser import text_string_to_metric_families

from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub

ADMCTL = (sys.executable, "-m", "admctl")
PATIENCE_SECONDS = 300  # enough to compile every kernel on a busy machine


def wait_until(condition, seconds=PATIENCE_SECONDS, every=0.02):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(every)
    return value


def admctl(*args, env=None):
    """Run the command to its end, whatever its exit status."""
    return subprocess.run(
        [*ADMCTL, *map(str, args)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=PATIENCE_SECONDS,
    )


class Daemon:
    """`with Daemon(tmp_path, toml_text, "--clock", "events") as daemon:`

    With no text it runs the built-in configuration. Flags win over the harness's own.
    `prefix` goes before the command, as `ip netns exec NAME` might.
    """

    def __init__(self, folder, config=None, *flags, env=None, prefix=(), credentials=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file = self.folder / "admctl.toml"
        self.state_dir = self.folder / "state"
        self.log_file = self.folder / "daemon.log"
        self.address = self.http = "127.0.0.1:0"
        self.process = self.channel = self.api = None
        self._flags = [*map(str, flags)]
        self._env = os.environ | (env or {})
        self.prefix, self._credentials = prefix, credentials
        if config is not None:
            self.config_file.write_text(config)
            self._flags = ["--config", str(self.config_file), *self._flags]
        if "--no-state" not in flags:
            self._flags = ["--state-dir", str(self.state_dir), *self._flags]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Start, or start again on the same ports and state."""
        return self.launch().wait_to_serve()

    def launch(self):
        addresses = ["--listen", self.address, "--http", self.http]
        if self.api:  # the port that --api was given last time
            self._flags += ["--api", self.api]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*self.prefix, *ADMCTL, "serve", *addresses, *self._flags],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env=self._env,
            )
        return self

    def wait_to_log(self, event):
        try:
            wait_until(lambda: self.logged(event) or self.process.poll() is not None)
            assert self.process.poll() is None, self.log_file.read_text()
        except BaseException:
            self.kill()
            raise
        return self.logged(event)

    def wait_to_serve(self):
        (serving,) = self.wait_to_log("serving")
        self.address, self.http, self.api = serving["listen"], serving["http"], serving.get("api")
        self.channel = self.new_channel()
        self.stub = AdmissionStub(self.channel)
        return self

    def kill(self):
        return self.stop(signal.SIGKILL)

    def stop(self, signal_number=signal.SIGTERM):
        """Send the signal and return the exit status."""
        self.process.send_signal(signal_number)
        status = self.process.wait(PATIENCE_SECONDS)
        if self.channel:
            self.channel.close()
        return status

    def new_channel(self, *options):
        """A channel with a connection of its own."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), *options]
        if self._credentials:
            return grpc.secure_channel(self.address, self._credentials, options)
        return grpc.insecure_channel(self.address, options)

    def status(self, pool=""):
        return self.stub.GetStatus(pb.GetStatusRequest(pool=pool), timeout=PATIENCE_SECONDS)

    def cli(self, *args):
        return admctl(*args, "--target", self.address)

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.http}{path}", timeout=PATIENCE_SECONDS) as response:
            return response.read().decode()

    def own_problems(self):
        """Without those of gateways, which an earlier test's bad request may have left."""
        return [each for each in self.status().problems if not each.startswith("Gateways")]

    def samples(self, prefix=""):
        lines = [line for line in self.get("/metrics").split("\n") if line.startswith(prefix)]
        families = text_string_to_metric_families("\n".join(lines))
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series with these labels. Write `class` as `class_`."""
        wanted = {key.rstrip("_"): value for key, value in labels.items()}.items()
        samples = self.samples(name)  # parsing them all would cost more than the scrape
        values = [s.value for s in samples if s.name == name and wanted <= s.labels.items()]
        assert values, f"no series {name}{labels}"
        return sum(values)

    def logged(self, event):
        whole_lines = self.log_file.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [record for record in records if record["event"] == event]

    def children(self):
        """The process ids of its learner, if one is running."""
        listings = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for listing in listings for pid in listing.read_text().split()]

    def rewrite(self, config):
        """Replace the configuration, and wait until the daemon has taken or refused it."""
        before = self.metric("admctl_reloads_total")
        draft = self.config_file.with_suffix(".new")
        draft.write_bytes(config if isinstance(config, bytes) else config.encode())
        draft.replace(self.config_file)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.metric("admctl_reloads_total") > before)
