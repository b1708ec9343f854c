import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

# No updates, no telemetry, and no host name that resolves: the tests need only 127.0.0.1.
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Chromium sends a click to a frame in another process by where it last painted that frame. On a
# busy machine, Playwright scrolls and clicks before the next paint, and the click is lost.
FRAMES_IN_ONE_PROCESS = "--disable-site-isolation-trials"
QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.unified": False,
}
PATIENCE_MS = 180_000  # a notebook's first cell may have to compile the kernels
expect.set_options(timeout=PATIENCE_MS)


def installed(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{names[0]} is not on the PATH; on Debian: apt install {names[0]}")


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def chromium(playwright):
    path = installed("chromium", "chromium-browser", "google-chrome")
    flags = [*QUIET_CHROMIUM, FRAMES_IN_ONE_PROCESS]
    with playwright.chromium.launch(executable_path=path, args=flags) as browser:
        yield browser


@pytest.fixture(scope="package")
def firefox(playwright):
    """The channel drives a stock Firefox, through WebDriver BiDi."""
    with playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=installed("firefox-esr", "firefox"),
        firefox_user_prefs=QUIET_FIREFOX,
    ) as browser:
        yield browser


@pytest.fixture
def page(request):
    """A page that fails its test if it raises, complains or asks for anything but itself.

    It is Chromium's, unless the test is marked `@in_both_browsers`.
    """
    browser = request.getfixturevalue(getattr(request, "param", "chromium"))
    page, faults = browser.new_page(viewport={"width": 1100, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))
    yield page
    page.close()
    assert not faults


class Lab:
    """A JupyterLab server, and one tab of it."""

    def __init__(self, page, folder):
        self.page, self.folder, self.log = page, folder, []
        self.token = secrets.token_hex(16)
        homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        config = folder / ".home" / homes[0] / "labconfig"
        config.mkdir(parents=True)
        no_news = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
        (config / "page_config.json").write_text(json.dumps(no_news))
        self.server = subprocess.Popen(
            [
                *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
                *("--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={self.token}"),
                "--LabApp.expose_app_in_browser=True",
                "--LabApp.extension_manager=readonly",  # the usual one asks the internet
                "--LanguageServerManager.autodetect=False",
            ],
            cwd=folder,
            env=os.environ | {name: str(folder / ".home" / name) for name in homes},
            stderr=subprocess.PIPE,
            text=True,
        )

    def connect(self):
        for line in self.server.stderr:
            self.log.append(line)
            if address := re.search(r"http://127\.0\.0\.1:([1-9]\d*)/lab", line):
                threading.Thread(target=self.log.extend, args=[self.server.stderr]).start()
                self.wait_for_port(int(address[1]))
                self.page.goto(f"{address[0]}?token={self.token}")
                self.page.wait_for_selector(".jp-Launcher")
                return self.command("application:toggle-left-area")
        pytest.fail("".join(self.log))

    def wait_for_port(self, port):
        """The server logs its address a moment before it listens."""
        for _ in range(PATIENCE_MS // 100):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.1)

    def command(self, name, **arguments):
        script = "([name, given]) => jupyterapp.commands.execute(name, given).then(() => true)"
        self.page.wait_for_function(script, arg=[name, arguments])  # unlike evaluate, it times out

    def open(self, name, notebook=None):
        if notebook is not None:
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, self.folder / name)
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(f"jupyterapp.shell.currentWidget.title.label == {name!r}")
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.ready")
        self.notebook = self.page.get_by_role("tabpanel", name=name)

    def split_off(self, width):
        """Leave the notebook a pane of this width, with the launcher beside it."""
        self.page.evaluate(
            """share => {
                const shell = jupyterapp.shell, dock = shell._dockPanel, open = shell.currentWidget;
                window.joined = dock.saveLayout();
                const others = [...dock.widgets()].filter(each => each != open);
                const tabs = widgets => ({type: "tab-area", widgets, currentIndex: 0});
                const children = [tabs([open]), tabs(others)], sizes = [share, 1 - share];
                const main = {type: "split-area", orientation: "horizontal", children, sizes};
                dock.restoreLayout({main});
            }""",
            width / self.notebook.bounding_box()["width"],
        )
        self.page.wait_for_function(
            f"jupyterapp.shell.currentWidget.node.clientWidth < {width + 30}"
        )

    def join_panes(self):
        self.page.evaluate("jupyterapp.shell._dockPanel.restoreLayout(joined)")

    def run(self, source):
        """Run code in a new cell of the open notebook, and return that cell."""
        self.command("notebook:insert-cell-below")
        script = "code => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel"
        self.page.evaluate(f"{script}.setSource(code)", source)
        self.command("notebook:run-cell")
        return self.notebook.locator(".jp-Cell.jp-mod-active")


@pytest.fixture(scope="package")
def lab(chromium, tmp_path_factory):
    page = chromium.new_page(viewport={"width": 1100, "height": 1000})
    page.set_default_timeout(PATIENCE_MS)
    lab = Lab(page, tmp_path_factory.mktemp("lab"))
    try:
        lab.connect()
        yield lab
    finally:
        lab.server.terminate()
        lab.server.wait()
        page.close()
