"""Drive the installed Firefox over WebDriver BiDi, since Playwright supports only its own patched build."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

COMMAND_TIMEOUT = 120  # in seconds
PREFERENCES = 'user_pref("network.dns.disabled", true);\nuser_pref("network.captive-portal-service.enabled", false);\n'


class FirefoxTab:
    """The subset of Playwright's Page that the cross-browser tests use. `errors` collects the console's entries."""

    def __init__(self, connection):
        self._connection, self._command_ids, self.errors = connection, count(1), []
        self._send_command("session.new", capabilities={})
        self._send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._load_document("browsingContext.navigate", url=url)

    def reload(self):
        self._load_document("browsingContext.reload")

    def set_viewport_size(self, size):
        self._send_command("browsingContext.setViewport", context=self._context, viewport=size)

    def evaluate(self, expression):
        """Return the awaited value of `expression`, which must be serializable as JSON."""
        result = self._send_command(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(await ({expression}) ?? null))()",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert result["type"] == "success", result["exceptionDetails"]["text"]
        return json.loads(result["result"]["value"])

    def _load_document(self, method, **parameters):
        """Firefox can report a load as complete while the previous document is active, so poll for the new one."""
        self.evaluate("window.isPreviousDocument = true")
        self._send_command(method, context=self._context, wait="complete", **parameters)
        expression = "!window.isPreviousDocument && document.readyState === 'complete'"
        query = {"expression": expression, "target": {"context": self._context}, "awaitPromise": False}
        deadline = time.monotonic() + COMMAND_TIMEOUT
        while not self._send_command("script.evaluate", **query)["result"]["value"]:
            assert time.monotonic() < deadline, f"{method} loaded no document."
            time.sleep(0.02)

    def _send_command(self, method, **parameters):
        command_id = next(self._command_ids)
        self._connection.send(json.dumps({"id": command_id, "method": method, "params": parameters}))
        while (message := json.loads(self._connection.recv(COMMAND_TIMEOUT))).get("id") != command_id:
            if message.get("method") == "log.entryAdded":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def launch_firefox(program, profile_directory):
    """Yield a tab of a headless Firefox that resolves no host names."""
    (profile_directory / "user.js").write_text(PREFERENCES)
    arguments = [program, "--headless", "--no-remote", "--profile", profile_directory, "--remote-debugging-port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"WebDriver BiDi listening on (ws://\S+)", line) for line in process.stderr)
            match = next(filter(None, matches), None)
            assert match, f"{program} exited with code {process.wait()} before it opened a WebDriver BiDi port."
            with connect(f"{match[1]}/session", proxy=None, open_timeout=COMMAND_TIMEOUT, max_size=None) as connection:
                yield FirefoxTab(connection)
        finally:
            process.kill()
