"""VS Code in a browser: code-server on loopback, and a window of it under Playwright."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

from support.daemon import eventually
from support.docs import ROOT
from support.model import PATIENCE

# conda-forge's code-server brings the Node.js that builds the extension.
PATH = f"{ROOT / '.peers/code-server/bin'}{os.pathsep}{os.environ['PATH']}"
OFFLINE = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoUpdate": False,
    "extensions.autoCheckUpdates": False,
    "workbench.enableExperiments": False,
    "json.schemaDownload.enable": False,
    "npm.fetchOnlinePackageInfo": False,
    "typescript.disableAutomaticTypeAcquisition": True,
    "remote.autoForwardPorts": False,
    "chat.disableAIFeatures": True,
}
QUIET = {
    "files.autoSave": "off",
    "git.enabled": False,
    "editor.minimap.enabled": False,
    "editor.quickSuggestions": {"other": "off"},
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
}
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def program(name):
    found = shutil.which(name, path=PATH)
    assert found, f"{name} is not installed. .ci/run shows how to get it."
    return found


def chromium(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)


def _command(folder, extensions, env, *args):
    """Arguments for `subprocess`, which keep all of code-server's files under `folder`."""
    places = ["--user-data-dir", folder, "--extensions-dir", extensions]
    own = {
        "PATH": PATH,
        "SHELL": "/bin/sh",
        "XDG_CONFIG_HOME": str(folder),
        "XDG_DATA_HOME": str(folder),
        "EXTENSIONS_GALLERY": "{}",
    }
    offline = ["--disable-telemetry", "--disable-update-check", "--disable-proxy"]
    return {"args": [program("code-server"), *places, *offline, *args], "env": env | own}


def install(vsix, folder):
    """Gives the folder of extensions."""
    extensions = folder / "extensions"
    env = {"HOME": str(folder)}
    subprocess.run(**_command(folder, extensions, env, "--install-extension", vsix), check=True)
    return extensions


@contextlib.contextmanager
def serving(folder, extensions, env, settings, restricted=False):
    """Gives its address."""
    for scope, values in {"User": OFFLINE | QUIET, "Machine": settings}.items():
        (folder / scope).mkdir(parents=True)
        (folder / scope / "settings.json").write_text(json.dumps(values))
    # VS Code takes its environment from a login shell, which may reset PATH.
    Path(env["HOME"], ".profile").write_text(f"export PATH={shlex.quote(env['PATH'])}\n")
    flags = ["--auth", "none", "--bind-addr", "127.0.0.1:0"]
    flags += [] if restricted else ["--disable-workspace-trust"]
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            **_command(folder, extensions, env, *flags),
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0]
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


class Window:
    def __init__(self, page):
        page.set_default_timeout(PATIENCE * 1000)
        self.page = page
        self.keys = page.keyboard
        self.status = page.locator('[id="treadle.treadle.status"]')
        webview = page.frame_locator('iframe.webview[src*="extensionId=treadle.treadle"]')
        self.chat = webview.frame_locator("#active-frame")
        self.input = self.chat.get_by_label("Prompt")
        self.editor = page.locator(".editor-instance")

    def pick(self, text, typed=None):
        """From the quick pick that is open."""
        if typed:
            self.page.locator(".quick-input-box input").fill(typed)
        self.page.locator(".quick-input-list .label-name").filter(has_text=text).first.click()

    def command(self, title):
        self.page.locator(".command-center-center").click()
        self.pick(title, typed=f">{title}")

    def open_file(self, name):
        self.page.locator(".command-center-center").click()
        self.pick(name, typed=name)
        self.page.locator(f'.monaco-editor.focused[data-uri$="{name}"]').wait_for()

    def open_chat(self):
        self.status.click()
        self.chat.get_by_placeholder("Ask treadle").wait_for()

    def send(self, prompt):
        self.input.fill(prompt)
        self.input.press("Enter")

    def type(self, text):
        """Into the prompt, which must take the focus by itself."""
        self.chat.locator("textarea:focus").wait_for()
        self.keys.type(text)

    def click(self, label):
        self.chat.get_by_role("button", name=label, exact=True).click()

    def shows(self, text, where=None):
        (where or self.chat).get_by_text(text).filter(visible=True).first.wait_for()

    def texts(self, selector):
        return [text.strip() for text in self.chat.locator(selector).all_text_contents()]

    def ended(self, runs=1):
        """How that run of those in the chat ended."""
        return self.chat.locator(".run > .outcome").nth(runs - 1).text_content()

    def tab(self, title):
        return self.page.locator(".tabs-container .tab").filter(has_text=title)
